/* A Lua function, for `package.loadlib`, that looks at OpenSSL's error queue as another library in
 * the same thread would. OpenSSL has to be loaded already. */
#include <dlfcn.h>
#include <lauxlib.h>

int first_openssl_error(lua_State *L) {
  void *library = dlopen("libcrypto.so.3", RTLD_NOW | RTLD_NOLOAD);
  if (!library) return luaL_error(L, "OpenSSL is not loaded");
  unsigned long (*peek)(void) = (unsigned long (*)(void))dlsym(library, "ERR_peek_error");
  lua_pushinteger(L, (lua_Integer)peek());
  dlclose(library);
  return 1;
}
