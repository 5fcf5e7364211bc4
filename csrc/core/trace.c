#include "core/trace.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "core/args.h"
#include "core/clock.h"
#include "core/error.h"
#include "core/inspect.h"
#include "core/op.h"
#include "core/unhandled.h"
#include "core/where.h"

enum { LABEL_SIZE = 48 };

typedef enum EventType { QUEUED, JOINED, READY, BEGAN, ENDED, WORKED } EventType;

typedef struct Event {
  double time, other_time; /* the second is when work ended, or when an alarm was due */
  const void *job;
  const char *kind;
  lua_Integer number; /* the turn, the thread, or how many callbacks a job made */
  uint16_t site;
  uint8_t type, queue;
  char label[LABEL_SIZE];
} Event;

/* The phases, and after them the two queues that drain between callbacks. */
enum { QUEUE_TICKS = PHASE_IMMEDIATES + 1, QUEUE_MICROTASKS };

struct Trace {
  pthread_mutex_t lock; /* guards the ring, which threads write to as well */
  atomic_int references;
  Event *ring; /* the last `capacity` events */
  size_t capacity, count;
  double started;

  double slow;           /* ms; infinite for no warnings */
  Event running;         /* its kind is NULL between two jobs */
  const char *subject;   /* the operation that it calls back for, or the wait that it ends */
  bool is_resumed;       /* which of those two */
  lua_Integer callbacks; /* the loop's count as that job began */
  double drain_began;    /* when the ticks and microtasks now running did, or 0 */
  double drain_warns_at; /* how long they may go on before the next warning */
  Phase drain_phase;
};

/* Its address is the registry key of `find_site` with its upvalues. */
static const char finder_key;

Trace *trace_retain(Trace *trace) {
  if (trace) atomic_fetch_add(&trace->references, 1);
  return trace;
}

void trace_release(Trace *trace) {
  if (!trace || atomic_fetch_sub(&trace->references, 1) > 1) return;
  pthread_mutex_destroy(&trace->lock);
  free(trace->ring);
  free(trace);
}

static void record(Trace *trace, const Event *event) {
  pthread_mutex_lock(&trace->lock);
  if (trace->capacity > 0) trace->ring[trace->count++ % trace->capacity] = *event;
  pthread_mutex_unlock(&trace->lock);
}

/* The end of a path says most. */
COLD void trace_queued(Loop *loop, const Job *job, const char *kind, const char *label) {
  Event event = {clock_real(), .job = job, .kind = kind, .site = job->origin.site, .type = QUEUED};
  size_t length = label ? strlen(label) : 0,
         cut = length < LABEL_SIZE ? 0 : length - LABEL_SIZE + 1;
  while (cut > 0 && (label[cut + 3] & 0xC0) == 0x80) cut++; /* to the start of a character */
  if (label) memcpy(event.label, label + cut, length - cut);
  if (cut > 0) memcpy(event.label, "...", 3);
  record(loop->trace, &event);
}

COLD void trace_joined(Loop *loop, const Job *job) {
  record(loop->trace, &(Event){clock_real(), .job = job, .type = JOINED});
}

COLD void trace_ready(Loop *loop, const Job *job) {
  record(loop->trace, &(Event){clock_real(), .job = job, .type = READY});
}

void trace_work(Trace *trace, const Job *reply, double began, double ended) {
  record(trace,
         &(Event){began, ended, reply, .number = (lua_Integer)pthread_self(), .type = WORKED});
}

/* Ticks and microtasks are one run until another job, or another phase, comes between. */
static void note_drain(Trace *trace, const Loop *loop, const Event *next) {
  bool goes_on = trace->drain_began > 0 && trace->drain_phase == loop->phase &&
                 trace->running.number == next->number;
  if (next->queue < QUEUE_TICKS) {
    trace->drain_began = 0;
  } else if (!goes_on) {
    trace->drain_began = next->time;
    trace->drain_warns_at = trace->slow;
    trace->drain_phase = loop->phase;
  }
}

static bool is_step(const Job *job) {
  return job && strcmp(job->kind->name, "task") == 0;
}

static void begin(Loop *loop, Job *job, const char *kind, uint16_t site, double due) {
  Trace *trace = loop->trace;
  bool is_tick = strcmp(kind, "tick") == 0;
  uint8_t queue = is_tick ? QUEUE_TICKS : loop->in_microtasks ? QUEUE_MICROTASKS : loop->phase;
  Event event = {clock_real(), due, job, kind, loop->stats.turns, site, BEGAN, queue, ""};
  note_drain(trace, loop, &event);
  const Op *op = job ? op_of_job(job) : NULL;
  trace->is_resumed = is_step(job) && task_of(job)->wait;
  trace->subject = trace->is_resumed ? inspect_wait_name(task_of(job)) : op ? op->kind->name : kind;
  trace->running = event;
  trace->callbacks = loop->stats.callbacks;
  record(trace, &event);
}

static int find_site(lua_State *L) {
  lua_pushinteger(L, where_site_of(L, loop_of(L), lua_touserdata(L, 1)));
  return 1;
}

/* Protected, because the driver holds a job that is in no queue, and an error would lose it. */
static uint16_t site_of_thread(lua_State *L, lua_State *thread) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &finder_key);
  lua_pushlightuserdata(L, thread);
  uint16_t site = lua_pcall(L, 1, 1, 0) == LUA_OK ? (uint16_t)lua_tointeger(L, -1) : 0;
  lua_pop(L, 1);
  return site;
}

COLD void trace_begin(lua_State *L, Loop *loop, Job *job, const char *kind) {
  begin(loop, job, kind, site_of_thread(L, L), 0);
}

/* Pops the words for what held the loop. */
static void warn(lua_State *L, Loop *loop, const Event *event, double spent) {
  error_push(L, "ESLOW", "%s held the loop for %I ms", lua_tostring(L, -1), (lua_Integer)spent);
  lua_remove(L, -2);
  if (where_push_site(L, (Origin){.site = event->site})) lua_setfield(L, -2, "where");
  unhandled_warn(L, loop);
}

static void warn_of_job(lua_State *L, Loop *loop, const Event *event, double spent) {
  const Trace *trace = loop->trace;
  if (trace->is_resumed)
    lua_pushfstring(L, "the %s, after its %s,", event->kind, trace->subject);
  else
    lua_pushfstring(L, event->job ? "the %s callback" : "the %s", trace->subject);
  warn(L, loop, event, spent);
}

/* A run of ticks may never end, so it is named while it goes on, each time that it has doubled. */
COLD void trace_end(lua_State *L, Loop *loop) {
  Trace *trace = loop->trace;
  Event began = trace->running;
  if (!began.kind) return;
  trace->running.kind = NULL;
  double now = clock_real();
  record(trace, &(Event){now, .job = began.job, .number = loop->stats.callbacks - trace->callbacks,
                         .type = ENDED});
  bool is_outside_loop = !began.job && strcmp(began.kind, "script") == 0;
  if (is_outside_loop) return;
  if (now - began.time > trace->slow) {
    trace->drain_began = 0;
    warn_of_job(L, loop, &began, now - began.time);
  } else if (trace->drain_began > 0 && now - trace->drain_began > trace->drain_warns_at) {
    trace->drain_warns_at = 2 * (now - trace->drain_began);
    lua_pushliteral(L, "a run of ticks and microtasks has");
    warn(L, loop, &began, now - trace->drain_began);
  }
}

/* A task is placed at the wait that it comes back from, and a callback where it was scheduled.
 * Only the first allocates. A finalizer could free a callback's job, by cancelling its timer, but
 * not a woken task's: that takes the driver. */
static uint16_t site_of(lua_State *L, Job *job) {
  uint16_t site = is_step(job) ? site_of_thread(L, task_of(job)->thread) : 0;
  return site ? site : job->origin.site;
}

/* Whatever the timers phase itself hands out is an alarm. */
static double due_of(const Loop *loop, Job *job) {
  bool is_alarm =
      loop->phase == PHASE_TIMERS && !loop->in_microtasks && strcmp(job->kind->name, "tick") != 0;
  if (!is_alarm) return 0;
  const Alarm *alarm = CONTAINER_OF(job, Alarm, job);
  return alarm->is_real ? alarm->due : loop->clock.is_virtual ? 0 : alarm->due - loop->clock.offset;
}

COLD void trace_run(lua_State *L, Loop *loop, Job *job) {
  begin(loop, job, job->kind->name, site_of(L, job), due_of(loop, job));
  job->kind->run(L, loop, job);
  trace_end(L, loop);
}

/* start(events, slow_ms) */
static int start(lua_State *L) {
  Loop *loop = loop_of(L);
  size_t capacity = (size_t)args_integer(L, 1, 0, INT32_MAX);
  double slow = args_number(L, 2);
  if (loop->trace) error_raise(L, "EBUSY", "the loop is being recorded already");
  loop_push_function(L, find_site, 0);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &finder_key);
  Trace *trace = loop->trace = loop_allocate(L, sizeof *trace);
  atomic_init(&trace->references, 1);
  pthread_mutex_init(&trace->lock, NULL);
  trace->slow = slow;
  trace->ring = loop_reallocate(L, NULL, capacity * sizeof(Event) + 1);
  trace->capacity = capacity;
  loop->records_sites = true;
  trace->started = clock_real();
  begin(loop, NULL, "script", 0, 0);
  return 0;
}

static void push_event(lua_State *L, const Event *event, double started) {
  static const char *const types[] = {"queued", "joined", "ready", "began", "ended", "worked"};
  static const char *const queues[] = {"main",       "timers", "I/O",
                                       "immediates", "ticks",  "microtasks"};
  lua_pushstring(L, types[event->type]);
  lua_pushnumber(L, event->time - started);
  lua_pushlightuserdata(L, (void *)event->job);
  lua_pushstring(L, event->kind);
  if (!where_push_site(L, (Origin){.site = event->site})) lua_pushnil(L);
  lua_pushstring(L, event->type == BEGAN ? queues[event->queue]
                    : event->label[0]    ? event->label
                                         : NULL);
  lua_pushinteger(L, event->number);
  if (event->other_time > 0)
    lua_pushnumber(L, event->other_time - started);
  else
    lua_pushnil(L);
}

/* finish(visit) ends the recording, and calls visit(type, time, job, kind, where, label or phase,
 * turn or thread, end or due time) for each event. Gives how many older ones were dropped. */
static int finish(lua_State *L) {
  Loop *loop = loop_of(L);
  args_callable(L, 1);
  Trace *trace = loop->trace;
  if (!trace) error_raise(L, "EINVAL", "the loop is not being recorded");
  trace_end(L, loop);
  pthread_mutex_lock(&trace->lock);
  size_t capacity = trace->capacity, count = trace->count;
  trace->capacity = trace->count = 0;
  pthread_mutex_unlock(&trace->lock);
  size_t dropped = count > capacity ? count - capacity : 0;
  for (size_t i = dropped; i < count; i++) {
    lua_pushvalue(L, 1);
    push_event(L, &trace->ring[i % capacity], trace->started);
    lua_call(L, 8, 0);
  }
  lua_pushinteger(L, (lua_Integer)dropped);
  return 1;
}

void trace_open(lua_State *L) {
  static const luaL_Reg functions[] = {{"start", start}, {"finish", finish}, {NULL, NULL}};
  lua_newtable(L);
  loop_set_functions(L, functions);
  lua_setfield(L, -2, "trace");
}
