/* A query is one call of `getaddrinfo`, which equal lookups share for as long as it is in flight.
 * It cannot be stopped, so it belongs to none of them, and keeps nothing alive. */
#include "io/lookup.h"

#include <errno.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#include "core/args.h"
#include "core/error.h"
#include "core/op.h"
#include "core/resource.h"
#include "io/buffer.h"
#include "io/pool.h"

typedef struct Address {
  int family; /* 4 or 6 */
  char text[INET6_ADDRSTRLEN];
} Address;

typedef struct Query {
  Work work;
  Job reply;
  Entry entry;
  Table *in_flight;
  Link waiting; /* of lookups */
  atomic_int references;
  Buffer addresses;
  char key[]; /* the family as a digit, then the host */
} Query;

typedef struct Lookup {
  Op op;
  Query *query; /* NULL for a literal address */
  Table *in_flight;
  Lane *lane;
  int literal_family;
  bool wants_all;
  char key[];
} Lookup;

/* ---- Queries ---- */

static void release_query(Query *query) {
  if (atomic_fetch_sub_explicit(&query->references, 1, memory_order_acq_rel) > 1) return;
  buffer_free(&query->addresses);
  free(query);
}

static int status_of(int error) {
  switch (error) {
  case EAI_NONAME:
  case EAI_NODATA:
  case EAI_ADDRFAMILY: return UV_EAI_NONAME;
  case EAI_AGAIN: return UV_EAI_AGAIN;
  case EAI_MEMORY: return UV_EAI_MEMORY;
  case EAI_FAMILY: return UV_EAI_FAMILY;
  case EAI_SYSTEM: return errno ? -errno : UV_EAI_FAIL;
  default: return UV_EAI_FAIL;
  }
}

static int keep_addresses(Query *query, const struct addrinfo *found) {
  for (; found; found = found->ai_next) {
    Address address = {.family = found->ai_family == AF_INET ? 4 : 6};
    if (uv_ip_name(found->ai_addr, address.text, sizeof address.text) < 0) continue;
    if (!buffer_append(&query->addresses, &address, sizeof address)) return UV_EAI_MEMORY;
  }
  return query->addresses.end > 0 ? 0 : UV_EAI_NONAME;
}

static int run_query(Work *work) {
  Query *query = (Query *)work;
  int family = query->key[0] == '4' ? AF_INET : query->key[0] == '6' ? AF_INET6 : AF_UNSPEC;
  struct addrinfo hints = {.ai_family = family, .ai_socktype = SOCK_STREAM}, *found;
  int error = getaddrinfo(query->key + 1, NULL, &hints, &found);
  if (error) return status_of(error);
  int status = keep_addresses(query, found);
  freeaddrinfo(found);
  return status;
}

static void drop_reply(Job *job) {
  release_query(CONTAINER_OF(job, Query, reply));
}

static void run_reply(lua_State *L, Loop *loop, Job *job) {
  (void)L, (void)loop;
  Query *query = CONTAINER_OF(job, Query, reply);
  table_remove(query->in_flight, &query->entry);
  while (!list_is_empty(&query->waiting)) {
    Lookup *lookup = (Lookup *)job_of(query->waiting.next);
    list_remove(&lookup->op.job.link);
    op_finish(&lookup->op);
  }
  release_query(query);
}

static const JobKind reply_kind = {"lookup", run_reply, drop_reply};

/* NULL if memory is short. */
static Query *query_for(const Lookup *lookup) {
  Entry like = entry_for(lookup->key);
  Entry *shared = table_find(lookup->in_flight, &like);
  if (shared) return CONTAINER_OF(shared, Query, entry);
  size_t size = strlen(lookup->key) + 1;
  Query *query = calloc(1, sizeof *query + size);
  if (!query) return NULL;
  query->entry = entry_for(memcpy(query->key, lookup->key, size));
  query->in_flight = lookup->in_flight;
  query->reply = (Job){.kind = &reply_kind, .origin = lookup->op.job.origin};
  query->work = (Work){.lane = lookup->lane, .run = run_query, .reply = &query->reply};
  list_init(&query->waiting);
  atomic_init(&query->references, 1);
  table_add(query->in_flight, &query->entry);
  pool_submit(&query->work);
  return query;
}

/* ---- Lookups ---- */

static void start_lookup(Op *op) {
  Lookup *lookup = (Lookup *)op;
  if (!lookup->literal_family) lookup->query = query_for(lookup);
  if (!lookup->query) {
    op_finish_now(op);
    return;
  }
  atomic_fetch_add_explicit(&lookup->query->references, 1, memory_order_relaxed);
  list_append(&lookup->query->waiting, &op->job.link);
}

static Abort abort_lookup(Op *op) {
  Query *query = ((Lookup *)op)->query;
  list_remove(&op->job.link);
  if (list_is_empty(&query->waiting) && pool_withdraw(&query->work)) {
    table_remove(query->in_flight, &query->entry);
    release_query(query);
  }
  return ABORT_STOPPED;
}

static void discard_lookup(Op *op) {
  Query *query = ((Lookup *)op)->query;
  if (query) release_query(query);
}

static int push_failure(lua_State *L, int status, const char *host) {
  if (status == UV_EAI_NONAME)
    error_push(L, "ENOTFOUND", "host not found, getaddrinfo '%s'", host);
  else
    error_push_system(L, status, "getaddrinfo", host, NULL);
  error_set_field(L, "path", NULL);
  error_set_field(L, "syscall", "getaddrinfo");
  error_set_field(L, "host", host);
  return OP_FAILED;
}

static int push_address(lua_State *L, const char *text, int family) {
  lua_pushstring(L, text);
  lua_pushinteger(L, family);
  return 2;
}

static void add_to_list(lua_State *L, int place, const char *text, int family) {
  lua_createtable(L, 0, 2);
  push_address(L, text, family);
  lua_setfield(L, -3, "family");
  lua_setfield(L, -2, "address");
  lua_rawseti(L, -2, place);
}

static int push_literal(lua_State *L, const Lookup *lookup) {
  if (!lookup->wants_all) return push_address(L, lookup->key + 1, lookup->literal_family);
  lua_createtable(L, 1, 0);
  add_to_list(L, 1, lookup->key + 1, lookup->literal_family);
  return 1;
}

static int push_lookup_result(lua_State *L, Op *op) {
  const Lookup *lookup = (Lookup *)op;
  if (lookup->literal_family) return push_literal(L, lookup);
  int status = lookup->query ? lookup->query->work.status : UV_EAI_MEMORY;
  if (status < 0) return push_failure(L, status, lookup->key + 1);
  const Address *found = (const void *)lookup->query->addresses.memory;
  if (!lookup->wants_all) return push_address(L, found->text, found->family);
  int count = (int)(lookup->query->addresses.end / sizeof *found);
  lua_createtable(L, count, 0);
  for (int i = 0; i < count; i++) add_to_list(L, i + 1, found[i].text, found[i].family);
  return 1;
}

static const OpKind lookup_kind = {"lookup",           start_lookup,   abort_lookup,
                                   push_lookup_result, discard_lookup, .on_thread = true,
                                   .is_labelled = true};

static int open_table(Loop *loop, void *table) {
  (void)loop, (void)table;
  return 0;
}

static void close_table(void *table) {
  table_free(table);
}

static const ServiceKind in_flight_service = {sizeof(Table), open_table, close_table};

static int literal_family(const char *host) {
  struct in6_addr address;
  if (uv_inet_pton(AF_INET, host, &address) == 0) return 4;
  return strchr(host, ':') && uv_inet_pton(AF_INET6, host, &address) == 0 ? 6 : 0;
}

static int lookup_host(lua_State *L) {
  static const char *const names[] = {"family", "all", NULL};
  size_t length;
  const char *host = args_text(L, 1, &length);
  if (length == 0) args_raise(L, 1, "host is empty");
  int options = args_options(L, 2, names);
  lua_Integer family = option_integer(L, options, "family", 0, LUA_MININTEGER, LUA_MAXINTEGER);
  if (family != 0 && family != 4 && family != 6)
    args_raise(L, 2, "option 'family' must be 0, 4 or 6, got %I", family);
  bool wants_all = option_boolean(L, options, "all", false);
  int callback = args_callback(L, options ? 3 : 2);
  if (!callback && !lua_isnoneornil(L, 3)) args_raise_type(L, 3, "function");
  int literal = literal_family(host);
  Lane *lane = literal ? NULL : pool_lane(L, LANE_LOOKUPS);
  Table *in_flight = service_of(L, &in_flight_service);

  Lookup *lookup = op_new(L, &lookup_kind, sizeof *lookup + length + 2);
  lookup->in_flight = in_flight;
  lookup->lane = lane;
  lookup->literal_family = literal;
  lookup->wants_all = wants_all;
  lookup->key[0] = (char)('0' + family);
  memcpy(lookup->key + 1, host, length);
  return op_submit(L, &lookup->op, callback);
}

void lookup_open(lua_State *L) {
  static const luaL_Reg functions[] = {{"lookup", lookup_host}, {NULL, NULL}};
  loop_set_functions(L, functions);
}
