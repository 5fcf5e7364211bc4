/* A timer's userdata is only a handle on its record. Most scripts drop it, and then it is collected
 * young, however long the timer has to run. */
#include "core/schedule.h"

#include <limits.h>

#include "core/args.h"
#include "core/callback.h"
#include "core/clock.h"
#include "core/driver.h"
#include "core/failure.h"
#include "core/object.h"
#include "core/where.h"

typedef struct Immediate {
  Object object;
  CallbackRef record;
} Immediate;

/* Its user values are the function and its arguments, for a `refresh` after it has fired. */
typedef struct Timer {
  Object object;
  CallbackRef record;
  uint16_t value_count;
  bool has_ref : 1, repeats : 1, is_cancelled : 1;
  double delay;
} Timer;

static const ObjectType timer_type, immediate_type;

/* A record that will call the function at `first` with all that follows, up to `last`. NULL if the
 * loop is failing and would only drop it. */
static Callback *schedule(lua_State *L, Loop *loop, const JobKind *kind, int first, int last) {
  Origin origin = origin_of_work(L, loop);
  if (failure_drops(loop, origin)) return NULL;
  Callback *callback = callback_new(L, loop, kind, origin, first, last - first + 1);
  callback->is_scheduled = true;
  return callback;
}

static Callback *schedule_in(lua_State *L, Loop *loop, Link *queue, const JobKind *kind, int last) {
  args_callable(L, 1);
  Callback *callback = schedule(L, loop, kind, 1, last);
  if (!callback) return NULL;
  callback_hold(loop, callback, true);
  callback_queue(queue, callback);
  return callback;
}

HOT static int tide_next_tick(lua_State *L) {
  static const JobKind tick = {.name = "tick", .run = driver_run_call};
  Loop *loop = loop_of(L);
  schedule_in(L, loop, &loop->ticks, &tick, lua_gettop(L));
  return 0;
}

HOT static int tide_queue_microtask(lua_State *L) {
  static const JobKind microtask = {.name = "microtask", .run = driver_run_call};
  Loop *loop = loop_of(L);
  schedule_in(L, loop, &loop->microtasks, &microtask, lua_gettop(L));
  return 0;
}

HOT static int tide_set_immediate(lua_State *L) {
  static const JobKind immediate = {.name = "immediate", .run = driver_run_call};
  Loop *loop = loop_of(L);
  int last = lua_gettop(L);
  if (last == 0) args_raise_type(L, 1, "function");
  Immediate *handle = object_new(L, &immediate_type, sizeof *handle, 0);
  handle->record = callback_ref(schedule_in(L, loop, &loop->immediates, &immediate, last));
  return 1;
}

/* The interval goes behind any timer of the same delay that its callback set. */
static void run_interval(lua_State *L, Loop *loop, Job *job) {
  Callback *callback = callback_of(job);
  CallbackRef ref = callback_ref(callback);
  Alarms *alarms = &loop->clock.alarms;
  alarms->watched_delay = callback->delay;
  alarms->watched_due = clock_due(&loop->clock, callback->delay);
  /* Were its calls shielded too, overlapping ones could keep a failing loop from ever ending. */
  Origin origin = job->origin;
  origin.shielded = false;
  task_call(L, loop, origin, slots_push(L, loop, job->values) - 1);
  if (!callback_deref(ref) || callback->alarm.is_set) return;
  alarms_reserve(L, alarms);
  alarms_set(alarms, &callback->alarm, alarms->watched_due, callback->delay);
}

static const JobKind timeout_job = {.name = "timeout", .run = driver_run_call};
static const JobKind interval_job = {.name = "interval", .run = run_interval};

static void arm(lua_State *L, Loop *loop, Timer *timer, Callback *callback) {
  timer->record = callback_ref(callback);
  if (!callback) return;
  alarms_reserve(L, &loop->clock.alarms);
  alarms_clear(&loop->clock.alarms, &callback->alarm);
  callback->delay = timer->delay;
  callback_hold(loop, callback, timer->has_ref);
  alarms_set(&loop->clock.alarms, &callback->alarm, clock_due(&loop->clock, timer->delay),
             timer->delay);
}

static int set_timer(lua_State *L, const JobKind *kind) {
  Loop *loop = loop_of(L);
  double delay = clock_check_delay(L, 1);
  args_callable(L, 2);
  int last = lua_gettop(L);
  if (last > SHRT_MAX) args_raise(L, last, "too many arguments");
  Timer *timer = object_new(L, &timer_type, sizeof *timer, last - 1);
  timer->delay = delay;
  timer->value_count = (uint16_t)(last - 1);
  timer->has_ref = true;
  timer->repeats = kind == &interval_job;
  for (int i = 2; i <= last; i++) {
    lua_pushvalue(L, i);
    lua_setiuservalue(L, -2, i - 1);
  }
  arm(L, loop, timer, schedule(L, loop, kind, 2, last));
  return 1;
}

HOT static int tide_set_timeout(lua_State *L) {
  return set_timer(L, &timeout_job);
}

static int tide_set_interval(lua_State *L) {
  return set_timer(L, &interval_job);
}

static int return_self(lua_State *L) {
  lua_settop(L, 1);
  return 1;
}

/* A closed loop has freed its records, and `<close>` must bear that. */
static Callback *record_of(const Loop *loop, CallbackRef record) {
  return loop->closed ? NULL : callback_deref(record);
}

static int cancel(lua_State *L, CallbackRef record) {
  Loop *loop = loop_of_finalizer(L);
  Callback *callback = record_of(loop, record);
  if (callback) callback_free(L, loop, callback);
  return return_self(L);
}

static int set_ref(lua_State *L, CallbackRef record, bool has_ref) {
  Loop *loop = loop_of_finalizer(L);
  Callback *callback = record_of(loop, record);
  if (callback) callback_hold(loop, callback, has_ref);
  return return_self(L);
}

HOT static int timer_cancel(lua_State *L) {
  Timer *timer = object_check(L, 1, &timer_type);
  timer->is_cancelled = true;
  return cancel(L, timer->record);
}

static Callback *schedule_again(lua_State *L, Loop *loop, const Timer *timer) {
  lua_settop(L, 1);
  luaL_checkstack(L, timer->value_count + LUA_MINSTACK, "too many arguments");
  for (int i = 1; i <= timer->value_count; i++) lua_getiuservalue(L, 1, i);
  return schedule(L, loop, &timeout_job, 2, lua_gettop(L));
}

static int timer_refresh(lua_State *L) {
  Timer *timer = object_check(L, 1, &timer_type);
  Loop *loop = loop_of(L);
  Callback *callback = record_of(loop, timer->record);
  if (callback)
    arm(L, loop, timer, callback);
  else if (!timer->is_cancelled && !timer->repeats)
    arm(L, loop, timer, schedule_again(L, loop, timer));
  return return_self(L);
}

static int set_timer_ref(lua_State *L, bool has_ref) {
  Timer *timer = object_check(L, 1, &timer_type);
  timer->has_ref = has_ref;
  return set_ref(L, timer->record, has_ref);
}

static int timer_ref(lua_State *L) {
  return set_timer_ref(L, true);
}

static int timer_unref(lua_State *L) {
  return set_timer_ref(L, false);
}

static int timer_has_ref(lua_State *L) {
  const Timer *timer = object_check(L, 1, &timer_type);
  lua_pushboolean(L, timer->has_ref);
  return 1;
}

static CallbackRef check_immediate(lua_State *L) {
  const Immediate *immediate = object_check(L, 1, &immediate_type);
  return immediate->record;
}

static int immediate_cancel(lua_State *L) {
  return cancel(L, check_immediate(L));
}

static int immediate_ref(lua_State *L) {
  return set_ref(L, check_immediate(L), true);
}

static int immediate_unref(lua_State *L) {
  return set_ref(L, check_immediate(L), false);
}

static int immediate_has_ref(lua_State *L) {
  const Callback *callback = record_of(loop_of_finalizer(L), check_immediate(L));
  lua_pushboolean(L, callback && callback->holds_loop);
  return 1;
}

static const luaL_Reg timer_methods[] = {{"cancel", timer_cancel},
                                         {"refresh", timer_refresh},
                                         {"ref", timer_ref},
                                         {"unref", timer_unref},
                                         {"has_ref", timer_has_ref},
                                         {"__close", timer_cancel},
                                         {NULL, NULL}};
static const ObjectType timer_type = {.name = "tide.timer", .methods = timer_methods};

static const luaL_Reg immediate_methods[] = {
    {"cancel", immediate_cancel},   {"ref", immediate_ref},        {"unref", immediate_unref},
    {"has_ref", immediate_has_ref}, {"__close", immediate_cancel}, {NULL, NULL}};
static const ObjectType immediate_type = {.name = "tide.immediate", .methods = immediate_methods};

void schedule_open(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"next_tick", tide_next_tick},         {"queue_microtask", tide_queue_microtask},
      {"set_immediate", tide_set_immediate}, {"set_timeout", tide_set_timeout},
      {"set_interval", tide_set_interval},   {NULL, NULL}};
  object_define(L, &timer_type);
  object_define(L, &immediate_type);
  loop_set_functions(L, functions);
}
