/* Promises, step for step as JavaScript's. Indexes here are absolute. */
#ifndef TIDE_PROMISE_H
#define TIDE_PROMISE_H

#include "core/callback.h"
#include "core/object.h"

typedef enum PromiseState { PROMISE_PENDING, PROMISE_FULFILLED, PROMISE_REJECTED } PromiseState;

/* A promise's user values. All that it refers to is here, so one that is dropped is collected. */
enum {
  PROMISE_VALUE = 1, /* its value, or a table of several; while pending, those that follow it */
  PROMISE_TRACEBACK,
  PROMISE_EXTRA /* only on a promise made to follow another, for its reaction's use */
};

/* What a promise does, as a microtask, when one that it follows has settled. The stack has those
 * two, at REACTION_TARGET and REACTION_SOURCE. */
typedef void Reaction(lua_State *L, Loop *loop, uint32_t position);
enum { REACTION_TARGET = 1, REACTION_SOURCE };

typedef struct Promise {
  Object object;
  Loop *loop; /* quicker to reach than the upvalue */
  Task *task; /* while its task runs */
  Reaction *reaction;
  union {
    Link waiters;          /* pending: the tasks that await it */
    CallbackRef rejection; /* rejected: the note that it is unhandled */
  };
  CallbackRef scope; /* rejected by a task's error: the token of that task's scope */
  uint32_t count;    /* of its followers while pending, and then of its values */
  union {
    uint32_t first_position; /* of a sole follower */
    uint32_t prune_at;       /* how many followers a table may have before it is next pruned */
  };
  uint32_t remaining; /* of a combinator's members */
  Origin origin;
  uint8_t state;
  bool is_resolved; /* settled, or bound to another promise */
} Promise;

extern const ObjectType promise_type, task_type;

/* Pushes a pending promise. With a reaction it has PROMISE_EXTRA. */
Promise *promise_new(lua_State *L, Loop *loop, const ObjectType *type, Reaction *reaction);
/* Makes the value at `index` a promise, if it is not one. */
void promise_coerce(lua_State *L, Loop *loop, int index);
/* Pops `count` values and resolves the promise with them. A sole promise is adopted. */
void promise_resolve(lua_State *L, Loop *loop, int index, int count);
/* Pops an error and its traceback. Left unhandled, it fails `scope`, if there is one. */
void promise_reject(lua_State *L, Loop *loop, int index, Scope *scope);
/* The `ended` of a task whose subject is the promise of its outcome. */
void promise_take_outcome(lua_State *L, Loop *loop, const Outcome *outcome);
/* Settles the promise at `index` as the one at `source` was. */
void promise_copy(lua_State *L, Loop *loop, int index, int source);
/* Has the reaction of `target` run once `source` has settled. */
void promise_follow(lua_State *L, Loop *loop, int target, int source, uint32_t position);
/* Pushes a settled promise's values, or its error, and returns how many. */
int promise_push_values(lua_State *L, int index);
/* Warns of the error of a promise that nobody will now be given, if it has a real one. */
void promise_warn_if_failed(lua_State *L, int index);
/* Ends a waiting call with the outcome of the promise at index 1. */
int promise_await(lua_State *L, Loop *loop, Promise *promise);

static inline Promise *promise_at(lua_State *L, int index) {
  return lua_touserdata(L, index);
}

#endif
