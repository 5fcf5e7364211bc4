/* Bytes that are added at one end and taken from the other. A zeroed buffer is empty. Nothing here
 * touches Lua. */
#ifndef TIDE_BUFFER_H
#define TIDE_BUFFER_H

#include <stdbool.h>
#include <stddef.h>

typedef struct Buffer {
  char *memory;
  size_t start, end, capacity;
} Buffer;

static inline size_t buffer_length(const Buffer *buffer) {
  return buffer->end - buffer->start;
}

static inline const char *buffer_bytes(const Buffer *buffer) {
  return buffer->memory ? buffer->memory + buffer->start : "";
}

/* Drops up to `count` bytes from the front. Nothing moves, so reserved room stays valid. */
static inline void buffer_consume(Buffer *buffer, size_t count) {
  buffer->start += count < buffer_length(buffer) ? count : buffer_length(buffer);
}

/* Returns room for `count` more bytes, or NULL if memory is short. `end += n` keeps n of them. */
char *buffer_reserve(Buffer *buffer, size_t count);
/* False, with nothing added, if memory is short. */
bool buffer_append(Buffer *buffer, const void *bytes, size_t count);
void buffer_swap(Buffer *a, Buffer *b);
/* Empties it, and keeps the memory unless one large piece has swollen it. */
void buffer_clear(Buffer *buffer);
void buffer_free(Buffer *buffer);

#endif
