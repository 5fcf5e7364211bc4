/* The module: contexts, which make a codec for each connection. */
#include <sys/stat.h>
#include <time.h>

#include "ext/tls/errors.h"
#include "ext/tls/session.h"

#if OPENSSL_VERSION_MAJOR < 3
#error "tide needs OpenSSL 3"
#endif

typedef struct ContextObject {
  Object object;
  SSL_CTX *context;
  bool needs_name;
} ContextObject;

static const ObjectType context_type;

/* OpenSSL would take an empty name to match any certificate, and ".org" to match any below it. */
static const char *check_name(lua_State *L, const ContextObject *object) {
  if (lua_isnoneornil(L, 2) && !object->needs_name) return NULL;
  size_t length = 0;
  const char *name = lua_isnoneornil(L, 2) ? NULL : core->args_text(L, 2, &length);
  if (name && length > 0 && length <= TLSEXT_MAXLEN_host_name && name[0] != '.') return name;
  if (name)
    core->error_push(L, "EINVAL", "'%s' cannot be a server's name", name);
  else
    core->error_push(L, "EINVAL", "'server_name' is needed to verify the server");
  core->error_raise_top(L);
  return NULL;
}

/* context:codec([server_name]) */
static int context_codec(lua_State *L) {
  const ContextObject *object = object_check(L, 1, &context_type);
  const char *name = check_name(L, object);
  CodecObject *carrier = core->object_new(L, core->codec_type, sizeof *carrier, 0);
  if (!object->context) core->error_raise(L, "EBADF", "attempt to use a collected TLS context");
  carrier->codec = session_new(object->context, name);
  if (!carrier->codec) core->error_raise_no_memory(L);
  return 1;
}

static int collect_context(lua_State *L) {
  ContextObject *object = lua_touserdata(L, 1);
  SSL_CTX_free(object->context);
  object->context = NULL;
  return 0;
}

static const luaL_Reg methods[] = {
    {"codec", context_codec}, {"__gc", collect_context}, {NULL, NULL}};
static const ObjectType context_type = {"tide.tls_context", NULL, methods};

static Settings check_settings(lua_State *L) {
  static const char *const names[] = {"ca", "cert", "key", "verify", "server", "server_name", NULL};
  int options = core->args_options(L, 1, names);
  const char *cert = core->option_text(L, options, "cert", NULL);
  return (Settings){.ca = core->option_text(L, options, "ca", NULL),
                    .cert = cert,
                    .key = core->option_text(L, options, "key", cert),
                    .is_server = lua_toboolean(L, 2),
                    .verifies = core->option_boolean(L, options, "verify", true)};
}

/* context(settings, is_server) */
static int tls_context(lua_State *L) {
  lua_settop(L, 2);
  ContextObject *object = core->object_new(L, &context_type, sizeof *object, 0);
  Settings settings = check_settings(L);
  LoadFailure failure;
  object->needs_name = settings.verifies && !settings.is_server;
  object->context = context_new(&settings, &failure);
  if (object->context) return 1;
  errors_push_load(L, &failure);
  core->error_raise_top(L);
  return 0;
}

static int tls_roots_file(lua_State *L) {
  lua_pushstring(L, context_roots_file());
  return 1;
}

/* File times move in steps, so a file that has just changed may change again and keep its time. */
static bool has_settled(struct timespec changed) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  double age = difftime(now.tv_sec, changed.tv_sec) + (double)(now.tv_nsec - changed.tv_nsec) / 1e9;
  double step = changed.tv_nsec == 0 ? 2 : 0.02;
  return age > step || age < -step;
}

/* stamp(path): a string that changes whenever the file does, or nil if it is too soon to tell. */
static int tls_stamp(lua_State *L) {
  struct stat info;
  if (stat(core->args_text(L, 1, NULL), &info) < 0) {
    lua_pushliteral(L, "missing");
  } else if (has_settled(info.st_ctim)) {
    uint64_t marks[] = {info.st_dev, info.st_ino, (uint64_t)info.st_size,
                        (uint64_t)info.st_ctim.tv_sec, (uint64_t)info.st_ctim.tv_nsec};
    lua_pushlstring(L, (const char *)marks, sizeof marks);
  } else {
    lua_pushnil(L);
  }
  return 1;
}

static int build(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"context", tls_context}, {"roots_file", tls_roots_file}, {"stamp", tls_stamp}, {NULL, NULL}};
  /* OpenSSL's clean-up at exit would pull its tables from under a worker that still runs. */
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
  core->object_define(L, &context_type);
  lua_newtable(L);
  core->loop_set_functions(L, functions);
  return 1;
}

PART_EXPORT int luaopen_tide_ext_tls(lua_State *L) {
  return part_open(L, "tide.ext.tls", build);
}
