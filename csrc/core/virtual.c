#include "core/virtual.h"

#include "core/args.h"
#include "core/clock.h"
#include "core/error.h"
#include "core/op.h"
#include "core/resource.h"
#include "core/wait.h"

static const double DEFAULT_SETTLE_MS = 20;
/* `now` never comes back from a jump, and a float far past this is too coarse to time anything. */
static const double LONGEST_JUMP_MS = 100 * 366 * 24 * 3600e3;

static bool has_somewhere_to_go(const Clock *clock) {
  return clock->advances.runs > 0 ||
         (clock->is_automatic && alarms_next_due(&clock->alarms) - clock->now <= LONGEST_JUMP_MS);
}

/* Work on a thread is sure to end. Of a socket or a child, one can only tell that it is quiet. */
double virtual_patience(Loop *loop) {
  const Clock *clock = &loop->clock;
  if (!clock->is_virtual || loop->on_threads > 0 || !has_somewhere_to_go(clock)) return HUGE_VAL;
  return uv_loop_alive(&loop->uv) ? fmax(clock->settle - clock->quiet, 0) : 0;
}

static void clear_advance(Loop *loop, Task *task) {
  alarms_clear(&loop->clock.advances, &task->alarm);
  loop_hold(loop, task->alarm.job.origin, -1);
}

static void end_first_advance(Loop *loop) {
  Task *task = task_of(&alarms_first(&loop->clock.advances)->job);
  clear_advance(loop, task);
  wait_wake(loop, task);
}

/* An `advance` ends only after the timers that are due at its very end, and what they led to. */
static void jump(Loop *loop) {
  Clock *clock = &loop->clock;
  clock->quiet = 0;
  double timer = alarms_next_due(&clock->alarms), end = alarms_next_due(&clock->advances);
  clock->now = fmax(clock->now, fmin(timer, end));
  if (end < timer) end_first_advance(loop);
}

/* Quiet time adds up over polls, since real alarms may cut each one shorter than `settle`. */
void virtual_note_poll(Loop *loop, double patience, double waited, bool was_quiet) {
  if (!was_quiet || patience == HUGE_VAL)
    loop->clock.quiet = 0;
  else if (waited >= patience)
    jump(loop);
  else
    loop->clock.quiet += waited;
}

bool virtual_is_stuck(Loop *loop) {
  const Clock *clock = &loop->clock;
  if (!clock->is_virtual || clock->is_automatic || clock->advances.runs > 0) return false;
  return alarms_next_due(&clock->alarms) > clock->now && clock->real_alarms.runs == 0 &&
         list_is_empty(&loop->immediates) && !ops_are_under_way(loop) && !resources_hold_loop(loop);
}

static double finite_option(lua_State *L, int options, const char *name, double absent) {
  double value = option_number(L, options, name, absent);
  if (value < 0 || isinf(value))
    args_raise(L, 1, "option '%s': finite number of at least 0 expected, got %f", name, value);
  return value;
}

/* It starts on a whole millisecond, so that sums of whole delays are exact. */
static int clock_virtual(lua_State *L) {
  static const char *const names[] = {"auto", "start", "settle", NULL};
  Clock *clock = &loop_of(L)->clock;
  int options = args_options(L, 1, names);
  if (!options && !lua_isnoneornil(L, 1)) args_raise_type(L, 1, "table");
  bool is_automatic = option_boolean(L, options, "auto", true);
  double settle = finite_option(L, options, "settle", DEFAULT_SETTLE_MS);
  double wall = clock->is_virtual ? clock->now + clock->epoch : ceil(clock_real_wall());
  double start = finite_option(L, options, "start", wall);
  if (!clock->is_virtual) clock->now = ceil(clock_now(clock));
  clock->epoch = start - clock->now;
  clock->settle = settle;
  clock->quiet = 0;
  clock->is_automatic = is_automatic;
  clock->is_virtual = true;
  return 0;
}

/* `now` goes on from where it is, so each timer keeps the time that it had left. */
static int clock_go_real(lua_State *L) {
  Loop *loop = loop_of(L);
  Clock *clock = &loop->clock;
  if (!clock->is_virtual) return 0;
  clock->offset = nextafter(clock->now, HUGE_VAL) - clock_real();
  clock->is_virtual = false;
  while (clock->advances.runs > 0) end_first_advance(loop);
  return 0;
}

static bool abort_advance(lua_State *L, Loop *loop, Task *task) {
  (void)L;
  clear_advance(loop, task);
  return true;
}

static int clock_advance(lua_State *L) {
  static const WaitKind advancing = {.name = "advance", .abort = abort_advance};
  Loop *loop = loop_of(L);
  Clock *clock = &loop->clock;
  double span = args_number(L, 1);
  if (span < 0 || span > LONGEST_JUMP_MS)
    args_raise(L, 1, "time between 0 and 100 years expected, got %f", span);
  Task *task = wait_caller(L, loop);
  if (task_is_cancelled(task)) return wait_refuse(L, loop, task);
  if (!clock->is_virtual)
    error_raise(L, "EINVAL", "only a virtual clock can be advanced; call clock.virtual first");
  alarms_reserve(L, &clock->advances);
  alarms_set(&clock->advances, &task->alarm, clock_due(clock, span), span);
  loop_hold(loop, task->alarm.job.origin, 1);
  return wait_suspend(L, loop, task, &advancing);
}

/* The options that would set up the clock as it is, or nil while it is real. */
static int clock_settings(lua_State *L) {
  const Clock *clock = &loop_of(L)->clock;
  if (!clock->is_virtual) return 0;
  lua_createtable(L, 0, 2);
  lua_pushboolean(L, clock->is_automatic);
  lua_setfield(L, -2, "auto");
  lua_pushnumber(L, clock->settle);
  lua_setfield(L, -2, "settle");
  return 1;
}

void virtual_open(lua_State *L) {
  static const luaL_Reg functions[] = {{"virtual", clock_virtual},
                                       {"real", clock_go_real},
                                       {"advance", clock_advance},
                                       {"settings", clock_settings},
                                       {NULL, NULL}};
  lua_newtable(L);
  loop_set_functions(L, functions);
  lua_setfield(L, -2, "clock");
}
