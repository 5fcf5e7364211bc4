#include "ext/part.h"

#include <pthread.h>
#include <stdlib.h>

const Api *core;

/* The functions that the core's headers call from inline code. */

void loop_raise_closed(lua_State *L) {
  core->loop_raise_closed(L);
  abort();
}

void object_raise_type(lua_State *L, int index, const ObjectType *type) {
  core->object_raise_type(L, index, type);
  abort();
}

Origin origin_here(lua_State *L, Loop *loop) {
  return core->origin_here(L, loop);
}

Task *wait_caller_otherwise(lua_State *L, Loop *loop) {
  return core->wait_caller_otherwise(L, loop);
}

/* Workers may load a part while other threads use it. */
static void set_core(const Api *api) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&lock);
  if (!core) core = api;
  pthread_mutex_unlock(&lock);
}

int part_open(lua_State *L, const char *name, lua_CFunction build) {
  if (lua_getfield(L, LUA_REGISTRYINDEX, name) != LUA_TNIL) return 1;
  if (lua_getfield(L, LUA_REGISTRYINDEX, API_REGISTRY_KEY) != LUA_TFUNCTION)
    return luaL_error(L, "%s needs tide to be loaded first", name);
  lua_getupvalue(L, -1, LOOP_UPVALUES + 1);
  const Api *api = lua_touserdata(L, -1);
  if (api->version != API_VERSION || api->size != sizeof(Api) || api->loop_size != sizeof(Loop))
    return luaL_error(L, "%s was built for another version of tide; build and install again", name);
  set_core(api);
  lua_pop(L, 1);
  lua_pushcfunction(L, build);
  lua_call(L, 1, 1);
  lua_call(L, 0, 1);
  lua_pushvalue(L, -1);
  lua_setfield(L, LUA_REGISTRYINDEX, name);
  return 1;
}
