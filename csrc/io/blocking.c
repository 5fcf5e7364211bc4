#include "io/blocking.h"

#include <poll.h>
#include <string.h>

/* Looking up at intervals needs no descriptor, and nothing else can tell that a FIFO has a reader.
 */
enum { INTERRUPT_CHECK_MS = 10 };

/* Waits a little, or until `fd` is ready. Returns 1 if it is. A negative `fd` never is. */
static int pause_for(Work *work, int fd, short events) {
  work_block(work);
  struct pollfd watched = {.fd = fd, .events = events};
  int ready = checked(poll(&watched, 1, INTERRUPT_CHECK_MS));
  if (work_is_interrupted(work)) return UV_ECANCELED;
  return ready == UV_EINTR ? 0 : ready;
}

static int await_ready(Work *work, int fd, short events) {
  struct pollfd watched = {.fd = fd, .events = events};
  int ready = poll(&watched, 1, 0) > 0;
  while (ready == 0) ready = pause_for(work, fd, events);
  return ready < 0 ? ready : 0;
}

typedef struct Opening {
  int folder, flags;
  const char *path;
  mode_t mode;
} Opening;

static int attempt_open(const void *argument) {
  const Opening *opening = argument;
  int flags = opening->flags | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
  return checked(openat(opening->folder, opening->path, flags, opening->mode));
}

/* Whether a blocking `open` would have waited: for a FIFO's reader, or for a lease to be broken. */
static bool would_block(const Opening *opening, int result) {
  struct stat info;
  if (result != UV_ENXIO) return result == UV_EAGAIN || result == UV_EINTR;
  return fstatat(opening->folder, opening->path, &info, 0) == 0 && S_ISFIFO(info.st_mode);
}

int blocking_open(Work *work, int folder, const char *path, int flags, mode_t mode) {
  Opening opening = {.folder = folder, .path = path, .flags = flags, .mode = mode};
  for (;;) {
    int fd = attempt_open(&opening);
    if (is_out_of_descriptors(fd)) fd = work_retry_for_descriptor(work, attempt_open, &opening);
    if (!would_block(&opening, fd)) return fd;
    int status = pause_for(work, -1, 0);
    if (status < 0) return status;
  }
}

int blocking_open_folder(Work *work, const char *path, int flags) {
  int folder = AT_FDCWD;
  for (size_t left = strlen(path);;) {
    char part[PATH_MAX];
    const char *slash = left < PATH_MAX ? NULL : memrchr(path + 1, '/', PATH_MAX - 1);
    if (slash) *(char *)mempcpy(part, path, (size_t)(slash - path)) = '\0';
    int fd = slash ? blocking_open(work, folder, part, O_PATH | O_DIRECTORY, 0)
                   : blocking_open(work, folder, path, flags | O_DIRECTORY, 0);
    if (folder != AT_FDCWD) close(folder);
    if (fd < 0 || !slash) return fd;
    folder = fd;
    const char *rest = slash + strspn(slash, "/");
    left -= (size_t)(rest - path);
    path = *rest ? rest : ".";
  }
}

int blocking_await_input(Work *work, int fd) {
  return await_ready(work, fd, POLLIN);
}

/* Returns 0 if the call that has just failed should be made again. */
static int recover(Work *work, int fd, short events) {
  if (errno == EAGAIN) return await_ready(work, fd, events);
  return errno == EINTR ? 0 : -errno;
}

ssize_t blocking_read(Work *work, int fd, char *room, size_t size) {
  for (;;) {
    ssize_t count = read(fd, room, size);
    if (count >= 0) return count;
    int status = recover(work, fd, POLLIN);
    if (status < 0) return status;
  }
}

int blocking_write(Work *work, int fd, const char *bytes, size_t length) {
  while (length > 0) {
    ssize_t count = write(fd, bytes, length);
    if (count == 0) return UV_EIO;
    if (count > 0) {
      bytes += count;
      length -= (size_t)count;
      continue;
    }
    int status = recover(work, fd, POLLOUT);
    if (status < 0) return status;
  }
  return 0;
}

int blocking_close(int fd, int status) {
  int closed = checked(close(fd));
  return status < 0 || closed == UV_EINTR ? status : closed;
}
