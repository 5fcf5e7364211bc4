#include <openssl/crypto.h>
#include <pthread.h>

#include "ext/curl/curl.h"

static void start_libcurl(void) {
  /* OpenSSL's clean-up at exit would break a worker's transfer that is still running. */
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
  curl_global_init(CURL_GLOBAL_DEFAULT);
}

static int build(lua_State *L) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, start_libcurl);
  lua_newtable(L);
  transfers_open(L);
  jars_open(L);
  urls_open(L);
  pending_open(L);
  return 1;
}

PART_EXPORT int luaopen_tide_ext_curl(lua_State *L) {
  return part_open(L, "tide.ext.curl", build);
}
