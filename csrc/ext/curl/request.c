/* Turns a request, which the Lua module has checked, into a handle's options. Handles are used
 * again, so each option is either set for every transfer, or makes the handle one that is not kept.
 */
#include <string.h>

#include "ext/curl/curl.h"

/* The text lives as long as the table holds it. */
static const char *text_field(lua_State *L, int table, const char *name, size_t *length) {
  const char *text =
      lua_getfield(L, table, name) == LUA_TSTRING ? lua_tolstring(L, -1, length) : NULL;
  lua_pop(L, 1);
  return text;
}

static bool flag_field(lua_State *L, int table, const char *name) {
  lua_getfield(L, table, name);
  bool flag = lua_toboolean(L, -1);
  lua_pop(L, 1);
  return flag;
}

static void set_text(lua_State *L, CURL *handle, CURLoption option, const char *text) {
  if (curl_easy_setopt(handle, option, text) == CURLE_OUT_OF_MEMORY) core->error_raise_no_memory(L);
}

static void set_method(lua_State *L, CURL *handle, int request) {
  size_t length = 0;
  const char *method = text_field(L, request, "method", NULL);
  const char *body = text_field(L, request, "body", &length);
  bool is_head = strcmp(method, "HEAD") == 0, is_get = !body && strcmp(method, "GET") == 0;
  curl_easy_setopt(handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)length);
  curl_easy_setopt(handle, CURLOPT_POSTFIELDS, body);
  curl_easy_setopt(handle, CURLOPT_NOBODY, 0L);
  curl_easy_setopt(handle, is_head ? CURLOPT_NOBODY : body ? CURLOPT_POST : CURLOPT_HTTPGET, 1L);
  set_text(L, handle, CURLOPT_CUSTOMREQUEST, is_head || is_get ? NULL : method);
}

static void set_headers(lua_State *L, Transfer *transfer, int request) {
  bool has_lines = lua_getfield(L, request, "lines") == LUA_TTABLE;
  for (lua_Integer i = has_lines ? (lua_Integer)lua_rawlen(L, -1) : 0; i > 0; i--, lua_pop(L, 1)) {
    lua_rawgeti(L, -1, i);
    /* Built from the back, since appending walks the whole list. */
    struct curl_slist *first = curl_slist_append(NULL, lua_tostring(L, -1));
    if (!first) core->error_raise_no_memory(L);
    first->next = transfer->request_headers;
    transfer->request_headers = first;
  }
  lua_pop(L, 1);
  curl_easy_setopt(transfer->handle, CURLOPT_HTTPHEADER, transfer->request_headers);
}

static void set_tls(lua_State *L, CURL *handle, int tls) {
  const char *ca = text_field(L, tls, "ca", NULL);
  if (ca) set_text(L, handle, CURLOPT_CAINFO, ca);
  if (ca) set_text(L, handle, CURLOPT_CAPATH, NULL);
  set_text(L, handle, CURLOPT_SSLCERT, text_field(L, tls, "cert", NULL));
  set_text(L, handle, CURLOPT_SSLKEY, text_field(L, tls, "key", NULL));
  /* With no password at all, OpenSSL would ask the terminal for an encrypted key's. */
  set_text(L, handle, CURLOPT_KEYPASSWD, "");
  bool verifies = lua_getfield(L, tls, "verify") == LUA_TNIL || lua_toboolean(L, -1);
  lua_pop(L, 1);
  curl_easy_setopt(handle, CURLOPT_SSL_VERIFYPEER, (long)verifies);
  curl_easy_setopt(handle, CURLOPT_SSL_VERIFYHOST, verifies ? 2L : 0L);
}

static void set_rare_options(lua_State *L, Transfer *transfer, int request) {
  CURL *handle = transfer->handle;
  bool has_tls = lua_getfield(L, request, "tls") == LUA_TTABLE;
  if (has_tls) set_tls(L, handle, lua_gettop(L));
  lua_getfield(L, request, "jar");
  transfer->jar = jar_take(L, -1);
  lua_pop(L, 2);
  if (transfer->jar) curl_easy_setopt(handle, CURLOPT_SHARE, transfer->jar->share);
  transfer->is_plain = !has_tls && !transfer->jar;
}

void transfer_configure(lua_State *L, Transfer *transfer, int request) {
  CURL *handle = transfer->handle;
  const char *url = text_field(L, request, "url", NULL);
  const char *proxy = text_field(L, request, "proxy", NULL);
  bool is_secure = url[4] != ':';
  set_text(L, handle, CURLOPT_URL, url);
  set_text(L, handle, CURLOPT_PROXY, proxy);
  set_text(L, handle, CURLOPT_NOPROXY, proxy && *proxy ? "" : NULL);
  /* Only a handshake tells early whether transfers can share a connection. */
  curl_easy_setopt(handle, CURLOPT_PIPEWAIT, (long)is_secure);
  set_method(L, handle, request);
  set_headers(L, transfer, request);
  set_rare_options(L, transfer, request);
  transfer->is_idempotent = flag_field(L, request, "idempotent");
  transfer->streams = flag_field(L, request, "output");
  curl_easy_setopt(handle, CURLOPT_VERBOSE, (long)(is_secure && !transfer->is_idempotent));
  lua_getfield(L, request, "max_body");
  transfer->max_body = lua_tonumber(L, -1);
  lua_pop(L, 1);
}
