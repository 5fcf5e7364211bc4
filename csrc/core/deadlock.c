#include "core/deadlock.h"

#include "core/cancel.h"
#include "core/error.h"
#include "core/scope.h"
#include "core/unhandled.h"
#include "core/wait.h"
#include "core/where.h"

enum { LINE_LIMIT = 100 };

/* Counts the task under its line. Stack: the lines in order, and a count for each. */
static void tally(lua_State *L, const Loop *loop, const Task *task) {
  if (!where_push(L, loop, task->thread) && !where_push_site(L, task->alarm.job.origin))
    lua_pushliteral(L, "a returned promise");
  lua_pushvalue(L, -1);
  lua_rawget(L, -3);
  lua_Integer count = lua_tointeger(L, -1);
  lua_pop(L, 1);
  if (count == 0) {
    lua_pushvalue(L, -1);
    lua_rawseti(L, -4, (lua_Integer)lua_rawlen(L, -4) + 1);
  }
  lua_pushinteger(L, count + 1);
  lua_rawset(L, -3);
}

static void add_line(lua_State *L, luaL_Buffer *text, int lines, lua_Integer number) {
  if (number > 1) luaL_addstring(text, ", ");
  lua_rawgeti(L, lines, number);
  lua_pushvalue(L, -1);
  lua_rawget(L, lines + 1);
  lua_Integer count = lua_tointeger(L, -1);
  lua_pop(L, 1);
  luaL_addvalue(text);
  if (count == 1) return;
  lua_pushfstring(L, " (%I tasks)", count);
  luaL_addvalue(text);
}

const char *deadlock_push_lines(lua_State *L, Loop *loop) {
  lua_newtable(L);
  int lines = lua_gettop(L);
  lua_newtable(L);
  if (loop->top.wait) tally(L, loop, &loop->top);
  for (Task *task = task_after(loop, &loop->top.node); task; task = task_after(loop, &task->node))
    if (task->wait && loop_owns(loop, task->alarm.job.origin)) tally(L, loop, task);
  lua_Integer count = (lua_Integer)lua_rawlen(L, lines);
  luaL_Buffer text;
  luaL_buffinit(L, &text);
  for (lua_Integer i = 1; i <= count && i <= LINE_LIMIT; i++) add_line(L, &text, lines, i);
  if (count > LINE_LIMIT) luaL_addstring(&text, " and more");
  luaL_pushresult(&text);
  return lua_tostring(L, -1);
}

/* A task at the end of a scope cannot leave its children, so there the error is the scope's. */
static void fail_task(lua_State *L, Loop *loop, Task *task) {
  error_push(L, "EDEADLK", "nothing can wake the tasks that wait at %s",
             deadlock_push_lines(L, loop));
  if (where_push(L, loop, task->thread)) lua_setfield(L, -2, "where");
  if (task->is_woken || wait_fail(L, loop, task)) return;
  Scope *scope = task->inner->scope;
  lua_pushnil(L);
  Slot error = slots_keep(L, loop, lua_gettop(L) - 1, 2);
  scope_fail(L, loop, scope, &error);
  cancel_evict_below(L, loop, &scope->node);
  scope_check_ended(loop, scope);
}

static void evict_tasks(lua_State *L, Loop *loop) {
  error_push(L, "EDEADLK", "cancelled the tasks that nothing can wake, at %s",
             deadlock_push_lines(L, loop));
  cancel_evict_below(L, loop, &loop->top.node);
  for (Task *task = task_after(loop, &loop->top.node); task; task = task_after(loop, &task->node))
    if (task->inner->scope) scope_check_ended(loop, task->inner->scope);
  unhandled_warn(L, loop);
}

bool deadlock_break(lua_State *L, Loop *loop) {
  int top = lua_gettop(L);
  if (loop->top.wait)
    fail_task(L, loop, &loop->top);
  else if (loop->main && !loop->failing)
    fail_task(L, loop, loop->main);
  else if (task_first_owned(loop))
    evict_tasks(L, loop);
  else
    return false;
  lua_settop(L, top);
  return true;
}
