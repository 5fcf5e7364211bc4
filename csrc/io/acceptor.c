#include "io/acceptor.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/args.h"
#include "core/clock.h"
#include "core/error.h"
#include "core/where.h"
#include "io/socket.h"

/* The kernel caps the backlog at net.core.somaxconn. */
enum { BACKLOG = 65535, PAUSE_MS = 25, PAUSES_PER_COLLECTION = 40 };

typedef struct Acceptor Acceptor;

typedef struct AcceptorObject {
  Object object;
  Acceptor *acceptor; /* NULL once it is closed */
} AcceptorObject;

struct Acceptor {
  Descriptor descriptor;
  Resource resource;
  Loop *loop;
  AcceptorObject *object;
  Slot values;     /* the callback, then the userdata: an open server is never collected */
  Job accepting;   /* posted while a connection may be waiting */
  Alarm pause;     /* set while connections cannot be taken */
  unsigned pauses; /* since the last connection */
  Address address;
};

static const ObjectType acceptor_type;

static void on_ready(Descriptor *descriptor, int events) {
  (void)events;
  Acceptor *acceptor = (Acceptor *)descriptor;
  if (list_is_empty(&acceptor->accepting.link)) loop_post(acceptor->loop, &acceptor->accepting);
}

static void end_pause(lua_State *L, Loop *loop, Job *job) {
  (void)L, (void)loop;
  descriptor_watch(&CONTAINER_OF(job, Acceptor, pause.job)->descriptor, UV_READABLE);
}

/* Out of descriptors or memory, the connection stays in the backlog, and watching it would spin.
 * The script hears of it once. Its callback is at index 1. */
static void take_break(lua_State *L, Loop *loop, Acceptor *acceptor, int status) {
  clock_reserve_alarm(L, &loop->clock, true);
  descriptor_watch(&acceptor->descriptor, 0);
  clock_clear_alarm(&loop->clock, &acceptor->pause);
  clock_set_alarm(&loop->clock, &acceptor->pause, PAUSE_MS, true);
  unsigned pauses = acceptor->pauses++;
  Origin origin = acceptor->accepting.origin;
  Address address = acceptor->address;
  if (pauses % PAUSES_PER_COLLECTION == 0) lua_gc(L, LUA_GCCOLLECT);
  if (pauses != 1) return;
  address_push_error(L, status, "accept", &address);
  lua_pushvalue(L, 1);
  lua_pushnil(L);
  lua_pushvalue(L, -3);
  task_call(L, loop, origin, 2);
}

static bool is_short_of_resources(int status) {
  return status == UV_EMFILE || status == UV_ENFILE || status == UV_ENOBUFS || status == UV_ENOMEM;
}

/* Takes one connection. Any other error is that connection's own, and the next may be fine. */
static void run_accept(lua_State *L, Loop *loop, Job *job) {
  slots_push(L, loop, CONTAINER_OF(job, Acceptor, accepting)->values);
  const AcceptorObject *owner = lua_touserdata(L, 2);
  lua_pushvalue(L, 1);
  StreamObject *object = socket_new_object(L, &socket_type);
  Acceptor *acceptor = owner->acceptor; /* a finalizer may have closed it */
  if (!acceptor) return;
  Address peer = {.size = sizeof peer.local};
  int fd = accept4(acceptor->descriptor.fd, &peer.any, &peer.size, SOCK_NONBLOCK | SOCK_CLOEXEC);
  int status = fd < 0 ? -errno : socket_open(loop, object, fd, job->origin);
  if (is_short_of_resources(status)) take_break(L, loop, acceptor, status);
  if (status < 0) return;
  ((Socket *)object->stream)->peer = peer;
  acceptor->pauses = 0;
  if (descriptor_may_go_on(&acceptor->descriptor, loop)) loop_post_again(loop, job);
  task_call(L, loop, job->origin, 1);
}

static void free_acceptor(uv_handle_t *handle) {
  free(handle);
}

static void close_resource(lua_State *L, Resource *resource) {
  Acceptor *acceptor = CONTAINER_OF(resource, Acceptor, resource);
  list_remove(&acceptor->accepting.link);
  clock_clear_alarm(&acceptor->loop->clock, &acceptor->pause);
  acceptor->object->acceptor = NULL;
  slots_release(L, acceptor->loop, &acceptor->values);
  if (acceptor->address.any.sa_family == AF_UNIX) unlink(acceptor->address.local.sun_path);
  descriptor_close(&acceptor->descriptor, free_acceptor);
}

static void switch_on(int fd, int level, int option) {
  setsockopt(fd, level, option, &(int){1}, sizeof(int));
}

/* Connections inherit TCP_NODELAY. Returns the descriptor or an error. */
static int open_listening(lua_State *L, Address *address, bool reuses_port) {
  int fd = descriptor_new_socket(L, address->any.sa_family, SOCK_STREAM);
  if (fd < 0) return fd;
  if (address->any.sa_family != AF_UNIX) {
    switch_on(fd, SOL_SOCKET, SO_REUSEADDR);
    switch_on(fd, IPPROTO_TCP, TCP_NODELAY);
    if (reuses_port) switch_on(fd, SOL_SOCKET, SO_REUSEPORT);
  }
  bool ok = bind(fd, &address->any, address->size) == 0 && listen(fd, BACKLOG) == 0;
  int status = ok ? address_of_socket(address, fd) : -errno;
  if (status < 0) close(fd);
  return status < 0 ? status : fd;
}

static void start(Loop *loop, Acceptor *acceptor, Origin origin) {
  static const ResourceKind resource = {"server", close_resource};
  static const JobKind accepting = {.name = "connection", .run = run_accept};
  static const JobKind pause = {.name = "server", .run = end_pause};
  acceptor->loop = loop;
  acceptor->pause.job.kind = &pause;
  /* Its connections are not shielded, wherever it was made. */
  origin.shielded = false;
  acceptor->accepting = (Job){.kind = &accepting, .origin = origin};
  list_init(&acceptor->accepting.link);
  resource_open(loop, &acceptor->resource, &resource, origin);
  resource_hold(loop, &acceptor->resource, true);
  descriptor_watch(&acceptor->descriptor, UV_READABLE);
}

/* listen(address | path, port | nil, reuse_port, function(socket, err) end) */
static int net_listen(lua_State *L) {
  Loop *loop = loop_of(L);
  Address address;
  address_check(L, 1, &address);
  args_callable(L, 4);
  lua_settop(L, 4);
  Origin origin = origin_here(L, loop);
  AcceptorObject *object = object_new(L, &acceptor_type, sizeof *object, 0);
  Slot values = slots_keep(L, loop, 4, 2);
  Acceptor *acceptor = calloc(1, sizeof *acceptor);
  int fd = acceptor ? open_listening(L, &address, lua_toboolean(L, 3)) : UV_ENOMEM;
  int status = fd < 0 ? fd : descriptor_open(loop, &acceptor->descriptor, fd, on_ready);
  if (status < 0) {
    free(acceptor);
    slots_release(L, loop, &values);
    address_push_error(L, status, "listen", &address);
    error_raise_top(L);
  }
  object->acceptor = acceptor;
  acceptor->object = object;
  acceptor->values = values;
  acceptor->address = address;
  start(loop, acceptor, origin);
  return 1;
}

static Acceptor *acceptor_of(lua_State *L) {
  return ((AcceptorObject *)object_check(L, 1, &acceptor_type))->acceptor;
}

static int method_close(lua_State *L) {
  Acceptor *acceptor = acceptor_of(L);
  if (acceptor) resource_close(L, acceptor->loop, &acceptor->resource);
  return 0;
}

static Acceptor *check_open(lua_State *L) {
  Acceptor *acceptor = acceptor_of(L);
  if (!acceptor) error_raise(L, "EBADF", "attempt to use a closed server");
  return acceptor;
}

static int method_hold(lua_State *L) {
  Acceptor *acceptor = check_open(L);
  resource_hold(acceptor->loop, &acceptor->resource, lua_toboolean(L, 2));
  return 0;
}

static int method_address(lua_State *L) {
  Address address = check_open(L)->address;
  return address_push(L, &address);
}

static const luaL_Reg methods[] = {
    {"close", method_close}, {"hold", method_hold}, {"address", method_address}, {NULL, NULL}};
static const ObjectType acceptor_type = {"tide.acceptor", NULL, methods};

void acceptor_open(lua_State *L) {
  static const luaL_Reg functions[] = {{"listen", net_listen}, {NULL, NULL}};
  object_define(L, &acceptor_type);
  loop_set_functions(L, functions);
}
