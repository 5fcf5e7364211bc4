#include "core/clock.h"

#include <time.h>

#include "core/args.h"
#include "core/wait.h"

static double read_clock(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return (double)time.tv_sec * 1e3 + (double)time.tv_nsec * 1e-6;
}

double clock_real(void) {
  return read_clock(CLOCK_MONOTONIC);
}

double clock_check_delay(lua_State *L, int index) {
  double delay = args_number(L, index);
  return delay < 1 ? 1 : delay;
}

static int tide_now(lua_State *L) {
  lua_pushnumber(L, clock_real());
  return 1;
}

static int tide_time(lua_State *L) {
  lua_pushnumber(L, read_clock(CLOCK_REALTIME));
  return 1;
}

static void end_sleep(lua_State *L, Loop *loop, Job *job) {
  (void)L;
  loop->holds--;
  wait_wake(loop, task_of(job));
}

static bool abort_sleep(lua_State *L, Loop *loop, Task *task) {
  (void)L;
  loop->holds--;
  alarms_clear(&loop->alarms, &task->alarm);
  return true;
}

static int tide_sleep(lua_State *L) {
  static const JobKind alarm = {.name = "sleep", .run = end_sleep};
  static const WaitKind sleeping = {.name = "sleep", .abort = abort_sleep};
  Loop *loop = loop_of(L);
  double delay = clock_check_delay(L, 1);
  Task *task = wait_caller(L, loop);
  if (task_is_cancelled(task)) return wait_refuse(L, loop, task);
  alarms_reserve(L, &loop->alarms);
  task->alarm.job.kind = &alarm;
  alarms_set(&loop->alarms, &task->alarm, clock_real() + delay, delay);
  loop->holds++;
  return wait_suspend(L, loop, task, &sleeping);
}

void clock_open(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"now", tide_now}, {"time", tide_time}, {"sleep", tide_sleep}, {NULL, NULL}};
  loop_set_functions(L, functions);
}
