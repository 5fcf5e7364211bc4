/* `host script args` stands in for `lua5.4 script args` where the interpreter has to be built with
 * a sanitizer. $TIDE_COLLECTOR can make the collector run far more often than it normally would. */
#include <dlfcn.h>
#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef TIDE_THREAD_SANITIZER
/* A fortified liblua raises through this function, which ThreadSanitizer does not follow. */
void __longjmp_chk(jmp_buf place, int value) {
  longjmp(place, value);
}

/* libuv closes descriptors with a bare system call. ThreadSanitizer would miss that, and take the
 * next use of the same number for a race. */
long syscall(long number, ...) {
  long a[6];
  va_list arguments;
  va_start(arguments, number);
  for (int i = 0; i < 6; i++) a[i] = va_arg(arguments, long);
  va_end(arguments);
  if (number == SYS_close) return close((int)a[0]);
  long (*next)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
  return next(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}
#endif

static lua_State *interruptible;

static void raise_interrupted(lua_State *L, lua_Debug *event) {
  (void)event;
  lua_sethook(L, NULL, 0, 0);
  luaL_error(L, "interrupted!");
}

/* As in the stock interpreter, the first Ctrl-C raises an error and the second kills. */
static void on_interrupt(int number) {
  (void)number;
  lua_sethook(interruptible, raise_interrupted, LUA_MASKCALL | LUA_MASKRET | LUA_MASKCOUNT, 1);
}

static void set_interrupt_handler(void (*handler)(int)) {
  struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESETHAND};
  sigaction(SIGINT, &action, NULL);
}

static int describe_error(lua_State *L) {
  if (!lua_isstring(L, 1) && luaL_callmeta(L, 1, "__tostring")) return 1;
  luaL_traceback(L, L, luaL_tolstring(L, 1, NULL), 1);
  return 1;
}

static void set_up_collector(lua_State *L) {
  static const char *const names[] = {"plain", "stress-incremental", "stress-generational", NULL};
  enum { PLAIN, STRESS_INCREMENTAL, STRESS_GENERATIONAL };
  lua_pushstring(L, getenv("TIDE_COLLECTOR"));
  switch (luaL_checkoption(L, -1, "plain", names)) {
  /* No pause between cycles, and a step after every 64 bytes. */
  case STRESS_INCREMENTAL: lua_gc(L, LUA_GCINC, 100, 100, 6); break;
  /* A minor collection whenever the heap has grown by 1%. */
  case STRESS_GENERATIONAL: lua_gc(L, LUA_GCGEN, 1, 20); break;
  default: lua_gc(L, LUA_GCGEN, 0, 0);
  }
}

static int run_script(lua_State *L) {
  int argc = (int)lua_tointeger(L, 1);
  char **argv = lua_touserdata(L, 2);
  luaL_openlibs(L);
  set_up_collector(L);

  lua_newtable(L);
  for (int i = 0; i < argc; i++) {
    lua_pushstring(L, argv[i]);
    lua_rawseti(L, -2, i - 1);
  }
  lua_setglobal(L, "arg");

  lua_pushcfunction(L, describe_error);
  int handler = lua_gettop(L);
  if (luaL_loadfile(L, argv[1]) != LUA_OK) return lua_error(L);
  luaL_checkstack(L, argc, "too many arguments");
  for (int i = 2; i < argc; i++) lua_pushstring(L, argv[i]);

  interruptible = L;
  set_interrupt_handler(on_interrupt);
  int status = lua_pcall(L, argc - 2, 0, handler);
  set_interrupt_handler(SIG_DFL);
  return status == LUA_OK ? 0 : lua_error(L);
}

int main(int argc, char **argv) {
  if (argc < 2) {
    fprintf(stderr, "usage: %s script [args]\n", argv[0]);
    return EXIT_FAILURE;
  }
  lua_State *L = luaL_newstate();
  if (!L) return EXIT_FAILURE;
  lua_pushcfunction(L, run_script);
  lua_pushinteger(L, argc);
  lua_pushlightuserdata(L, argv);
  int status = lua_pcall(L, 2, 0, 0);
  if (status != LUA_OK) fprintf(stderr, "%s: %s\n", argv[0], lua_tostring(L, -1));
  lua_close(L);
  return status == LUA_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
