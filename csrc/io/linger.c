#include "io/linger.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "io/descriptor.h"

/* About as long as the kernel bears with the peer of a closed socket that takes nothing. */
enum { PATIENCE_MS = 120 * 1000 };
/* Enough to empty a full receive buffer, while a peer that never stops cannot hold up the loop. */
enum { MOST_READS = 512 };

typedef struct Lingerer {
  Descriptor descriptor;
  Resource resource;
  Loop *loop;
} Lingerer;

/* Returns whether more may come. */
static bool discard_input(int fd) {
  char bytes[64 * 1024];
  ssize_t count = sizeof bytes;
  for (int i = 0; i < MOST_READS && count == sizeof bytes; i++)
    count = read(fd, bytes, sizeof bytes);
  return count > 0 || (count < 0 && errno == EAGAIN);
}

static bool has_unsent_output(int fd) {
  int unsent = 0;
  return ioctl(fd, SIOCOUTQNSD, &unsent) == 0 && unsent > 0;
}

static void free_lingerer(uv_handle_t *handle) {
  free(handle);
}

static void close_resource(lua_State *L, Resource *resource) {
  (void)L;
  Descriptor *descriptor = &CONTAINER_OF(resource, Lingerer, resource)->descriptor;
  discard_input(descriptor->fd);
  descriptor_close(descriptor, free_lingerer);
}

static void on_ready(Descriptor *descriptor, int events) {
  Lingerer *lingerer = (Lingerer *)descriptor;
  if (events & UV_WRITABLE || !discard_input(descriptor->fd))
    resource_close(NULL, lingerer->loop, &lingerer->resource);
}

void linger_and_close(Loop *loop, int fd, Origin origin) {
  static const ResourceKind kind = {"socket", close_resource};
  bool must_stay = discard_input(fd) && !loop->closed && has_unsent_output(fd);
  Lingerer *lingerer = must_stay ? calloc(1, sizeof *lingerer) : NULL;
  if (!lingerer) close(fd);
  if (!lingerer || descriptor_open(loop, &lingerer->descriptor, fd, on_ready) < 0) {
    free(lingerer);
    return;
  }
  /* With this mark, it is writable only once nothing is unsent. */
  setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){1}, sizeof(int));
  setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int){PATIENCE_MS}, sizeof(int));
  lingerer->loop = loop;
  resource_open(loop, &lingerer->resource, &kind, origin);
  descriptor_watch(&lingerer->descriptor, UV_READABLE | UV_WRITABLE);
}
