#include "api.h"

/* Given a C function, returns it as a tide function. */
static int make_tide_function(lua_State *L) {
  loop_push_function(L, lua_tocfunction(L, 1), 0);
  return 1;
}

void api_open(lua_State *L) {
#define API_ADDRESS(name) .name = &(name),
  static const Api api = {API_VERSION, sizeof(Api), sizeof(Loop), API_MEMBERS(API_ADDRESS)};
#undef API_ADDRESS
  lua_pushlightuserdata(L, (void *)&api);
  loop_push_function(L, make_tide_function, 1);
  lua_setfield(L, LUA_REGISTRYINDEX, API_REGISTRY_KEY);
}
