#include "core/traceback.h"

#include "core/error.h"
#include "core/where.h"

/* An error may come up through a million tasks. Past this length they add nothing. */
enum { LENGTH_LIMIT = 4096 };

/* Its address is the registry key of `record` with its upvalues. */
static const char recorder_key;

void traceback_push_recorded(lua_State *L, Loop *loop, Task *task, int index) {
  index = lua_absindex(L, index);
  if (task->trace) {
    slots_push(L, loop, task->trace);
    bool is_for_it = lua_rawequal(L, -2, index);
    lua_remove(L, -2);
    if (is_for_it) return;
    lua_pop(L, 1);
  }
  lua_pushnil(L);
}

void traceback_push_here(lua_State *L, Loop *loop, int index) {
  if (!loop->current || error_has_code(L, index, "ECANCELED")) {
    lua_pushnil(L);
    return;
  }
  traceback_push_recorded(L, loop, loop->current, index);
  bool is_first = lua_isnil(L, -1);
  if (!is_first && (loop->current->trace_is_whole || lua_rawlen(L, -1) > LENGTH_LIMIT)) return;
  where_push_frames(L, loop, 0);
  if (lua_rawlen(L, -1) == 0) {
    lua_pop(L, 1);
    return;
  }
  if (is_first) {
    lua_pushliteral(L, "stack traceback:");
    lua_replace(L, -3);
  }
  lua_concat(L, 2);
}

/* Keeps the error and traceback on top of the stack in the running task. */
static void remember(lua_State *L, Loop *loop) {
  if (!loop->current || lua_isnil(L, -1)) return;
  Slot trace = slots_keep(L, loop, lua_gettop(L) - 1, 2);
  slots_release(L, loop, &loop->current->trace);
  loop->current->trace = trace;
  loop->current->trace_is_whole = false;
}

void traceback_raise(lua_State *L, Loop *loop) {
  remember(L, loop);
  lua_pop(L, 1);
  error_raise_top(L);
}

static int record(lua_State *L) {
  Loop *loop = loop_of_finalizer(L);
  if (loop->closed) return 0;
  traceback_push_here(L, loop, 1);
  remember(L, loop);
  return 0;
}

/* An error in here, for lack of memory or stack, must not replace the script's own. */
int traceback_handler(lua_State *L) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &recorder_key);
  lua_pushvalue(L, 1);
  lua_pcall(L, 1, 0, 0);
  lua_settop(L, 1);
  return 1;
}

void traceback_open(lua_State *L) {
  loop_push_function(L, record, 0);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &recorder_key);
}
