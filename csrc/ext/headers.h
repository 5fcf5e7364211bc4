/* The table of HTTP headers, which is the same for a client's responses and a server's requests. */
#ifndef TIDE_HEADERS_H
#define TIDE_HEADERS_H

#include <string.h>

#include "ext/part.h"

static inline void headers_push_name(lua_State *L, const char *name, size_t length) {
  luaL_Buffer lowered;
  char *letters = luaL_buffinitsize(L, &lowered, length);
  for (size_t i = 0; i < length; i++)
    letters[i] = (char)(name[i] >= 'A' && name[i] <= 'Z' ? name[i] - 'A' + 'a' : name[i]);
  luaL_pushresultsize(&lowered, length);
}

/* Two of these, joined, would mean nothing. As in Node, the first counts. */
static inline bool headers_is_single(const char *name) {
  static const char *const names[] = {"content-length", "content-type", "etag",
                                      "last-modified",  "location",     "retry-after"};
  for (size_t i = 0; i < sizeof names / sizeof *names; i++)
    if (strcmp(name, names[i]) == 0) return true;
  return false;
}

/* Pops a value into the table beneath it. Repeated values are joined, but those of Set-Cookie,
 * which may hold commas, are always a list. */
static inline void headers_add(lua_State *L, const char *name, size_t length) {
  int value = lua_gettop(L), table = value - 1;
  headers_push_name(L, name, length);
  const char *key = lua_tostring(L, -1);
  lua_pushvalue(L, -1);
  bool is_new = lua_rawget(L, table) == LUA_TNIL;
  if (strcmp(key, "set-cookie") == 0) {
    if (is_new) lua_newtable(L), lua_replace(L, -2);
    lua_pushvalue(L, value);
    lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
  } else if (is_new) {
    lua_copy(L, value, -1);
  } else if (!headers_is_single(key)) {
    lua_pushstring(L, strcmp(key, "cookie") == 0 ? "; " : ", ");
    lua_pushvalue(L, value);
    lua_concat(L, 3);
  }
  lua_rawset(L, table);
  lua_pop(L, 1);
}

#endif
