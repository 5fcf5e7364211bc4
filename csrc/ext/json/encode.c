/* Written straight from Lua values, since jansson cannot write a float in its shortest form. Tables
 * are read raw, and nothing here but an error allocates in Lua, except to sort keys. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ext/json/json.h"

/* What `decode` accepts. */
enum { DEPTH_LIMIT = 2048, INDENT_LIMIT = 16, PATH_STEPS_SHOWN = 20 };

/* A table that is being written, and the place in it. */
typedef struct Level {
  const struct Level *outer;
  const void *table;
  int depth;
  const char *key; /* NULL in an array */
  lua_Integer index;
} Level;

typedef struct Encoder {
  lua_State *L;
  Buffer *text;
  const Level *level;
  int indent;
  bool sorts_keys;
} Encoder;

static void push_path(lua_State *L, const Level *level, int shown) {
  if (!level || shown == 0) {
    lua_pushstring(L, level ? "value..." : "value");
    return;
  }
  push_path(L, level->outer, shown - 1);
  if (level->key)
    lua_pushfstring(L, ".%s", level->key);
  else
    lua_pushfstring(L, "[%I]", level->index);
  lua_concat(L, 2);
}

static _Noreturn void refuse(const Encoder *encoder, const char *what) {
  lua_State *L = encoder->L;
  push_path(L, encoder->level, PATH_STEPS_SHOWN);
  core->error_push(L, "EJSON", "cannot encode %s, at %s", what, lua_tostring(L, -1));
  raise_for_good(L);
}

static inline void put(const Encoder *encoder, const char *bytes, size_t length) {
  Buffer *text = encoder->text;
  if (text->capacity - text->end <= length && !core->buffer_reserve(text, length + 1))
    core->error_raise_no_memory(encoder->L);
  memcpy(text->memory + text->end, bytes, length);
  text->end += length;
}

static inline void put_text(const Encoder *encoder, const char *text) {
  put(encoder, text, strlen(text));
}

static void put_line_break(const Encoder *encoder, int depth) {
  static const char spaces[INDENT_LIMIT + 1] = "                ";
  if (encoder->indent == 0) return;
  put_text(encoder, "\n");
  for (int i = 0; i < depth; i++) put(encoder, spaces, (size_t)encoder->indent);
}

static void put_integer(const Encoder *encoder, lua_Integer value) {
  char digits[24], *end = digits + sizeof digits, *start = end;
  lua_Unsigned rest = value < 0 ? 0 - (lua_Unsigned)value : (lua_Unsigned)value;
  do *--start = (char)('0' + rest % 10);
  while ((rest /= 10) > 0);
  if (value < 0) *--start = '-';
  put(encoder, start, (size_t)(end - start));
}

/* It keeps a point or an exponent, so that it is read back as a float. */
static void put_float(const Encoder *encoder, double value) {
  if (!isfinite(value)) refuse(encoder, isnan(value) ? "NaN" : "an infinite number");
  char text[40];
  for (int digits = 15; digits <= 17; digits++) {
    snprintf(text, sizeof text, "%.*g", digits, value);
    if (strtod(text, NULL) == value) break;
  }
  /* Whatever follows the whole part, up to the next digit, is the locale's decimal point. */
  size_t whole = strspn(text, "-0123456789");
  put(encoder, text, whole);
  if (text[whole] != 'e') put_text(encoder, text[whole] ? "." : ".0");
  put_text(encoder, text + whole + (text[whole] == 'e' ? 0 : strcspn(text + whole, "0123456789")));
}

static void put_escape(const Encoder *encoder, unsigned char byte) {
  static const char special[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
  const char *found = byte ? strchr(special, byte) : NULL;
  char escape[8];
  if (found)
    snprintf(escape, sizeof escape, "\\%c", letters[found - special]);
  else
    snprintf(escape, sizeof escape, "\\u%04x", byte);
  put_text(encoder, escape);
}

static bool is_utf8(const char *bytes, size_t length) {
  json_t *checked = json_stringn(bytes, length);
  json_decref(checked);
  return checked != NULL;
}

/* Returns false if it is not UTF-8. */
static bool put_string(const Encoder *encoder, const char *bytes, size_t length) {
  unsigned char seen = 0;
  size_t plain = 0;
  put_text(encoder, "\"");
  for (size_t i = 0; i < length; i++) {
    unsigned char byte = (unsigned char)bytes[i];
    seen |= byte;
    if (byte >= ' ' && byte != '"' && byte != '\\') continue;
    put(encoder, bytes + plain, i - plain);
    put_escape(encoder, byte);
    plain = i + 1;
  }
  put(encoder, bytes + plain, length - plain);
  put_text(encoder, "\"");
  return seen < 0x80 || is_utf8(bytes, length);
}

static void put_value(Encoder *encoder, int type);

/* Each of the next few has its table on top of the stack, and `level` stands for it. */

static void put_array(Encoder *encoder, Level *level, lua_Integer length) {
  put_text(encoder, "[");
  encoder->level = level;
  for (level->index = 1; level->index <= length; level->index++) {
    if (level->index > 1) put_text(encoder, ",");
    put_line_break(encoder, level->depth);
    put_value(encoder, lua_rawgeti(encoder->L, -1, level->index));
  }
  if (length > 0) put_line_break(encoder, level->depth - 1);
  put_text(encoder, "]");
}

typedef struct Key {
  const char *bytes;
  size_t length;
} Key;

static Key key_at(const Encoder *encoder, const Level *level, int index) {
  if (lua_type(encoder->L, index) != LUA_TSTRING)
    refuse(&(Encoder){.L = encoder->L, .level = level->outer},
           "a table that is neither a list without holes nor keyed by strings");
  Key key;
  key.bytes = lua_tolstring(encoder->L, index, &key.length);
  return key;
}

/* Pops the value. */
static void put_member(Encoder *encoder, Level *level, Key key) {
  if (level->key) put_text(encoder, ",");
  put_line_break(encoder, level->depth);
  encoder->level = level->outer;
  if (!put_string(encoder, key.bytes, key.length)) refuse(encoder, "a key that is not UTF-8");
  put_text(encoder, encoder->indent ? ": " : ":");
  level->key = key.bytes;
  encoder->level = level;
  put_value(encoder, lua_type(encoder->L, -1));
}

static int compare_keys(const void *a, const void *b) {
  const Key *first = a, *second = b;
  int order = memcmp(first->bytes, second->bytes,
                     first->length < second->length ? first->length : second->length);
  return order ? order : (first->length > second->length) - (first->length < second->length);
}

/* The keys are also kept in a table, since a finalizer may change the one that they came from. */
static void put_sorted_members(Encoder *encoder, Level *level) {
  lua_State *L = encoder->L;
  int table = lua_gettop(L);
  size_t count = 0;
  lua_newtable(L);
  for (lua_pushnil(L); lua_next(L, table); lua_rawseti(L, table + 1, (lua_Integer)++count))
    lua_copy(L, -2, -1);
  Key *keys = lua_newuserdatauv(L, count * sizeof *keys, 0);
  for (size_t i = 0; i < count; i++, lua_pop(L, 1)) {
    lua_rawgeti(L, table + 1, (lua_Integer)i + 1);
    keys[i] = key_at(encoder, level, -1);
  }
  qsort(keys, count, sizeof *keys, compare_keys);
  for (size_t i = 0; i < count; i++) {
    lua_pushlstring(L, keys[i].bytes, keys[i].length);
    lua_rawget(L, table);
    put_member(encoder, level, keys[i]);
  }
  lua_settop(L, table);
}

static void put_object(Encoder *encoder, Level *level) {
  lua_State *L = encoder->L;
  put_text(encoder, "{");
  if (encoder->sorts_keys)
    put_sorted_members(encoder, level);
  else
    for (lua_pushnil(L); lua_next(L, -2);) put_member(encoder, level, key_at(encoder, level, -2));
  if (level->key) put_line_break(encoder, level->depth - 1);
  put_text(encoder, "}");
}

static bool is_marked_array(lua_State *L) {
  if (!lua_getmetatable(L, -1)) return false;
  bool is_marked = lua_rawequal(L, -1, ARRAY_METATABLE);
  lua_pop(L, 1);
  return is_marked;
}

/* With as many keys as its length, any other key shows up as a hole when it is written. */
static bool has_only(lua_State *L, lua_Integer length) {
  lua_Integer count = 0;
  for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) count++;
  return count == length;
}

static void put_table(Encoder *encoder) {
  lua_State *L = encoder->L;
  const Level *outer = encoder->level;
  Level level = {outer, lua_topointer(L, -1), outer ? outer->depth + 1 : 1, NULL, 0};
  for (const Level *around = outer; around; around = around->outer)
    if (around->table == level.table) refuse(encoder, "a table that contains itself");
  if (level.depth >= DEPTH_LIMIT) refuse(encoder, "tables nested 2,048 deep");
  luaL_checkstack(L, LUA_MINSTACK, "JSON is too deep");
  lua_Integer length = (lua_Integer)lua_rawlen(L, -1);
  if (length == 0 && !is_marked_array(L))
    put_object(encoder, &level);
  else if (has_only(L, length))
    put_array(encoder, &level, length);
  else
    refuse(encoder, "a list that has holes or other keys");
  encoder->level = outer;
}

/* Pops the value. */
static void put_value(Encoder *encoder, int type) {
  lua_State *L = encoder->L;
  if (type == LUA_TSTRING) {
    size_t length;
    const char *bytes = lua_tolstring(L, -1, &length);
    if (!put_string(encoder, bytes, length)) refuse(encoder, "a string that is not UTF-8");
  } else if (type == LUA_TNUMBER && lua_isinteger(L, -1)) {
    put_integer(encoder, lua_tointeger(L, -1));
  } else if (type == LUA_TNUMBER) {
    put_float(encoder, lua_tonumber(L, -1));
  } else if (type == LUA_TTABLE) {
    put_table(encoder);
  } else if (type == LUA_TBOOLEAN) {
    put_text(encoder, lua_toboolean(L, -1) ? "true" : "false");
  } else if (type == LUA_TNIL ? !encoder->level
                              : type == LUA_TLIGHTUSERDATA && !lua_touserdata(L, -1)) {
    put_text(encoder, "null");
  } else {
    refuse(encoder, type == LUA_TNIL ? "a hole in a list"
                                     : lua_pushfstring(L, "a %s", lua_typename(L, type)));
  }
  lua_pop(L, 1);
}

/* `true` is two spaces. */
static int indent_option(lua_State *L, int options) {
  if (options && lua_getfield(L, options, "indent") == LUA_TBOOLEAN)
    return 2 * lua_toboolean(L, -1);
  return (int)core->option_integer(L, options, "indent", 0, 0, INDENT_LIMIT);
}

int encode_json(lua_State *L) {
  static const char *const names[] = {"indent", "sort_keys", NULL};
  if (lua_isnone(L, 1)) core->args_raise_type(L, 1, "value");
  int options = core->args_options(L, 2, names);
  Encoder encoder = {.L = L, .sorts_keys = core->option_boolean(L, options, "sort_keys", false)};
  encoder.indent = indent_option(L, options);
  Scratch *scratch = scratch_new(L);
  encoder.text = &scratch->text;
  lua_pushvalue(L, 1);
  put_value(&encoder, lua_type(L, 1));
  lua_pushlstring(L, buffer_bytes(encoder.text), buffer_length(encoder.text));
  scratch_clear(scratch);
  return 1;
}
