/* What a call with a callback returns: a request like the core's, for work that is done in Lua. */
#include "ext/curl/curl.h"

static const ObjectType pending_type;

/* new_request(cancel) */
static int new_request(lua_State *L) {
  core->args_callable(L, 1);
  core->object_new(L, &pending_type, sizeof(Object), 1);
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, 1);
  return 1;
}

static int method_cancel(lua_State *L) {
  object_check(L, 1, &pending_type);
  lua_settop(L, 1);
  lua_getiuservalue(L, 1, 1);
  lua_call(L, 0, 0);
  return 1;
}

static const luaL_Reg methods[] = {{"cancel", method_cancel}, {NULL, NULL}};
static const ObjectType pending_type = {"tide.request", NULL, methods};

void pending_open(lua_State *L) {
  static const luaL_Reg functions[] = {{"new_request", new_request}, {NULL, NULL}};
  core->object_define(L, &pending_type);
  core->loop_set_functions(L, functions);
}
