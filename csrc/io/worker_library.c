/* The standard functions that act differently in a worker. */
#include <lualib.h>
#include <signal.h>

#include "core/error.h"
#include "core/failure.h"
#include "core/traceback.h"
#include "io/worker.h"

#define ORIGINAL OWN_UPVALUE(1)

/* As in Node, it ends the job and not the process. The loop fails, so a pcall cannot undo it. */
static int exit_job(lua_State *L) {
  Loop *loop = loop_of(L);
  lua_Integer status = lua_isboolean(L, 1) ? !lua_toboolean(L, 1) : luaL_optinteger(L, 1, 0);
  error_push(L, "EEXIT", "the job called os.exit(%I)", status);
  lua_pushinteger(L, status);
  lua_setfield(L, -2, "status");
  if (!loop->failing) {
    lua_pushvalue(L, -1);
    traceback_push_here(L, loop, -1);
    failure_begin(L, loop);
  }
  error_raise_top(L);
}

/* Calls the original with all the arguments, while the watchdog knows that `coroutine` runs. */
static int call_watched(lua_State *L, lua_State *coroutine) {
  Loop *loop = loop_of_finalizer(L);
  lua_State *outer = loop->guest;
  lua_pushvalue(L, ORIGINAL);
  lua_insert(L, 1);
  loop->guest = coroutine;
  int status = lua_pcall(L, lua_gettop(L) - 1, LUA_MULTRET, 0);
  loop->guest = outer;
  /* A caller that only ever starts coroutines would never be caught running by itself. */
  if (outer && loop->failing && lua_gethook(coroutine))
    lua_sethook(L, lua_gethook(coroutine), lua_gethookmask(coroutine), lua_gethookcount(coroutine));
  return status;
}

static int resume(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTHREAD);
  lua_State *coroutine = lua_tothread(L, 1);
  return call_watched(L, coroutine) == LUA_OK ? lua_gettop(L) : lua_error(L);
}

/* The original puts its caller's line before a message, and here that caller has none. */
static int call_wrapped(lua_State *L) {
  int status = call_watched(L, lua_tothread(L, OWN_UPVALUE(2)));
  if (status == LUA_OK) return lua_gettop(L);
  if (status != LUA_ERRMEM && lua_type(L, -1) == LUA_TSTRING) {
    luaL_where(L, 1);
    lua_insert(L, -2);
    lua_concat(L, 2);
  }
  return lua_error(L);
}

/* The function that the original makes has its coroutine as its one upvalue. */
static int wrap(lua_State *L) {
  luaL_checktype(L, 1, LUA_TFUNCTION);
  lua_pushvalue(L, ORIGINAL);
  lua_pushvalue(L, 1);
  lua_call(L, 1, 1);
  lua_getupvalue(L, -1, 1);
  loop_push_function(L, call_wrapped, 2);
  return 1;
}

/* A command inherits the thread's mask, and with a worker's it would be deaf to Ctrl-C and TERM. */
static int start_command(lua_State *L) {
  sigset_t none, before;
  sigemptyset(&none);
  lua_pushvalue(L, ORIGINAL);
  lua_insert(L, 1);
  pthread_sigmask(SIG_SETMASK, &none, &before);
  int status = lua_pcall(L, lua_gettop(L) - 1, LUA_MULTRET, 0);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  return status == LUA_OK ? lua_gettop(L) : lua_error(L);
}

static void replace(lua_State *L, const char *library, const char *name, lua_CFunction function) {
  lua_getglobal(L, library);
  lua_getfield(L, -1, name);
  loop_push_function(L, function, 1);
  lua_setfield(L, -2, name);
  lua_pop(L, 1);
}

void worker_library_open(lua_State *L) {
  replace(L, LUA_OSLIBNAME, "exit", exit_job);
  replace(L, LUA_OSLIBNAME, "execute", start_command);
  replace(L, LUA_IOLIBNAME, "popen", start_command);
  replace(L, LUA_COLIBNAME, "resume", resume);
  replace(L, LUA_COLIBNAME, "wrap", wrap);
}
