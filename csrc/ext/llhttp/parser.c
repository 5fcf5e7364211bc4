/* Reads a connection's requests with llhttp. The server does the I/O, and feeds it the bytes. */
#include <llhttp.h>
#include <strings.h>

#include "ext/headers.h"
#include "ext/part.h"

enum { HEAD_LIMIT = 16 * 1024 };
enum { CONTINUE = 100, BAD_REQUEST = 400, TOO_LARGE = 413, HEAD_TOO_LARGE = 431, FAILED = 500 };

typedef struct Parser {
  Object object;
  llhttp_t llhttp;
  Buffer head; /* the target, then names and values, each followed by a NUL */
  Buffer body;
  double max_body;
  size_t overhead; /* bytes of this request that were not its body */
  int refusal;     /* the status to answer with */
  bool has_begun, has_head, is_complete, keeps_alive;
} Parser;

static const ObjectType parser_type;

/* ---- llhttp's callbacks ---- */

static Parser *parser_of(llhttp_t *llhttp) {
  return CONTAINER_OF(llhttp, Parser, llhttp);
}

static int refuse(Parser *parser, int status) {
  parser->refusal = status;
  return -1;
}

static int on_begin(llhttp_t *llhttp) {
  parser_of(llhttp)->has_begun = true;
  return 0;
}

/* Trailers come this way too. They are counted, but must not pass for headers. */
static int on_head_bytes(llhttp_t *llhttp, const char *bytes, size_t length) {
  Parser *parser = parser_of(llhttp);
  if ((parser->overhead += length) > HEAD_LIMIT) return refuse(parser, HEAD_TOO_LARGE);
  if (parser->has_head || core->buffer_append(&parser->head, bytes, length)) return 0;
  return refuse(parser, FAILED);
}

static int on_piece_end(llhttp_t *llhttp) {
  return on_head_bytes(llhttp, "", 1);
}

/* llhttp 8 lets an empty name through. */
static int on_name_end(llhttp_t *llhttp) {
  Parser *parser = parser_of(llhttp);
  const Buffer *head = &parser->head;
  bool is_empty = !parser->has_head && buffer_bytes(head)[buffer_length(head) - 1] == '\0';
  return is_empty ? refuse(parser, BAD_REQUEST) : on_piece_end(llhttp);
}

/* The server speaks nothing else, so a wish to upgrade is ignored. */
static int on_head_end(llhttp_t *llhttp) {
  Parser *parser = parser_of(llhttp);
  parser->has_head = true;
  llhttp->upgrade = 0;
  if (llhttp->http_major != 1 || llhttp->method == HTTP_CONNECT) return refuse(parser, BAD_REQUEST);
  return (double)llhttp->content_length > parser->max_body ? refuse(parser, TOO_LARGE) : 0;
}

static int on_body(llhttp_t *llhttp, const char *bytes, size_t length) {
  Parser *parser = parser_of(llhttp);
  if ((double)(buffer_length(&parser->body) + length) > parser->max_body)
    return refuse(parser, TOO_LARGE);
  return core->buffer_append(&parser->body, bytes, length) ? 0 : refuse(parser, FAILED);
}

static int on_end(llhttp_t *llhttp) {
  Parser *parser = parser_of(llhttp);
  parser->is_complete = true;
  parser->keeps_alive = llhttp_should_keep_alive(llhttp);
  return HPE_PAUSED;
}

static const llhttp_settings_t settings = {.on_message_begin = on_begin,
                                           .on_url = on_head_bytes,
                                           .on_url_complete = on_piece_end,
                                           .on_header_field = on_head_bytes,
                                           .on_header_field_complete = on_name_end,
                                           .on_header_value = on_head_bytes,
                                           .on_header_value_complete = on_piece_end,
                                           .on_headers_complete = on_head_end,
                                           .on_body = on_body,
                                           .on_message_complete = on_end};

/* ---- Results ---- */

static const char *after(const char *piece) {
  return piece + strlen(piece) + 1;
}

static const char *head_end(const Parser *parser) {
  return buffer_bytes(&parser->head) + buffer_length(&parser->head);
}

static void push_headers(lua_State *L, const Parser *parser) {
  lua_createtable(L, 0, 4);
  for (const char *name = after(buffer_bytes(&parser->head)); name < head_end(parser);) {
    const char *value = after(name);
    size_t length = strlen(value);
    while (length > 0 && (value[length - 1] == ' ' || value[length - 1] == '\t')) length--;
    lua_pushlstring(L, value, length);
    headers_add(L, name, (size_t)(value - name - 1));
    name = after(value);
  }
}

static bool expects_to_continue(const Parser *parser) {
  if (parser->llhttp.http_minor == 0) return false;
  for (const char *name = after(buffer_bytes(&parser->head)); name < head_end(parser);
       name = after(after(name)))
    if (strcasecmp(name, "expect") == 0) return strncasecmp(after(name), "100-continue", 12) == 0;
  return false;
}

/* Pushes the request, its query string or nil, whether the connection may be kept, and whether the
 * client speaks HTTP/1.1. */
static int push_request(lua_State *L, Parser *parser) {
  const char *target = buffer_bytes(&parser->head), *query = strchr(target, '?');
  lua_createtable(L, 0, 6);
  core->error_set_field(L, "method", llhttp_method_name(parser->llhttp.method));
  lua_pushlstring(L, target, query ? (size_t)(query - target) : strlen(target));
  lua_setfield(L, -2, "path");
  push_headers(L, parser);
  lua_setfield(L, -2, "headers");
  lua_pushlstring(L, buffer_bytes(&parser->body), buffer_length(&parser->body));
  lua_setfield(L, -2, "body");
  lua_pushstring(L, query ? query + 1 : NULL);
  lua_pushboolean(L, parser->keeps_alive);
  lua_pushboolean(L, parser->llhttp.http_minor > 0);
  core->buffer_clear(&parser->head);
  core->buffer_clear(&parser->body);
  parser->overhead = 0;
  parser->has_begun = parser->has_head = parser->is_complete = false;
  llhttp_resume(&parser->llhttp);
  return 4;
}

/* feed(bytes, from) gives where the unused bytes begin, or nil if there are none, and then a
 * request, or a status to answer with, or nothing. */
static int method_feed(lua_State *L) {
  Parser *parser = object_check(L, 1, &parser_type);
  size_t length;
  const char *bytes = core->args_bytes(L, 2, &length);
  size_t from = (size_t)core->args_integer(L, 3, 1, (lua_Integer)length) - 1;
  bool had_head = parser->has_head;
  llhttp_errno_t result = llhttp_execute(&parser->llhttp, bytes + from, length - from);
  size_t used =
      parser->is_complete ? (size_t)(llhttp_get_error_pos(&parser->llhttp) - bytes) : length;
  if (used < length)
    lua_pushinteger(L, (lua_Integer)used + 1);
  else
    lua_pushnil(L);
  if (parser->is_complete) return 1 + push_request(L, parser);
  if (result == HPE_OK && (had_head || !parser->has_head || !expects_to_continue(parser))) return 1;
  lua_pushinteger(L, result == HPE_OK ? CONTINUE : parser->refusal ? parser->refusal : BAD_REQUEST);
  return 2;
}

static int method_has_begun(lua_State *L) {
  lua_pushboolean(L, ((Parser *)object_check(L, 1, &parser_type))->has_begun);
  return 1;
}

static int collect_parser(lua_State *L) {
  Parser *parser = lua_touserdata(L, 1);
  core->buffer_free(&parser->head);
  core->buffer_free(&parser->body);
  llhttp_set_error_reason(&parser->llhttp, "closed");
  parser->llhttp.error = HPE_USER;
  parser->is_complete = false;
  return 0;
}

/* parser(max_body) */
static int new_parser(lua_State *L) {
  double max_body = core->args_number(L, 1);
  Parser *parser = core->object_new(L, &parser_type, sizeof *parser, 0);
  llhttp_init(&parser->llhttp, HTTP_REQUEST, &settings);
  parser->max_body = max_body;
  return 1;
}

static const luaL_Reg methods[] = {{"feed", method_feed},
                                   {"has_begun", method_has_begun},
                                   {"__close", collect_parser},
                                   {"__gc", collect_parser},
                                   {NULL, NULL}};
static const ObjectType parser_type = {"tide.http.parser", NULL, methods};

static int build(lua_State *L) {
  static const luaL_Reg functions[] = {{"parser", new_parser}, {NULL, NULL}};
  core->object_define(L, &parser_type);
  lua_newtable(L);
  core->loop_set_functions(L, functions);
  return 1;
}

PART_EXPORT int luaopen_tide_ext_llhttp(lua_State *L) {
  return part_open(L, "tide.ext.llhttp", build);
}
