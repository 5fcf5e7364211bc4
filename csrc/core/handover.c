#include "core/handover.h"

#include "core/args.h"
#include "core/error.h"
#include "core/object.h"
#include "core/scope.h"
#include "core/unhandled.h"

typedef struct ScopeRef {
  Object object;
  CallbackRef token;
} ScopeRef;

static const ObjectType scope_type = {.name = "tide.scope"};

/* For the body of a scope: fails it now if one of its tasks has failed, and otherwise gives a
 * reference to it if any still run. */
static int unfinished_scope(lua_State *L) {
  Loop *loop = loop_of(L);
  Scope *scope = scope_of_body(L, loop);
  unhandled_settle_scope(L, loop, scope);
  if (scope->node.cancelled || !tree_has_children(&scope->node)) return 0;
  ScopeRef *ref = object_new(L, &scope_type, sizeof *ref, 0);
  ref->token = callback_ref(scope_token(L, loop, scope));
  return 1;
}

/* take_over(reference, function(err, traceback) end), for the body of the scope that takes them. */
static int take_over(lua_State *L) {
  Loop *loop = loop_of(L);
  const ScopeRef *ref = object_check(L, 1, &scope_type);
  args_callable(L, 2);
  Scope *heir = scope_of_body(L, loop);
  if (!heir->reporter) heir->reporter = slots_keep(L, loop, 2, 1);
  Scope *scope = callback_deref(ref->token) ? ref->token.callback->scope : NULL;
  /* Only a scope whose own task is paused in it, outside the heir, can be emptied safely. */
  if (!scope || scope->node.task->inner != &scope->node || scope->is_joining ||
      heir->outer->scope || scope == heir)
    error_raise(L, "EINVAL", "the scope cannot be taken over");
  scope_pass_tasks(scope, heir);
  tree_move_children(&scope->node, &heir->node);
  return 0;
}

/* Identifies the task that entered the outermost scope around the caller, or else the caller. */
static int root_task(lua_State *L) {
  Loop *loop = loop_of(L);
  Task *task = loop->current;
  const Scope *scope = task ? task_inner(loop, task)->scope : NULL;
  for (; scope; scope = scope->outer->scope) task = scope->node.task;
  lua_pushlightuserdata(L, task);
  return 1;
}

void handover_open(lua_State *L) {
  static const luaL_Reg functions[] = {{"unfinished_scope", unfinished_scope},
                                       {"take_over", take_over},
                                       {"root_task", root_task},
                                       {NULL, NULL}};
  object_define(L, &scope_type);
  loop_set_functions(L, functions);
}
