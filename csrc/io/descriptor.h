/* A non-blocking descriptor that libuv watches. tide makes the system calls itself, so that it
 * reads only when a script asks, and a write to a closed peer raises no signal. */
#ifndef TIDE_DESCRIPTOR_H
#define TIDE_DESCRIPTOR_H

#include "core/loop.h"

typedef struct Descriptor Descriptor;

/* `events` has UV_READABLE and UV_WRITABLE. After an error it has both, so that a call finds out.
 */
typedef void DescriptorReady(Descriptor *descriptor, int events);

struct Descriptor {
  uv_poll_t poll;
  DescriptorReady *ready;
  int fd, events;
  lua_Integer turn; /* the last in which a call went through at once */
  int calls_in_turn;
};

/* Returns 0 or an error. Either way it has taken `fd`. */
int descriptor_open(Loop *loop, Descriptor *descriptor, int fd, DescriptorReady *ready);
void descriptor_watch(Descriptor *descriptor, int events);
/* The descriptor is free at once; the memory has to last until `closed` is called. */
void descriptor_close(Descriptor *descriptor, uv_close_cb closed);
/* The same, but the caller gets the descriptor, still open. */
int descriptor_detach(Descriptor *descriptor, uv_close_cb closed);
/* Counts a call that needed no waiting. False once it is time to let the loop have a turn. */
bool descriptor_may_go_on(Descriptor *descriptor, const Loop *loop);

/* A non-blocking socket, or an error. If descriptors have run out, it first collects dropped ones.
 */
int descriptor_new_socket(lua_State *L, int family, int type);

#endif
