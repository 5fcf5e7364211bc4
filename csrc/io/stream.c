/* A stream's life: its lines of calls, the answers of its transport, and closing. */
#include "io/stream.h"

#include <stdio.h>

#include "core/error.h"
#include "core/wait.h"

static StreamOp *op_at(Link *link) {
  return CONTAINER_OF(link, StreamOp, in_line);
}

static bool has_untold_error(const Stream *stream) {
  return stream->write_error < 0 && !stream->has_told_error;
}

/* ---- References ---- */

void stream_retain(Stream *stream) {
  atomic_fetch_add_explicit(&stream->references, 1, memory_order_relaxed);
}

void stream_print_error(const Stream *stream, int status, const char *syscall) {
  char code[64], text[128];
  fprintf(stderr, "tide: written data was lost: %s: %s, %s '%s'\n",
          uv_err_name_r(status, code, sizeof code), uv_strerror_r(status, text, sizeof text),
          syscall, stream->path ? stream->path : stream->transport->resource.name);
}

void stream_release(Stream *stream) {
  if (atomic_fetch_sub_explicit(&stream->references, 1, memory_order_acq_rel) > 1) return;
  if (has_untold_error(stream))
    stream_print_error(stream, stream->write_error, stream->failed_syscall);
  buffer_free(&stream->input);
  buffer_free(&stream->output);
  stream->transport->destroy(stream);
}

/* ---- A write error that no call is left to raise is unhandled, like a callback's. ---- */

static int raise_argument(lua_State *L) {
  return lua_error(L);
}

static void drop_report(Job *job) {
  stream_release(CONTAINER_OF(job, Stream, report));
}

/* The job stays queued while the error is made, so that it is not lost if memory is short. */
static void run_report(lua_State *L, Loop *loop, Job *job) {
  Stream *stream = CONTAINER_OF(job, Stream, report);
  Origin origin = job->origin;
  loop_post(loop, job);
  loop_push_function(L, raise_argument, 0);
  error_push_system(L, stream->write_error, stream->failed_syscall, stream->path, NULL);
  stream->has_told_error = true;
  list_remove(&job->link);
  stream_release(stream);
  task_call(L, loop, origin, 1);
}

static const JobKind report_kind = {"write error", run_report, drop_report};

static void report_if_unheard(Stream *stream) {
  bool is_unheard = has_untold_error(stream) && list_is_empty(&stream->closes);
  if (!is_unheard || stream->report.kind || stream->loop->closed) return;
  stream->report = (Job){.kind = &report_kind, .origin = stream->resource.origin};
  stream_retain(stream);
  loop_post(stream->loop, &stream->report);
}

/* ---- Serving the lines ---- */

/* What has had to wait for I/O goes on in an I/O phase; what has not, as a microtask. */
typedef void Finish(Op *op);

static void serve(Link *line, Finish *finish) {
  if (list_is_empty(line)) return;
  StreamOp *op = op_at(line->next);
  if (op->is_over || !op->step(op)) return;
  op->is_over = true;
  finish(&op->op);
}

static void fail_line(Link *line) {
  for (Link *link = line->next; link != line; link = link->next) {
    StreamOp *op = op_at(link);
    if (op->is_over) continue;
    op->status = UV_EBADF;
    op->is_over = true;
    op_finish(&op->op);
  }
}

static void close_transport(Stream *stream) {
  if (stream->state >= STREAM_CLOSING) return;
  stream->state = STREAM_CLOSING;
  fail_line(&stream->reads);
  fail_line(&stream->calls);
  stream->transport->close(stream);
}

static void wind_down(Stream *stream) {
  if (!list_is_empty(&stream->calls)) return;
  if (stream->state == STREAM_DRAINING && stream->sends == 0) close_transport(stream);
  if (stream->state != STREAM_CLOSED) return;
  if (list_is_empty(&stream->reads)) buffer_free(&stream->input);
  buffer_free(&stream->output);
  report_if_unheard(stream);
}

/* A transport that answers at once comes back here, and is served by the next round. */
static void advance(Stream *stream, Finish *finish) {
  stream->must_advance = true;
  if (stream->is_advancing) return;
  stream->is_advancing = true;
  while (stream->must_advance) {
    stream->must_advance = false;
    serve(&stream->reads, finish);
    serve(&stream->calls, finish);
    if (stream->state != STREAM_OPEN) wind_down(stream);
    serve(&stream->closes, finish);
  }
  stream->is_advancing = false;
  bool has_work = stream->sends > 0 || stream->state != STREAM_OPEN;
  resource_hold(stream->loop, &stream->resource, has_work);
}

void stream_advance(Stream *stream) {
  advance(stream, op_finish);
}

/* ---- The transport's answers ---- */

void stream_filled(Stream *stream, int status) {
  stream->is_filling = false;
  Link *line = stream_read_line(stream);
  StreamOp *first = list_is_empty(line) ? NULL : op_at(line->next);
  if (first && first->has_asked && !first->is_over && status != UV_ECANCELED)
    first->status = status;
  stream_advance(stream);
}

static void note_write_error(Stream *stream, int status, const char *syscall) {
  if (status >= 0 || status == UV_ECANCELED || stream->write_error < 0) return;
  stream->write_error = status;
  stream->failed_syscall = syscall;
}

void stream_sent(Stream *stream, int status) {
  stream->sends--;
  note_write_error(stream, status, "write");
  stream_advance(stream);
}

void stream_closed(Stream *stream, int status) {
  stream->state = STREAM_CLOSED;
  resource_forget(stream->loop, &stream->resource);
  note_write_error(stream, status, "close");
  stream_advance(stream);
}

/* ---- Calls ---- */

static void push_closed(lua_State *L, const Stream *stream, const char *method) {
  error_push(L, "EBADF", "attempt to %s a closed %s", method,
             stream ? stream->transport->resource.name : "stream");
  if (stream) error_set_field(L, "path", stream->path);
}

Stream *stream_of(lua_State *L, const StreamObject *object, const char *method) {
  Stream *stream = object->stream;
  if (stream && stream->state == STREAM_OPEN) return stream;
  push_closed(L, stream, method);
  error_raise_top(L);
}

static void bind_op(StreamOp *op, Stream *stream, Link *line) {
  stream_retain(stream);
  op->stream = stream;
  op->line = line;
  op->syscall = op->op.kind->name;
  list_init(&op->in_line);
}

void *stream_op_new(lua_State *L, const StreamObject *object, const OpKind *kind, size_t size) {
  StreamOp *op = op_new(L, kind, size);
  /* A closed one fails only at the start, so that a cancelled caller is refused first. */
  Stream *stream = object->stream ? object->stream : stream_of(L, object, kind->name);
  bind_op(op, stream, &stream->calls);
  return op;
}

void stream_op_start(Op *base) {
  StreamOp *op = (StreamOp *)base;
  Stream *stream = op->stream;
  if (stream->state != STREAM_OPEN) {
    op->status = UV_EBADF;
    op_finish_now(base);
    return;
  }
  list_append(op->line, &op->in_line);
  advance(stream, op_finish_now);
}

Abort stream_op_abort(Op *op) {
  ((StreamOp *)op)->is_over = true;
  return ABORT_STOPPED;
}

void stream_op_discard(Op *base) {
  StreamOp *op = (StreamOp *)base;
  Stream *stream = op->stream;
  if (!stream) return;
  if (!list_is_empty(&op->in_line)) {
    list_remove(&op->in_line);
    if (op->has_asked && stream->is_filling) stream->transport->stop_filling(stream);
    advance(stream, op_finish_now);
  }
  stream_release(stream);
}

bool stream_op_take_write_error(StreamOp *op) {
  if (op->stream->write_error == 0) return false;
  op->status = op->stream->write_error;
  op->syscall = op->stream->failed_syscall;
  return true;
}

int stream_op_push_error(lua_State *L, StreamOp *op) {
  Stream *stream = op->stream;
  if (op->status == UV_EBADF && stream->state != STREAM_OPEN)
    push_closed(L, stream, op->op.kind->name);
  else if (!stream->transport->push_error || !stream->transport->push_error(L, stream, op->status))
    error_push_system(L, op->status, op->syscall, stream->path, NULL);
  if (op->status == stream->write_error && op->syscall == stream->failed_syscall)
    stream->has_told_error = true;
  return OP_FAILED;
}

/* ---- Closing ---- */

/* A read that waits for a peer would hold up the closing for good. */
static void close_to_script(Stream *stream) {
  if (stream->state != STREAM_OPEN) return;
  stream->state = STREAM_DRAINING;
  fail_line(&stream->reads);
}

void stream_begin_closing(Stream *stream) {
  if (stream->state != STREAM_OPEN) return;
  close_to_script(stream);
  stream_advance(stream);
}

static void stop_waiting_if_cancelled(Stream *stream) {
  const Task *task = stream->loop->current;
  bool is_cancelled = task && task_is_cancelled(task);
  bool is_given_up = stream->is_given_up && list_is_empty(&stream->calls);
  if (stream->is_duplex && (is_cancelled || is_given_up)) close_transport(stream);
}

void stream_close_resource(lua_State *L, Resource *resource) {
  (void)L;
  close_transport(CONTAINER_OF(resource, Stream, resource));
}

static bool step_close(StreamOp *op) {
  Stream *stream = op->stream;
  if (stream->state != STREAM_CLOSED) return false;
  if (has_untold_error(stream)) stream_op_take_write_error(op);
  return true;
}

static void start_close(Op *base) {
  StreamOp *op = (StreamOp *)base;
  list_append(op->line, &op->in_line);
  close_to_script(op->stream);
  stop_waiting_if_cancelled(op->stream);
  advance(op->stream, op_finish_now);
}

/* Only a wait for a peer is cut short. Any other is brief, and may bring a write error. */
static Abort abort_close(Op *op) {
  Stream *stream = ((StreamOp *)op)->stream;
  bool waits_for_peer = stream->is_duplex && stream->state == STREAM_DRAINING;
  if (!waits_for_peer && !stream->loop->closed) return ABORT_TOO_LATE;
  stream_op_abort(op);
  if (waits_for_peer) close_transport(stream);
  return ABORT_STOPPED;
}

static int push_close_result(lua_State *L, Op *base) {
  StreamOp *op = (StreamOp *)base;
  return op->status < 0 ? stream_op_push_error(L, op) : 0;
}

static const OpKind close_kind = {"close",           start_close,       abort_close,
                                  push_close_result, stream_op_discard, .is_clean_up = true};

int stream_close(lua_State *L) {
  const Loop *loop = loop_of_finalizer(L);
  const StreamObject *object = object_check(L, 1, &stream_type);
  if (!object->stream || loop->closed) return 0;
  if (!wait_is_possible(L, loop)) {
    stream_begin_closing(object->stream);
    stop_waiting_if_cancelled(object->stream);
    return 0;
  }
  StreamOp *op = op_new(L, &close_kind, sizeof *op);
  if (!object->stream) return 0;
  bind_op(op, object->stream, &object->stream->closes);
  op->step = step_close;
  return op_wait(L, &op->op);
}

/* An error that is on its way out, a timeout say, is not held up by a peer that has stopped
 * reading, nor replaced by the news that the peer has gone. */
static int close_variable(lua_State *L) {
  Stream *stream = ((StreamObject *)object_check(L, 1, &stream_type))->stream;
  if (stream && stream->is_duplex && !lua_isnoneornil(L, 2))
    stream->is_given_up = stream->has_told_error = true;
  return stream_close(L);
}

static int collect_stream(lua_State *L) {
  StreamObject *object = lua_touserdata(L, 1);
  Stream *stream = object->stream;
  if (!stream) return 0;
  object->stream = NULL;
  stream_begin_closing(stream);
  stream_release(stream);
  return 0;
}

void stream_open(Loop *loop, Stream *stream, StreamObject *object, Origin origin) {
  stream->loop = loop;
  list_init(&stream->reads);
  list_init(&stream->calls);
  list_init(&stream->closes);
  atomic_init(&stream->references, 1);
  resource_open(loop, &stream->resource, &stream->transport->resource, origin);
  object->stream = stream;
}

static const luaL_Reg methods[] = {{"read", stream_read},    {"read_some", stream_read_some},
                                   {"lines", stream_lines},  {"write", stream_write},
                                   {"close", stream_close},  {"__close", close_variable},
                                   {"__gc", collect_stream}, {NULL, NULL}};

const ObjectType stream_type = {"tide.stream", NULL, methods};

void streams_open(lua_State *L) {
  object_define(L, &stream_type);
}
