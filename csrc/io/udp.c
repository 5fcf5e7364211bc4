/* A datagram stays in the kernel until a call asks for it, so a cancelled `receive` loses none. */
#include "io/udp.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/args.h"
#include "core/error.h"
#include "core/object.h"
#include "core/op.h"
#include "core/resource.h"
#include "core/where.h"
#include "io/address.h"
#include "io/descriptor.h"

enum { LARGEST_DATAGRAM = 65536 };

typedef struct Udp Udp;

typedef struct UdpObject {
  Object object;
  Udp *udp; /* NULL once it is closed */
} UdpObject;

struct Udp {
  Descriptor descriptor;
  Resource resource;
  Loop *loop;
  UdpObject *object;
  Link receives, sends; /* the calls that wait, by their jobs */
};

typedef struct UdpOp {
  Op op;
  const UdpObject *object; /* the first anchor */
  bool is_send;
  int status;
  Address peer;
  const char *bytes;
  char *received;
  size_t length;
} UdpOp;

static const ObjectType udp_type;

static ssize_t receive_datagram(UdpOp *op, int fd) {
  char bytes[LARGEST_DATAGRAM];
  op->peer.size = sizeof op->peer.local;
  ssize_t count = recvfrom(fd, bytes, sizeof bytes, 0, &op->peer.any, &op->peer.size);
  if (count < 0 || !(op->received = malloc((size_t)count + 1))) return -1;
  op->length = (size_t)count;
  memcpy(op->received, bytes, op->length);
  return count;
}

/* Returns false if it has to wait. */
static bool attempt(UdpOp *op, int fd) {
  ssize_t count = op->is_send ? sendto(fd, op->bytes, op->length, 0, &op->peer.any, op->peer.size)
                              : receive_datagram(op, fd);
  op->status = count < 0 ? -errno : 0;
  return op->status != UV_EAGAIN;
}

static UdpOp *first_of(const Link *line) {
  return CONTAINER_OF(line->next, UdpOp, op.job.link);
}

static void update_watch(Udp *udp, int kept) {
  int events = (list_is_empty(&udp->receives) ? 0 : UV_READABLE) |
               (list_is_empty(&udp->sends) ? 0 : UV_WRITABLE);
  descriptor_watch(&udp->descriptor, events | (udp->descriptor.events & kept));
}

static void serve(Link *line, int fd) {
  while (!list_is_empty(line) && attempt(first_of(line), fd))
    op_finish(CONTAINER_OF(list_take_first(line), Op, job.link));
}

/* As on a stream, the watch for input goes off only when input comes that nobody waits for. */
static void on_ready(Descriptor *descriptor, int events) {
  Udp *udp = (Udp *)descriptor;
  bool is_unwanted = events & UV_READABLE && list_is_empty(&udp->receives);
  if (events & UV_READABLE) serve(&udp->receives, descriptor->fd);
  if (events & UV_WRITABLE) serve(&udp->sends, descriptor->fd);
  update_watch(udp, is_unwanted ? 0 : UV_READABLE);
}

static void start(Op *base) {
  UdpOp *op = (UdpOp *)base;
  Udp *udp = op->object->udp;
  if (!udp) {
    op->status = UV_EBADF;
    op_finish_now(base);
    return;
  }
  Link *line = op->is_send ? &udp->sends : &udp->receives;
  if (list_is_empty(line) && descriptor_may_go_on(&udp->descriptor, udp->loop) &&
      attempt(op, udp->descriptor.fd)) {
    op_finish_now(base);
    return;
  }
  list_append(line, &base->job.link);
  update_watch(udp, UV_READABLE);
}

static Abort abort_call(Op *op) {
  list_remove(&op->job.link);
  return ABORT_STOPPED;
}

static int push_result(lua_State *L, Op *base) {
  UdpOp *op = (UdpOp *)base;
  if (op->status == UV_EBADF)
    error_push(L, "EBADF", "attempt to %s on a closed socket", base->kind->name);
  else if (op->status < 0 && op->is_send)
    address_push_error(L, op->status, "send", &op->peer);
  else if (op->status < 0)
    error_push_system(L, op->status, "receive", NULL, NULL);
  if (op->status < 0) return OP_FAILED;
  if (op->is_send) return 0;
  lua_pushlstring(L, op->received, op->length);
  return 1 + address_push(L, &op->peer);
}

static void discard(Op *op) {
  free(((UdpOp *)op)->received);
}

static int method_receive(lua_State *L) {
  static const OpKind kind = {"receive", start, abort_call, push_result, .discard = discard};
  const UdpObject *object = object_check(L, 1, &udp_type);
  UdpOp *op = op_new(L, &kind, sizeof *op);
  op->object = object;
  op_anchor(L, &op->op, 1, 1);
  return op_wait(L, &op->op);
}

/* send_to(udp, data, address, port) */
static int net_send_to(lua_State *L) {
  static const OpKind kind = {"send", start, abort_call, push_result, .discard = NULL};
  const UdpObject *object = object_check(L, 1, &udp_type);
  size_t length;
  const char *bytes = args_bytes(L, 2, &length);
  Address peer;
  address_check(L, 3, &peer);
  UdpOp *op = op_new(L, &kind, sizeof *op);
  op->object = object;
  op->is_send = true;
  op->peer = peer;
  op->bytes = bytes;
  op->length = length;
  op_anchor(L, &op->op, 1, 2);
  return op_wait(L, &op->op);
}

static void fail_line(Link *line) {
  while (!list_is_empty(line)) {
    first_of(line)->status = UV_EBADF;
    op_finish(CONTAINER_OF(list_take_first(line), Op, job.link));
  }
}

static void free_udp(uv_handle_t *handle) {
  free(handle);
}

static void close_resource(lua_State *L, Resource *resource) {
  (void)L;
  Udp *udp = CONTAINER_OF(resource, Udp, resource);
  udp->object->udp = NULL;
  fail_line(&udp->receives);
  fail_line(&udp->sends);
  descriptor_close(&udp->descriptor, free_udp);
}

static int method_close(lua_State *L) {
  Udp *udp = ((UdpObject *)object_check(L, 1, &udp_type))->udp;
  if (udp) resource_close(L, udp->loop, &udp->resource);
  return 0;
}

static int method_address(lua_State *L) {
  const Udp *udp = ((UdpObject *)object_check(L, 1, &udp_type))->udp;
  Address address;
  if (!udp || address_of_socket(&address, udp->descriptor.fd) < 0)
    error_raise(L, "EBADF", "attempt to address a closed socket");
  return address_push(L, &address);
}

/* Returns the descriptor or an error. */
static int open_bound(lua_State *L, const Address *address) {
  int fd = descriptor_new_socket(L, address->any.sa_family, SOCK_DGRAM);
  if (fd < 0 || bind(fd, &address->any, address->size) == 0) return fd;
  int status = -errno;
  close(fd);
  return status;
}

/* udp(address, port) */
static int net_udp(lua_State *L) {
  static const ResourceKind resource = {"udp", close_resource};
  Loop *loop = loop_of(L);
  Address address;
  address_check(L, 1, &address);
  Origin origin = origin_here(L, loop);
  UdpObject *object = object_new(L, &udp_type, sizeof *object, 0);
  Udp *udp = loop_allocate(L, sizeof *udp);
  int fd = open_bound(L, &address);
  int status = fd < 0 ? fd : descriptor_open(loop, &udp->descriptor, fd, on_ready);
  if (status < 0) {
    free(udp);
    address_push_error(L, status, "bind", &address);
    error_raise_top(L);
  }
  object->udp = udp;
  udp->object = object;
  udp->loop = loop;
  list_init(&udp->receives);
  list_init(&udp->sends);
  resource_open(loop, &udp->resource, &resource, origin);
  return 1;
}

static const luaL_Reg methods[] = {{"receive", method_receive}, {"address", method_address},
                                   {"close", method_close},     {"__close", method_close},
                                   {"__gc", method_close},      {NULL, NULL}};
static const ObjectType udp_type = {"tide.udp", NULL, methods};

void udp_open(lua_State *L) {
  static const luaL_Reg functions[] = {{"udp", net_udp}, {"send_to", net_send_to}, {NULL, NULL}};
  object_define(L, &udp_type);
  loop_set_functions(L, functions);
  object_push_methods(L, &udp_type);
  lua_setfield(L, -2, "udp_methods");
}
