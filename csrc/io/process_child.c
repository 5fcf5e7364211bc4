#include "io/process_child.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/clock.h"

/* From TERM to KILL, and from TERM to giving up on a process that even KILL does not end. */
enum { KILL_AFTER_MS = 1000, GIVE_UP_AFTER_MS = 5000, CHECK_EVERY_MS = 2 };

/* A loop's children that are running or being ended. */
struct Nursery {
  uv_timer_t timer;
  Link children;
};

static Child *child_at(Link *link) {
  return CONTAINER_OF(link, Child, in_nursery);
}

void child_release(Child *child) {
  if (--child->references > 0) return;
  for (int fd = 0; fd < STANDARD_STREAMS; fd++)
    if (child->pipes[fd]) stream_release(&child->pipes[fd]->stream);
  free(child);
}

/* ---- Knowing when to look ---- */

static void post_check(Child *child) {
  if (list_is_empty(&child->check.link)) loop_post(child->loop, &child->check);
}

static void on_exit_ready(Descriptor *descriptor, int events) {
  (void)events;
  post_check((Child *)descriptor);
}

static void on_exit_closed(uv_handle_t *handle) {
  child_release((Child *)handle);
}

/* Nothing tells of a grandchild's end, nor of a child's that got no pidfd. */
static void on_timer(uv_timer_t *timer) {
  Link *children = &((Nursery *)timer)->children;
  bool is_needed = false;
  for (Link *link = children->next; link != children; link = link->next) {
    Child *child = child_at(link);
    if (!child->is_ending && child->exit.fd >= 0) continue;
    is_needed = true;
    post_check(child);
  }
  if (!is_needed) uv_timer_stop(timer);
  uv_stop(timer->loop); /* libuv before 1.45 would go on to sleep in its poll */
}

static void start_timer(Nursery *nursery) {
  if (!uv_is_active((uv_handle_t *)&nursery->timer))
    uv_timer_start(&nursery->timer, on_timer, CHECK_EVERY_MS, CHECK_EVERY_MS);
}

/* ---- Ending ---- */

static void answer(Link *line) {
  while (!list_is_empty(line))
    op_finish(&CONTAINER_OF(list_take_first(line), ChildOp, in_line)->op);
}

static void note_end(Child *child, int error) {
  child->is_running = false;
  child->error = error;
  if (child->exit.fd >= 0) descriptor_close(&child->exit, on_exit_closed);
  answer(&child->waits);
}

static void reap(Child *child) {
  pid_t reaped = child->is_running ? waitpid(child->pid, &child->status, WNOHANG) : 0;
  if (reaped != 0) note_end(child, reaped < 0 ? -errno : 0);
}

/* Input that a closed child has not taken is no error. */
static void close_pipe(Socket *pipe) {
  if (!pipe) return;
  pipe->stream.has_told_error = true;
  stream_close_resource(NULL, &pipe->stream.resource);
}

static void close_pipes(Child *child) {
  for (int fd = 0; fd < STANDARD_STREAMS; fd++) close_pipe(child->pipes[fd]);
}

/* Looking for them means a pass over all processes, so it is put off until the rest have gone. */
static void add_strays(Child *child) {
  for (int fd = STDOUT_FILENO; fd < STANDARD_STREAMS; fd++) {
    const Socket *pipe = child->pipes[fd];
    if (pipe && pipe->stream.state == STREAM_OPEN && pipe->read_status == 0)
      family_add_writers(&child->family, pipe->descriptor.fd);
  }
}

/* The child itself is reached even where /proc cannot be read. */
static void signal_all(Child *child, int number) {
  if (child->is_running) family_add(&child->family, child->pid);
  if (child->is_running && family_has_ended(&child->family)) kill(child->pid, number);
  family_signal(&child->family, number);
}

static bool have_all_ended(Child *child) {
  return !child->is_running && family_has_ended(&child->family);
}

static void go_on_ending(Child *child) {
  double elapsed = clock_real() - child->ending_since;
  bool is_overdue = elapsed >= KILL_AFTER_MS, has_new_members = have_all_ended(child);
  if (has_new_members) add_strays(child);
  if (has_new_members || is_overdue) signal_all(child, is_overdue ? SIGKILL : SIGTERM);
  if (!have_all_ended(child) && elapsed < GIVE_UP_AFTER_MS) return;
  if (child->is_running) note_end(child, UV_EPERM);
  child->is_ending = false;
  family_free(&child->family);
  close_pipes(child);
  answer(&child->closes);
}

/* Returns whether the loop is done with the child, which `leave_nursery` then has to follow. */
static bool advance(Child *child) {
  reap(child);
  if (child->is_ending) go_on_ending(child);
  return !child->is_running && !child->is_ending;
}

static void leave_nursery(lua_State *L, Child *child) {
  list_remove(&child->in_nursery);
  list_remove(&child->check.link);
  resource_forget(child->loop, &child->resource);
  slots_release(L, child->loop, &child->check.values);
  child_release(child);
}

static void run_check(lua_State *L, Loop *loop, Job *job) {
  (void)loop;
  Child *child = CONTAINER_OF(job, Child, check);
  if (advance(child)) leave_nursery(L, child);
}

/* The loop will not run again, so this has to block. All get their TERM now, to share one pause. */
static void close_resource(lua_State *L, Resource *resource) {
  Child *child = CONTAINER_OF(resource, Child, resource);
  Link *children = &child->nursery->children;
  for (Link *link = children->next; link != children; link = link->next)
    if (loop_owns(child->loop, child_at(link)->resource.origin))
      child_close(child_at(link), resource->origin);
  while (!advance(child)) poll(&(struct pollfd){child->exit.fd, POLLIN, 0}, 1, CHECK_EVERY_MS);
  leave_nursery(L, child);
}

static void enter_nursery(Child *child, Origin origin) {
  static const ResourceKind kind = {"process", close_resource};
  child->references++;
  child->check.origin = origin;
  list_append(&child->nursery->children, &child->in_nursery);
  resource_open(child->loop, &child->resource, &kind, origin);
  resource_hold(child->loop, &child->resource, true);
}

/* The outputs stay open to the end, so that a child's last words do not kill it by SIGPIPE. */
void child_close(Child *child, Origin origin) {
  if (child->is_closed) return;
  child->is_closed = true;
  if (!child->is_running) add_strays(child);
  if (have_all_ended(child)) {
    close_pipes(child);
    return;
  }
  if (!child->is_running) enter_nursery(child, origin);
  child->is_ending = true;
  child->ending_since = clock_real();
  signal_all(child, SIGTERM);
  close_pipe(child->pipes[STDIN_FILENO]);
  start_timer(child->nursery);
}

/* ---- Starting ---- */

/* Where SIGCHLD is ignored, as a parent may have left it, the system throws exit codes away. */
static int open_nursery(Loop *loop, void *service) {
  Nursery *nursery = service;
  struct sigaction current;
  sigaction(SIGCHLD, NULL, &current);
  if (current.sa_handler == SIG_IGN) signal(SIGCHLD, SIG_DFL);
  list_init(&nursery->children);
  return uv_timer_init(&loop->uv, &nursery->timer);
}

static void close_nursery(void *service) {
  uv_close(service, NULL);
}

Child *child_new(lua_State *L) {
  static const ServiceKind nursery_kind = {sizeof(Nursery), open_nursery, close_nursery};
  static const JobKind check_kind = {"process", run_check, NULL};
  Nursery *nursery = service_of(L, &nursery_kind);
  Child *child = loop_allocate(L, sizeof *child);
  child->nursery = nursery;
  child->loop = loop_of_finalizer(L);
  child->references = 1;
  child->check.kind = &check_kind;
  list_init(&child->check.link);
  list_init(&child->waits);
  list_init(&child->closes);
  return child;
}

void child_adopt(Child *child, pid_t pid, Origin origin) {
  child->pid = pid;
  child->is_running = true;
  enter_nursery(child, origin);
  int fd = (int)syscall(SYS_pidfd_open, pid, 0);
  if (fd >= 0 && descriptor_open(child->loop, &child->exit, fd, on_exit_ready) == 0) {
    child->references++;
    descriptor_watch(&child->exit, UV_READABLE);
  } else {
    child->exit.fd = -1;
    start_timer(child->nursery);
  }
}
