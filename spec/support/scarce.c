/* Runs Lua code in fresh states whose allocations can be made to fail.
 *
 * This module holds its own copy of tide's core, linked with `--wrap`, so tide's calls of malloc
 * and its kin come here, from any thread. They share one count with Lua's allocations. */
#include <errno.h>
#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

int luaopen_tide_core(lua_State *L);

static atomic_llong allocations, first_failure, failure_count, failures;

static bool must_fail(void) {
  long long since_first = allocations++ - first_failure;
  if (since_first < 0 || since_first >= failure_count) return false;
  failures++;
  errno = ENOMEM;
  return true;
}

/* The linker chooses these names. NOLINTBEGIN(bugprone-reserved-identifier) */
#define WRAP(type, name, parameters, arguments)                                                    \
  type __real_##name parameters;                                                                   \
  __attribute__((used)) type __wrap_##name parameters {                                            \
    return must_fail() ? NULL : __real_##name arguments;                                           \
  }

WRAP(void *, malloc, (size_t size), (size))
WRAP(void *, calloc, (size_t count, size_t size), (count, size))
WRAP(void *, realloc, (void *block, size_t size), (block, size))
WRAP(char *, strdup, (const char *text), (text))
WRAP(char *, strndup, (const char *text, size_t size), (text, size))
/* NOLINTEND(bugprone-reserved-identifier) */

static void *allocate_for_lua(void *context, void *block, size_t old_size, size_t size) {
  (void)context;
  (void)old_size;
  if (size > 0) return __wrap_realloc(block, size);
  free(block);
  return NULL;
}

/* fail_memory(skip, count): after `skip` more allocations, the next `count` fail. */
static int fail_memory(lua_State *L) {
  failure_count = 0;
  first_failure = allocations + luaL_checkinteger(L, 1);
  failure_count = luaL_checkinteger(L, 2);
  return 0;
}

static int restore_memory(lua_State *L) {
  (void)L;
  failure_count = 0;
  return 0;
}

static lua_State *new_state(void) {
  lua_State *L = lua_newstate(allocate_for_lua, NULL);
  luaL_openlibs(L);
  lua_register(L, "fail_memory", fail_memory);
  lua_register(L, "restore_memory", restore_memory);
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
  lua_pushcfunction(L, luaopen_tide_core);
  lua_setfield(L, -2, "tide.core");
  lua_settop(L, 0);
  return L;
}

/* run(source): runs it in a new state, which has the two functions above, and closes that state.
 * Gives how many allocations failed, and the text that the code raised or returned, if any. */
static int run(lua_State *L) {
  const char *source = luaL_checkstring(L, 1);
  lua_State *fresh = new_state();
  failures = 0;
  if (luaL_loadstring(fresh, source) == LUA_OK) lua_pcall(fresh, 0, 1, 0);
  if (lua_type(fresh, -1) == LUA_TSTRING)
    lua_pushstring(L, lua_tostring(fresh, -1));
  else
    lua_pushstring(L, lua_isnil(fresh, -1) ? NULL : luaL_typename(fresh, -1));
  lua_close(fresh);
  failure_count = 0;
  lua_pushinteger(L, failures);
  lua_insert(L, -2);
  return 2;
}

__attribute__((visibility("default"))) int luaopen_spec_scarce(lua_State *L) {
  static const luaL_Reg functions[] = {{"run", run}, {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
