/* all, all_settled, race and any. Each is a promise that follows every member of a list, and
 * gathers what it needs in a table, its PROMISE_EXTRA. */
#include <limits.h>

#include "core/args.h"
#include "core/async.h"
#include "core/error.h"
#include "core/promise.h"
#include "core/unhandled.h"

static bool source_is(lua_State *L, PromiseState state) {
  return promise_at(L, REACTION_SOURCE)->state == state;
}

static void push_first_value(lua_State *L) {
  int top = lua_gettop(L);
  promise_push_values(L, REACTION_SOURCE);
  lua_settop(L, top + 1);
}

/* Pops a member's entry into the table. Returns whether it was the last. False stands for nil, so
 * that the list has no holes. */
static bool gather(lua_State *L, uint32_t position) {
  lua_getiuservalue(L, REACTION_TARGET, PROMISE_EXTRA);
  if (lua_isnil(L, -2))
    lua_pushboolean(L, false);
  else
    lua_pushvalue(L, -2);
  lua_rawseti(L, -2, position);
  return --promise_at(L, REACTION_TARGET)->remaining == 0;
}

/* These two end a combinator whose every member has given an entry. */
static void fulfil_with_entries(lua_State *L, Loop *loop, int index) {
  lua_getiuservalue(L, index, PROMISE_EXTRA);
  promise_resolve(L, loop, index, 1);
}

static void reject_with_entries(lua_State *L, Loop *loop, int index) {
  error_push(L, "EAGGREGATE", "all promises were rejected");
  lua_getiuservalue(L, index, PROMISE_EXTRA);
  lua_setfield(L, -2, "errors");
  lua_pushnil(L);
  promise_reject(L, loop, index, NULL);
}

static bool was_cancelled(lua_State *L, int index) {
  if (promise_at(L, index)->state != PROMISE_REJECTED) return false;
  lua_getiuservalue(L, index, PROMISE_VALUE);
  return error_has_code(L, -1, "ECANCELED");
}

static void note_dropped(lua_State *L) {
  lua_getiuservalue(L, REACTION_SOURCE, PROMISE_VALUE);
  lua_getiuservalue(L, REACTION_SOURCE, PROMISE_TRACEBACK);
  unhandled_show_observer(L);
}

/* A failure after the result is dropped. A cancellation is no result, so after that it is a
 * warning. */
static void react_race(lua_State *L, Loop *loop, uint32_t position) {
  (void)position;
  if (!promise_at(L, REACTION_TARGET)->is_resolved)
    promise_copy(L, loop, REACTION_TARGET, REACTION_SOURCE);
  else if (was_cancelled(L, REACTION_TARGET))
    promise_warn_if_failed(L, REACTION_SOURCE);
  else if (source_is(L, PROMISE_REJECTED))
    note_dropped(L);
}

static void react_all(lua_State *L, Loop *loop, uint32_t position) {
  if (source_is(L, PROMISE_REJECTED)) {
    react_race(L, loop, position);
    return;
  }
  push_first_value(L);
  if (gather(L, position)) fulfil_with_entries(L, loop, REACTION_TARGET);
}

static void react_any(lua_State *L, Loop *loop, uint32_t position) {
  if (source_is(L, PROMISE_FULFILLED) || promise_at(L, REACTION_TARGET)->is_resolved) {
    react_race(L, loop, position);
    return;
  }
  push_first_value(L);
  if (!gather(L, position)) return;
  /* Its last hope was cancelled rather than failed, as under a timeout. */
  if (was_cancelled(L, REACTION_SOURCE))
    react_race(L, loop, position);
  else
    reject_with_entries(L, loop, REACTION_TARGET);
}

static void react_all_settled(lua_State *L, Loop *loop, uint32_t position) {
  bool ok = source_is(L, PROMISE_FULFILLED);
  lua_createtable(L, 0, 2);
  lua_pushstring(L, ok ? "fulfilled" : "rejected");
  lua_setfield(L, -2, "status");
  push_first_value(L);
  lua_setfield(L, -2, ok ? "value" : "reason");
  if (gather(L, position)) fulfil_with_entries(L, loop, REACTION_TARGET);
}

/* The place in the list that the key and value on top of the stack stand for. `n` is that of
 * `table.pack`. A table with other keys would lose members without a word. */
static lua_Integer check_entry(lua_State *L) {
  lua_pushliteral(L, "n");
  int place = lua_rawequal(L, -1, -3) ? -2 : -3;
  lua_Integer position = lua_isinteger(L, place) ? lua_tointeger(L, place) : -1;
  if (position < (place == -3) || position > INT_MAX)
    args_raise(L, 1, "list expected, got a table with the key '%s'", luaL_tolstring(L, -3, NULL));
  lua_pop(L, 1);
  return position;
}

/* A hole is a nil member, but a table that is mostly holes is keyed by something else. */
static uint32_t check_list(lua_State *L) {
  enum { FREE_HOLES = 256 };
  if (!lua_istable(L, 1)) args_raise_type(L, 1, "list");
  lua_Integer length = 0, count = 0;
  for (lua_pushnil(L); lua_next(L, 1); lua_pop(L, 1), count++) {
    lua_Integer position = check_entry(L);
    if (position > length) length = position;
  }
  if (length > 2 * count + FREE_HOLES)
    args_raise(L, 1, "list expected, got a table of %I values with the key %I", count, length);
  return (uint32_t)length;
}

static int combine(lua_State *L, Reaction *reaction, void (*end)(lua_State *, Loop *, int)) {
  enum { LIST = 1, COMBINED, MEMBER };
  Loop *loop = loop_of(L);
  uint32_t length = check_list(L);
  lua_settop(L, LIST);
  promise_new(L, loop, &promise_type, reaction)->remaining = length;
  lua_createtable(L, end ? (int)length : 0, 0);
  lua_setiuservalue(L, COMBINED, PROMISE_EXTRA);
  for (uint32_t position = 1; position <= length; position++) {
    lua_rawgeti(L, LIST, position);
    promise_coerce(L, loop, MEMBER);
    promise_follow(L, loop, COMBINED, MEMBER, position);
    lua_settop(L, COMBINED);
  }
  if (length == 0 && end) end(L, loop, COMBINED);
  return 1;
}

static int tide_all(lua_State *L) {
  return combine(L, react_all, fulfil_with_entries);
}

static int tide_all_settled(lua_State *L) {
  return combine(L, react_all_settled, fulfil_with_entries);
}

static int tide_any(lua_State *L) {
  return combine(L, react_any, reject_with_entries);
}

static int tide_race(lua_State *L) {
  return combine(L, react_race, NULL);
}

void combinators_open(lua_State *L) {
  static const luaL_Reg functions[] = {{"all", tide_all},
                                       {"all_settled", tide_all_settled},
                                       {"any", tide_any},
                                       {"race", tide_race},
                                       {NULL, NULL}};
  loop_set_functions(L, functions);
}
