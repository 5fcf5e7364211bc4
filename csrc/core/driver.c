#include "core/driver.h"

#include <math.h>

#include "core/args.h"
#include "core/callback.h"
#include "core/clock.h"
#include "core/deadlock.h"
#include "core/error.h"
#include "core/failure.h"
#include "core/interrupt.h"
#include "core/op.h"
#include "core/poller.h"
#include "core/traceback.h"
#include "core/unhandled.h"
#include "core/wait.h"
#include "core/where.h"

/* How often in a row the driver itself may fail, for lack of memory, before it stops cleaning up.
 */
enum { ATTEMPT_LIMIT = 100 };

/* Adds the time since the last mark to `*total`, and returns it. */
static double account(Stats *stats, double *total) {
  double now = clock_real(), spent = now - stats->mark;
  stats->mark = now;
  *total += spent;
  return spent;
}

static void account_for_callback(Stats *stats) {
  double spent = account(stats, &stats->busy);
  if (spent > stats->longest) stats->longest = spent;
}

static Job *take_first(Link *queue) {
  Job *job = job_of(queue->next);
  list_remove(&job->link);
  return job;
}

/* All ticks, then all microtasks, again until both are empty; then what was left unhandled. */
static Job *next_tick_or_microtask(lua_State *L, Loop *loop) {
  for (;;) {
    if (loop->in_microtasks && !list_is_empty(&loop->microtasks))
      return take_first(&loop->microtasks);
    loop->in_microtasks = false;
    if (!list_is_empty(&loop->ticks)) return take_first(&loop->ticks);
    if (!list_is_empty(&loop->microtasks))
      loop->in_microtasks = true;
    else if (!list_is_empty(&loop->rejections))
      unhandled_report_noted(L, loop);
    else
      return NULL;
  }
}

static bool is_alive(Loop *loop) {
  if (loop->failing && failure_has_unwound(loop)) return false;
  return loop->holds > 0 || !list_is_empty(&loop->posted);
}

static bool has_immediate_with_ref(Loop *loop) {
  for (Link *link = loop->immediates.next; link != &loop->immediates; link = link->next)
    if (callback_of(job_of(link))->holds_loop) return true;
  return false;
}

/* How long the poll may wait. A failing loop hurries through the turn that it owes. */
static double time_to_spare(Loop *loop) {
  if (!list_is_empty(&loop->posted) || has_immediate_with_ref(loop)) return 0;
  if (loop->failing && loop->stats.turns <= loop->failed_at_turn + 1) return 0;
  const Alarm *alarm = alarms_first(&loop->alarms);
  return alarm ? alarm->due - loop->stats.mark : HUGE_VAL;
}

static void begin_timers(Loop *loop) {
  loop->phase = PHASE_TIMERS;
  loop->phase_time = loop->stats.mark;
  loop->stats.turns++;
}

/* Each of these two phases takes what is queued as it begins. The rest waits for the next turn. */
static void begin_io(lua_State *L, Loop *loop) {
  ops_sweep(L, loop);
  double limit = time_to_spare(loop);
  poll_for_events(loop, limit);
  if (limit > 0) account(&loop->stats, &loop->stats.idle);
  loop->phase = PHASE_IO;
  list_move_all(&loop->due, &loop->posted);
}

static void begin_immediates(Loop *loop) {
  loop->phase = PHASE_IMMEDIATES;
  list_move_all(&loop->due, &loop->immediates);
}

static Job *next_of_phase(Loop *loop) {
  if (loop->phase != PHASE_TIMERS) return list_is_empty(&loop->due) ? NULL : take_first(&loop->due);
  Alarm *alarm = alarms_first(&loop->alarms);
  if (!alarm || alarm->due > loop->phase_time) return NULL;
  alarms_clear(&loop->alarms, alarm);
  return &alarm->job;
}

/* Returns false if nothing keeps the loop alive. As in Node, that is asked before the first timers
 * and after all later ones. */
static bool next_phase(lua_State *L, Loop *loop) {
  if ((loop->phase == PHASE_START || loop->phase == PHASE_TIMERS) && !is_alive(loop)) {
    loop->phase = PHASE_START;
    return false;
  }
  if (loop->phase == PHASE_TIMERS)
    begin_io(L, loop);
  else if (loop->phase == PHASE_IO)
    begin_immediates(loop);
  else
    begin_timers(loop);
  return true;
}

/* NULL once all is done. */
static Job *next_job(lua_State *L, Loop *loop) {
  for (bool has_run = true;; has_run = false) {
    interrupt_check(L, loop);
    Job *job = next_tick_or_microtask(L, loop);
    if (job) return job;
    if (has_run) account_for_callback(&loop->stats);
    job = next_of_phase(loop);
    if (job) return job;
    if (!next_phase(L, loop) && !deadlock_break(L, loop)) return NULL;
  }
}

static void main_ended(lua_State *L, Loop *loop, const Outcome *outcome) {
  if (outcome->ok)
    loop->main_results = slots_keep(L, loop, lua_gettop(L) - outcome->count + 1, outcome->count);
  else if (!loop->failing || !error_has_code(L, -2, "ECANCELED"))
    failure_begin(L, loop);
}

static void start_main(lua_State *L, Loop *loop, int count) {
  static const TaskRole role = {.name = "main", .ended = main_ended};
  Task *task = task_new(L, loop, &role, origin_inherited(loop), 0, count);
  task_adopt(loop, task);
  loop->main = task;
  task->handle = &loop->main;
  task_start(L, loop, task, count);
}

static int drive(lua_State *L) {
  Loop *loop = loop_of(L);
  luaL_checkstack(L, 2 * LUA_MINSTACK, NULL);
  if (lua_gettop(L) > 0) start_main(L, loop, lua_gettop(L) - 1);
  for (Job *job; (job = next_job(L, loop)); lua_settop(L, 0)) {
    /* The code after a top-level wait takes this place in the order. */
    if (job == &loop->top.alarm.job && loop->top.is_woken) {
      loop->direct = &loop->top;
      return 0;
    }
    job->kind->run(L, loop, job);
  }
  if (loop->failing) failure_clear(L, loop);
  return 0;
}

/* An error of the driver's own fails the loop like any other. Returns false if it cannot even clean
 * up, with the error on top of the stack. */
static bool drive_protected(lua_State *L, Loop *loop, int count) {
  for (int attempt = 1;; attempt++) {
    lua_rawgeti(L, NEAR_SLOTS, SLOT_DRIVER);
    lua_insert(L, -count - 1);
    if (lua_pcall(L, count, 0, 0) == LUA_OK) return true;
    failure_begin_bare(L, loop);
    if (attempt == ATTEMPT_LIMIT) return false;
    lua_pop(L, 1);
    count = 0;
  }
}

void driver_run(lua_State *L, Loop *loop, int count) {
  lua_State *thread = loop->thread;
  interrupt_watch(loop);
  atomic_store_explicit(&loop->driving, true, memory_order_relaxed);
  loop->current = loop->direct = NULL;
  loop->thread = NULL;
  loop->stats.mark = clock_real();
  bool ok = drive_protected(L, loop, count);
  account_for_callback(&loop->stats);
  loop->current = &loop->top;
  loop->thread = thread;
  atomic_store_explicit(&loop->driving, false, memory_order_relaxed);
  if (ok) return;
  if (loop->top.wait) wait_drop(L, loop, &loop->top);
  error_raise_top(L);
}

static int tide_run(lua_State *L) {
  Loop *loop = loop_of(L);
  if (lua_gettop(L) == 1 && lua_isnil(L, 1)) lua_settop(L, 0);
  if (lua_gettop(L) > 0) args_callable(L, 1);
  if (loop->current != &loop->top || loop->top.inner != &loop->top.node)
    error_raise(L, "EBUSY", "tide.run cannot be called from inside the loop, a scope or a shield");
  wait_caller(L, loop);
  if (loop->failing) lua_settop(L, 0);
  slots_release(L, loop, &loop->main_results);
  driver_run(L, loop, lua_gettop(L));
  interrupt_unwatch(loop);
  if (!loop->failing) return slots_take(L, loop, &loop->main_results);
  slots_release(L, loop, &loop->main_results);
  failure_take(L, loop);
  traceback_raise(L, loop);
}

void driver_open(lua_State *L) {
  static const luaL_Reg functions[] = {{"run", tide_run}, {NULL, NULL}};
  loop_push_function(L, drive, 0);
  lua_rawseti(L, NEAR_SLOTS, SLOT_DRIVER);
  loop_set_functions(L, functions);
}
