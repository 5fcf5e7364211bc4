#include "io/descriptor.h"

#include <errno.h>
#include <unistd.h>

#include "io/pool.h"

enum { CALLS_PER_TURN = 256 };

int descriptor_open(Loop *loop, Descriptor *descriptor, int fd, DescriptorReady *ready) {
  descriptor->fd = fd;
  descriptor->ready = ready;
  int status = uv_poll_init(&loop->uv, &descriptor->poll, fd);
  if (status < 0) close(fd);
  return status;
}

/* libuv reports any error on the descriptor as UV_EBADF, and stops watching it. */
static void on_poll(uv_poll_t *poll, int status, int events) {
  Descriptor *descriptor = (Descriptor *)poll;
  if (status < 0) descriptor->events = 0;
  descriptor->ready(descriptor, status < 0 ? UV_READABLE | UV_WRITABLE : events);
}

void descriptor_watch(Descriptor *descriptor, int events) {
  if (events == descriptor->events || descriptor->fd < 0) return;
  descriptor->events = events;
  uv_poll_start(&descriptor->poll, events, on_poll);
}

int descriptor_detach(Descriptor *descriptor, uv_close_cb closed) {
  int fd = descriptor->fd;
  uv_close((uv_handle_t *)&descriptor->poll, closed);
  descriptor->fd = -1;
  return fd;
}

void descriptor_close(Descriptor *descriptor, uv_close_cb closed) {
  close(descriptor_detach(descriptor, closed));
}

bool descriptor_may_go_on(Descriptor *descriptor, const Loop *loop) {
  if (descriptor->turn != loop->stats.turns) descriptor->calls_in_turn = 0;
  descriptor->turn = loop->stats.turns;
  return ++descriptor->calls_in_turn < CALLS_PER_TURN;
}

static int new_socket(int family, int type) {
  int fd = socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  return fd < 0 ? -errno : fd;
}

int descriptor_new_socket(lua_State *L, int family, int type) {
  int fd = new_socket(family, type);
  if (!is_out_of_descriptors(fd)) return fd;
  lua_gc(L, LUA_GCCOLLECT);
  return new_socket(family, type);
}
