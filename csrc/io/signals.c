/* What is heard belongs to the loop rather than to a resource: the emitter keeps its listeners when
 * the loop fails, so they have to go on working. */
#include "io/signals.h"

#include <signal.h>
#include <string.h>

#include "core/args.h"
#include "core/error.h"
#include "core/interrupt.h"
#include "core/object.h"
#include "core/resource.h"
#include "core/where.h"

typedef struct Ear {
  uv_signal_t handle;
  Job job;    /* its value is the function to call */
  Loop *loop; /* NULL until the handle has been set up */
  size_t arrivals;
} Ear;

void signal_push_name(lua_State *L, int number) {
  const char *name = sigabbrev_np(number);
  if (name)
    lua_pushstring(L, name);
  else
    lua_pushfstring(L, "RTMIN%s%d", number < SIGRTMIN ? "" : "+", number - SIGRTMIN);
}

/* signal_number(name) gives nothing for an unknown name. */
static int signal_number(lua_State *L) {
  lua_settop(L, 1);
  for (int number = 1; number < NSIG; number++) {
    if (!sigabbrev_np(number) && number < SIGRTMIN) continue; /* the C library's own */
    signal_push_name(L, number);
    if (lua_rawequal(L, 1, 2)) {
      lua_pushinteger(L, number);
      return 1;
    }
    lua_pop(L, 1);
  }
  return 0;
}

/* ---- Hearing ---- */

static void on_signal(uv_signal_t *handle, int number) {
  (void)number;
  Ear *ear = (Ear *)handle;
  if (ear->arrivals++ == 0) loop_post(ear->loop, &ear->job);
}

static void run_arrival(lua_State *L, Loop *loop, Job *job) {
  Ear *ear = CONTAINER_OF(job, Ear, job);
  if (--ear->arrivals > 0) loop_post_again(loop, job);
  slots_push_first(L, job->values);
  task_call(L, loop, (Origin){.owner = loop->owner}, 0);
}

static void stop_hearing(Ear *ear) {
  if (ear->job.values) interrupt_stop_listening(&ear->handle);
  if (ear->arrivals > 0) list_remove(&ear->job.link);
  ear->arrivals = 0;
}

static int open_ears(Loop *loop, void *service) {
  (void)loop, (void)service;
  return 0;
}

static void close_ears(void *service) {
  for (int number = 1; number < NSIG; number++) stop_hearing((Ear *)service + number);
}

static int start_hearing(Loop *loop, Ear *ear, int number) {
  static const JobKind arrival = {"signal", run_arrival, NULL};
  int status = ear->loop ? 0 : uv_signal_init(&loop->uv, &ear->handle);
  if (status < 0) return status;
  ear->loop = loop;
  ear->job.kind = &arrival;
  return interrupt_start_listening(&ear->handle, on_signal, number);
}

/* hear(number, fn) calls `fn` for each such signal, and hear(number) ends that. Each does nothing
 * if that is so already. */
static int hear(lua_State *L) {
  static const ServiceKind ears = {NSIG * sizeof(Ear), open_ears, close_ears};
  Loop *loop = loop_of(L);
  int number = (int)args_integer(L, 1, 1, NSIG - 1);
  Ear *ear = (Ear *)service_of(L, &ears) + number;
  if (lua_isnoneornil(L, 2)) {
    stop_hearing(ear);
    slots_release(L, loop, &ear->job.values);
    return 0;
  }
  slots_reserve(L, loop, 1);
  if (ear->job.values) return 0;
  int status = start_hearing(loop, ear, number);
  if (status < 0) {
    error_push_system(L, status, "sigaction", NULL, NULL);
    error_raise_top(L);
  }
  ear->job.values = slots_keep(L, loop, 2, 1);
  return 0;
}

/* ---- Keeping the loop alive for a wait ---- */

typedef struct Hold {
  Object object;
  Resource resource;
} Hold;

static int release_hold(lua_State *L) {
  resource_forget(loop_of_finalizer(L), &((Hold *)lua_touserdata(L, 1))->resource);
  return 0;
}

static void close_hold(lua_State *L, Resource *resource) {
  (void)L, (void)resource;
}

static const luaL_Reg hold_methods[] = {
    {"__close", release_hold}, {"__gc", release_hold}, {NULL, NULL}};
static const ObjectType hold_type = {"tide.hold", NULL, hold_methods};

static int hold_for_signal(lua_State *L) {
  static const ResourceKind kind = {"signal", close_hold};
  Loop *loop = loop_of(L);
  Origin origin = origin_here(L, loop);
  Hold *hold = object_new(L, &hold_type, sizeof *hold, 0);
  resource_open(loop, &hold->resource, &kind, origin);
  resource_hold(loop, &hold->resource, true);
  return 1;
}

void signals_open(lua_State *L) {
  static const luaL_Reg functions[] = {{"signal_number", signal_number},
                                       {"hear", hear},
                                       {"hold_for_signal", hold_for_signal},
                                       {NULL, NULL}};
  object_define(L, &hold_type);
  loop_set_functions(L, functions);
}
