/* Scopes, timeouts and shields. Each runs its function in the calling task, under a node of its
 * own. */
#ifndef TIDE_SCOPE_H
#define TIDE_SCOPE_H

#include "core/callback.h"

struct Scope {
  Node node;
  Node *outer; /* what was its task's `inner` before */
  Alarm deadline;
  double delay;
  Slot error;      /* the first error of a task under it, and the traceback */
  Slot reporter;   /* if set, it is called with each error, and the scope goes on */
  Link rejections; /* failures under it that may yet be handled */
  Callback *token; /* stands for it in the loop's queue of rejections, and in rejected promises */
  bool has_error_on_its_way; /* through promises that follow one of its tasks */
  bool body_failed, is_joining, timed_out;
  bool cut_short; /* some of it ended by being cancelled */
};

/* Fails a scope with `*error`, a chain of an error and its traceback, which it takes. A further
 * error becomes a warning. Never raises. */
void scope_fail(lua_State *L, Loop *loop, Scope *scope, Slot *error);
/* Makes the token if need be, which may raise. A reference to it goes stale when the scope ends. */
Callback *scope_token(lua_State *L, Loop *loop, Scope *scope);
/* Makes `heir`, which may be NULL, the nearest scope of the tasks that `scope` was that of. */
void scope_pass_tasks(Scope *scope, Scope *heir);
/* The scope whose body is running. Raises if the caller is anything else. */
Scope *scope_of_body(lua_State *L, const Loop *loop);
/* Notes that a task under `scope` ends with the error on top of the stack. */
void scope_note_failure(lua_State *L, Scope *scope);
/* Wakes the scope's task if it waits for nothing more. */
void scope_check_ended(Loop *loop, Scope *scope);
/* Takes down the scopes that `task` is in, out to `node`, when it will never return to them. */
void scopes_abandon(lua_State *L, Loop *loop, Task *task, const Node *node);

/* Adds `scope`, `timeout`, `shield` and `try` to the module table on top of the stack. */
void scope_open(lua_State *L);

#endif
