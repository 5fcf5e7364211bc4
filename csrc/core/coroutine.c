#include "core/coroutine.h"

#include "core/args.h"
#include "core/error.h"
#include "core/traceback.h"
#include "core/wait.h"

/* Its address is the registry key of `raise_at_yield` with its upvalues. */
static const char refusal_key;

int coroutine_quiet_body_ended(lua_State *L, int status, lua_KContext context) {
  (void)context;
  if (status == LUA_OK || status == LUA_YIELD) return 0;
  lua_pushboolean(L, false);
  lua_replace(L, 1);
  return 2;
}

static int body_ended(lua_State *L, int status, lua_KContext context) {
  coroutine_quiet_body_ended(L, status, context);
  return lua_gettop(L);
}

/* Stack: the message handler, the function, its arguments. */
int coroutine_body(lua_State *L) {
  return body_ended(L, lua_pcallk(L, lua_gettop(L) - 2, LUA_MULTRET, 1, 0, body_ended), 0);
}

int coroutine_quiet_body(lua_State *L) {
  int status = lua_pcallk(L, lua_gettop(L) - 2, 0, 1, 0, coroutine_quiet_body_ended);
  return coroutine_quiet_body_ended(L, status, 0);
}

int coroutine_prepare(lua_State *L, lua_State *thread, int count) {
  lua_pushcfunction(thread, traceback_handler);
  lua_xmove(L, thread, count + 1);
  return count + 2;
}

static int raise_at_yield(lua_State *L) {
  const Task *task = loop_of(L)->current;
  if (task && task->thread == L)
    error_raise(L, "EINVAL",
                "a task cannot call coroutine.yield; use a waiting call, or tide.wrap for an "
                "iterator");
  error_raise(L, "EINVAL", "an iterator cannot yield from inside a scope, timeout or shield");
}

/* `coroutine.yield` has no continuation of ours to raise from, but its return can be hooked. */
static void refusal_hook(lua_State *L, lua_Debug *event) {
  (void)event;
  lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
  lua_State *main = lua_tothread(L, -1);
  lua_sethook(L, lua_gethook(main), lua_gethookmask(main), lua_gethookcount(main));
  lua_rawgetp(L, LUA_REGISTRYINDEX, &refusal_key);
  lua_call(L, 0, 0);
}

COLD void coroutine_refuse_yield(lua_State *thread) {
  lua_sethook(thread, refusal_hook, LUA_MASKRET | LUA_MASKCOUNT, 1);
}

/* The upvalues of an iterator. */
#define ITERATOR_FUNCTION OWN_UPVALUE(1)
#define ITERATOR_THREAD OWN_UPVALUE(2)
#define ITERATOR_STATE OWN_UPVALUE(3)

typedef enum IteratorState { UNSTARTED, SUSPENDED, BUSY, DEAD } IteratorState;

typedef struct Iterator {
  IteratorState state;
  const Node *inner; /* where its caller stood in the tree */
} Iterator;

/* Resumes the iterator in the running task's name, if that could wait from here. */
static int resume_iterator(lua_State *L, Loop *loop, lua_State *thread, int count, int *results) {
  lua_State *outer = loop->thread;
  if (wait_is_possible(L, loop)) loop->thread = thread;
  int status = lua_resume(thread, L, count, results);
  loop->thread = outer;
  return status;
}

static int move_values(lua_State *from, lua_State *to, int count) {
  luaL_checkstack(to, count, "too many values");
  lua_xmove(from, to, count);
  return count;
}

static int end_iterator(lua_State *L, lua_State *thread, int status, int results) {
  if (status == LUA_OK && lua_toboolean(thread, 1)) {
    move_values(thread, L, results - 1);
    lua_settop(thread, 0);
    return results - 1;
  }
  lua_xmove(thread, L, 1);
  if (status == LUA_OK) lua_settop(thread, 0);
  error_raise_top(L);
}

static int iterator_woken(lua_State *L, int status, lua_KContext context);

static int step_iterator(lua_State *L, Loop *loop, int count) {
  Iterator *iterator = lua_touserdata(L, ITERATOR_STATE);
  lua_State *thread = lua_tothread(L, ITERATOR_THREAD);
  const Task *task = loop->current;
  int results, status = resume_iterator(L, loop, thread, count, &results);
  while (status == LUA_YIELD && task && !task->wait && task->inner != iterator->inner) {
    coroutine_refuse_yield(thread);
    status = resume_iterator(L, loop, thread, 0, &results);
  }
  if (status == LUA_YIELD && task && task->wait) return wait_yield(L, iterator_woken);
  iterator->state = status == LUA_YIELD ? SUSPENDED : DEAD;
  if (status == LUA_YIELD) return move_values(thread, L, results);
  return end_iterator(L, thread, status, results);
}

static int iterator_woken(lua_State *L, int status, lua_KContext context) {
  (void)status;
  Loop *loop = loop_of(L);
  if (!wait_resumed_by_loop(L, loop, context)) return wait_yield(L, iterator_woken);
  if (lua_status(lua_tothread(L, ITERATOR_THREAD)) == LUA_YIELD) return step_iterator(L, loop, 0);
  Iterator *iterator = lua_touserdata(L, ITERATOR_STATE);
  iterator->state = DEAD;
  wait_drop(L, loop, loop->current);
  error_raise(L, "EINVAL", "a script closed the coroutine of a waiting iterator");
}

static void check_resumable(lua_State *L, const Iterator *iterator, lua_State *thread) {
  if (iterator->state == BUSY) error_raise(L, "EBUSY", "the iterator is already running");
  if (iterator->state != UNSTARTED && (iterator->state == DEAD || lua_status(thread) != LUA_YIELD))
    error_raise(L, "EINVAL", "cannot resume dead coroutine");
}

static int call_iterator(lua_State *L) {
  Loop *loop = loop_of(L);
  Iterator *iterator = lua_touserdata(L, ITERATOR_STATE);
  lua_State *thread = lua_tothread(L, ITERATOR_THREAD);
  check_resumable(L, iterator, thread);
  int count = lua_gettop(L);
  if (!lua_checkstack(thread, count + COROUTINE_EXTRA)) error_raise_no_memory(L);
  if (iterator->state == UNSTARTED) {
    lua_pushvalue(L, ITERATOR_FUNCTION);
    lua_insert(L, 1);
    lua_pushcfunction(thread, coroutine_body);
    count = coroutine_prepare(L, thread, count);
  } else {
    lua_xmove(L, thread, count);
  }
  *iterator = (Iterator){BUSY, loop->current ? loop->current->inner : NULL};
  return step_iterator(L, loop, count);
}

static int tide_wrap(lua_State *L) {
  args_callable(L, 1);
  lua_settop(L, 1);
  lua_newthread(L);
  Iterator *iterator = lua_newuserdatauv(L, sizeof *iterator, 0);
  *iterator = (Iterator){.state = UNSTARTED};
  loop_push_function(L, call_iterator, 3);
  return 1;
}

void coroutine_open(lua_State *L) {
  static const luaL_Reg functions[] = {{"wrap", tide_wrap}, {NULL, NULL}};
  loop_push_function(L, raise_at_yield, 0);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &refusal_key);
  loop_set_functions(L, functions);
}
