#include "core/callback.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "core/error.h"
#include "core/trace.h"

/* Blocks double up to the size of a huge page, which the kernel supplies in one fault, not 512. */
enum { FIRST_BLOCK_BYTES = 8 << 10, HUGE_PAGE_BYTES = 2 << 20 };

typedef struct CallbackBlock {
  struct CallbackBlock *next;
  size_t bytes, count;
  _Alignas(64) Callback callbacks[];
} CallbackBlock;

static void make_free(CallbackPool *pool, Callback *callback) {
  callback->alarm.job.link.next = pool->first_free;
  pool->first_free = &callback->alarm.job.link;
  pool->free_count++;
}

static CallbackBlock *allocate_block(lua_State *L, size_t bytes) {
  bool is_huge = bytes == HUGE_PAGE_BYTES;
  CallbackBlock *block = aligned_alloc(is_huge ? bytes : _Alignof(CallbackBlock), bytes);
  if (!block) error_raise_no_memory(L);
#ifdef MADV_HUGEPAGE
  if (is_huge) madvise(block, bytes, MADV_HUGEPAGE);
#endif
  return memset(block, 0, bytes);
}

COLD static void add_block(lua_State *L, CallbackPool *pool) {
  size_t bytes = pool->blocks ? pool->blocks->bytes : FIRST_BLOCK_BYTES / 2;
  if (bytes < HUGE_PAGE_BYTES) bytes *= 2;
  CallbackBlock *block = allocate_block(L, bytes);
  block->next = pool->blocks;
  block->bytes = bytes;
  block->count = (bytes - sizeof *block) / sizeof(Callback);
  pool->blocks = block;
  pool->count += block->count;
  for (size_t i = block->count; i > 0; i--) make_free(pool, &block->callbacks[i - 1]);
}

void callbacks_reserve(lua_State *L, Loop *loop, size_t count) {
  while (loop->callbacks.free_count < count) add_block(L, &loop->callbacks);
}

Callback *callback_new(lua_State *L, Loop *loop, const JobKind *kind, Origin origin, int first,
                       int count) {
  slots_reserve(L, loop, count);
  callbacks_reserve(L, loop, 1);
  Job *job = job_of(loop->callbacks.first_free);
  loop->callbacks.first_free = job->link.next;
  loop->callbacks.free_count--;
  list_init(&job->link);
  job->kind = kind;
  job->origin = origin;
  job->values = slots_keep(L, loop, first, count);
  if (loop->trace && kind->run) trace_queued(loop, job, kind->name, NULL);
  return callback_of(job);
}

void callback_hold(Loop *loop, Callback *callback, bool holds) {
  loop_hold(loop, callback->alarm.job.origin, holds - callback->holds_loop);
  callback->holds_loop = holds;
}

void callback_free(lua_State *L, Loop *loop, Callback *callback) {
  Job *job = &callback->alarm.job;
  alarms_clear(&loop->clock.alarms, &callback->alarm);
  list_remove(&job->link);
  callback_hold(loop, callback, false);
  slots_release(L, loop, &job->values);
  job->kind = NULL;
  callback->is_scheduled = false;
  /* A record that has run out of serial numbers is retired. */
  if (++callback->serial != UINT32_MAX) make_free(&loop->callbacks, callback);
}

Slot callback_take_chain(lua_State *L, Loop *loop, Callback *callback) {
  Slot values = callback->alarm.job.values;
  callback->alarm.job.values = 0;
  callback_free(L, loop, callback);
  return values;
}

int callback_take(lua_State *L, Loop *loop, Callback *callback) {
  Slot values = callback_take_chain(L, loop, callback);
  return slots_take(L, loop, &values);
}

void callbacks_visit(lua_State *L, Loop *loop, CallbackVisitor *visit) {
  const CallbackPool *pool = &loop->callbacks;
  for (CallbackBlock *block = pool->blocks; block && pool->free_count < pool->count;
       block = block->next)
    for (size_t i = 0; i < block->count; i++)
      if (block->callbacks[i].alarm.job.kind) visit(L, loop, &block->callbacks[i]);
}

void callbacks_free(CallbackPool *pool) {
  while (pool->blocks) {
    CallbackBlock *block = pool->blocks;
    pool->blocks = block->next;
    free(block);
  }
}
