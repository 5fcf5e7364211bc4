#include "ext/cares/records.h"

#include <arpa/inet.h>
#include <arpa/nameser.h>
#include <strings.h>

#include "ext/cares/library.h"

enum { TYPE_CAA = 257 };

/* Each parser of c-ares takes a pointer of another type. `...` is what follows the answer. */
#define DEFINE_PARSER(name, Reply, parser, ...)                                                    \
  static int name(const unsigned char *answer, int length, void **records) {                       \
    struct Reply *reply = NULL;                                                                    \
    int status = parser(answer, length, __VA_ARGS__);                                              \
    *records = reply;                                                                              \
    return status;                                                                                 \
  }

static const struct in_addr no_address;

DEFINE_PARSER(parse_a, hostent, ares_parse_a_reply, &reply, NULL, NULL)
DEFINE_PARSER(parse_aaaa, hostent, ares_parse_aaaa_reply, &reply, NULL, NULL)
DEFINE_PARSER(parse_ns, hostent, ares_parse_ns_reply, &reply)
DEFINE_PARSER(parse_ptr, hostent, ares_parse_ptr_reply, &no_address, sizeof no_address, AF_INET,
              &reply)
DEFINE_PARSER(parse_mx, ares_mx_reply, ares_parse_mx_reply, &reply)
DEFINE_PARSER(parse_txt, ares_txt_ext, ares_parse_txt_reply_ext, &reply)
DEFINE_PARSER(parse_srv, ares_srv_reply, ares_parse_srv_reply, &reply)
DEFINE_PARSER(parse_soa, ares_soa_reply, ares_parse_soa_reply, &reply)
DEFINE_PARSER(parse_caa, ares_caa_reply, ares_parse_caa_reply, &reply)

static void set_text(lua_State *L, const char *key, const char *text) {
  lua_pushstring(L, text);
  lua_setfield(L, -2, key);
}

static void set_integer(lua_State *L, const char *key, lua_Integer value) {
  lua_pushinteger(L, value);
  lua_setfield(L, -2, key);
}

/* Pops a value onto the end of the list below it. */
static void append(lua_State *L) {
  lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
}

/* ---- Those that c-ares gives as a host ---- */

static void free_host(void *host) {
  ares_free_hostent(host);
}

static void push_addresses(lua_State *L, const void *records) {
  const struct hostent *host = records;
  lua_createtable(L, 1, 0);
  for (char **address = host->h_addr_list; *address; address++) {
    char text[INET6_ADDRSTRLEN];
    lua_pushstring(L, inet_ntop(host->h_addrtype, *address, text, sizeof text));
    append(L);
  }
}

static void push_cname(lua_State *L, const void *records) {
  lua_createtable(L, 1, 0);
  lua_pushstring(L, ((const struct hostent *)records)->h_name);
  append(L);
}

static void push_names(lua_State *L, const void *records) {
  lua_createtable(L, 1, 0);
  for (char **name = ((const struct hostent *)records)->h_aliases; *name; name++) {
    lua_pushstring(L, *name);
    append(L);
  }
}

/* ---- Those with a structure of their own ---- */

static void push_mx(lua_State *L, const void *records) {
  lua_newtable(L);
  for (const struct ares_mx_reply *mx = records; mx; mx = mx->next) {
    lua_createtable(L, 0, 3);
    set_text(L, "exchange", mx->host);
    set_integer(L, "priority", mx->priority);
    set_text(L, "type", "MX");
    append(L);
  }
}

static void push_txt(lua_State *L, const void *records) {
  lua_newtable(L);
  for (const struct ares_txt_ext *piece = records; piece;) {
    lua_createtable(L, 1, 0);
    do {
      lua_pushlstring(L, (const char *)piece->txt, piece->length);
      append(L);
      piece = piece->next;
    } while (piece && !piece->record_start);
    append(L);
  }
}

static void push_srv(lua_State *L, const void *records) {
  lua_newtable(L);
  for (const struct ares_srv_reply *srv = records; srv; srv = srv->next) {
    lua_createtable(L, 0, 5);
    set_text(L, "name", srv->host);
    set_integer(L, "port", srv->port);
    set_integer(L, "priority", srv->priority);
    set_integer(L, "weight", srv->weight);
    set_text(L, "type", "SRV");
    append(L);
  }
}

static void push_soa(lua_State *L, const void *records) {
  const struct ares_soa_reply *soa = records;
  lua_createtable(L, 0, 7);
  set_text(L, "nsname", soa->nsname);
  set_text(L, "hostmaster", soa->hostmaster);
  set_integer(L, "serial", soa->serial);
  set_integer(L, "refresh", soa->refresh);
  set_integer(L, "retry", soa->retry);
  set_integer(L, "expire", soa->expire);
  set_integer(L, "minttl", soa->minttl);
}

/* The server chooses the tag, so that goes in first and cannot replace a field of ours. */
static void push_caa(lua_State *L, const void *records) {
  lua_newtable(L);
  for (const struct ares_caa_reply *caa = records; caa; caa = caa->next) {
    lua_createtable(L, 0, 3);
    lua_pushlstring(L, (const char *)caa->property, caa->plength);
    lua_pushlstring(L, (const char *)caa->value, caa->length);
    lua_rawset(L, -3);
    set_integer(L, "critical", caa->critical);
    set_text(L, "type", "CAA");
    append(L);
  }
}

static const RecordType types[] = {
    {"A", ns_t_a, "queryA", parse_a, push_addresses, free_host},
    {"AAAA", ns_t_aaaa, "queryAaaa", parse_aaaa, push_addresses, free_host},
    {"CNAME", ns_t_cname, "queryCname", parse_a, push_cname, free_host},
    {"NS", ns_t_ns, "queryNs", parse_ns, push_names, free_host},
    {"PTR", ns_t_ptr, "queryPtr", parse_ptr, push_names, free_host},
    {"MX", ns_t_mx, "queryMx", parse_mx, push_mx, ares_free_data},
    {"TXT", ns_t_txt, "queryTxt", parse_txt, push_txt, ares_free_data},
    {"SRV", ns_t_srv, "querySrv", parse_srv, push_srv, ares_free_data},
    {"SOA", ns_t_soa, "querySoa", parse_soa, push_soa, ares_free_data},
    {"CAA", TYPE_CAA, "queryCaa", parse_caa, push_caa, ares_free_data}};

const RecordType *record_type_named(const char *name) {
  for (size_t i = 0; i < sizeof types / sizeof *types; i++)
    if (strcasecmp(name, types[i].name) == 0) return &types[i];
  return NULL;
}
