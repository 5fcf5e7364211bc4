#include "core/callback.h"

#include <stdlib.h>

enum { BLOCK_SIZE = 128 };

typedef struct CallbackBlock {
  struct CallbackBlock *next;
  Callback callbacks[BLOCK_SIZE];
} CallbackBlock;

static void make_free(CallbackPool *pool, Callback *callback) {
  callback->alarm.job.link.next = pool->first_free;
  pool->first_free = &callback->alarm.job.link;
  pool->free_count++;
}

static void add_block(lua_State *L, CallbackPool *pool) {
  CallbackBlock *block = loop_allocate(L, sizeof *block);
  block->next = pool->blocks;
  pool->blocks = block;
  for (int i = BLOCK_SIZE - 1; i >= 0; i--) make_free(pool, &block->callbacks[i]);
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
  return callback_of(job);
}

void callback_hold(Loop *loop, Callback *callback, bool holds) {
  loop->holds += (size_t)holds - (size_t)callback->holds_loop;
  callback->holds_loop = holds;
}

void callback_free(lua_State *L, Loop *loop, Callback *callback) {
  Job *job = &callback->alarm.job;
  alarms_clear(&loop->alarms, &callback->alarm);
  list_remove(&job->link);
  callback_hold(loop, callback, false);
  slots_release(L, loop, &job->values);
  job->kind = NULL;
  callback->is_scheduled = false;
  /* A record that has run out of serial numbers is retired. */
  if (++callback->serial != UINT32_MAX) make_free(&loop->callbacks, callback);
}

int callback_take(lua_State *L, Loop *loop, Callback *callback) {
  int count = slots_push(L, loop, callback->alarm.job.values);
  callback_free(L, loop, callback);
  return count;
}

void callback_run(lua_State *L, Loop *loop, Job *job) {
  Origin origin = job->origin;
  task_call(L, loop, origin, callback_take(L, loop, callback_of(job)) - 1);
}

void callbacks_visit(lua_State *L, Loop *loop, CallbackVisitor *visit) {
  for (CallbackBlock *block = loop->callbacks.blocks; block; block = block->next)
    for (int i = 0; i < BLOCK_SIZE; i++)
      if (block->callbacks[i].alarm.job.kind) visit(L, loop, &block->callbacks[i]);
}

void callbacks_free(CallbackPool *pool) {
  while (pool->blocks) {
    CallbackBlock *block = pool->blocks;
    pool->blocks = block->next;
    free(block);
  }
}
