/* What tasks and the iterators of `tide.wrap` both do with a coroutine. */
#ifndef TIDE_COROUTINE_H
#define TIDE_COROUTINE_H

#include "core/loop.h"

/* How many values a coroutine starts with, beside the arguments. */
enum { COROUTINE_EXTRA = 3 };

/* Moves a function and its `count` arguments from `L` to an empty `thread` that has room, set to
 * run protected: only an unwinding pcall lets a `<close>` variable wait. Returns the count to
 * resume it with. The body, pushed on `thread` beforehand, is one of the next two or acts like
 * them. */
int coroutine_prepare(lua_State *L, lua_State *thread, int count);
/* Ends with a true value and the results, or with false and the error. */
int coroutine_body(lua_State *L);
/* The same, but after a success it ends with nothing. */
int coroutine_quiet_body(lua_State *L);
int coroutine_quiet_body_ended(lua_State *L, int status, lua_KContext context);
/* Sees to it that the `coroutine.yield` in which `thread` is suspended raises, once resumed. */
void coroutine_refuse_yield(lua_State *thread);

/* Adds `wrap` to the module table on top of the stack. */
void coroutine_open(lua_State *L);

#endif
