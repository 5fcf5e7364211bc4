/* Tracebacks. A raised value has to arrive unchanged, so its traceback travels beside it: in the
 * task that it is passing through, then in a promise. Each task that it comes through adds its
 * frames. */
#ifndef TIDE_TRACEBACK_H
#define TIDE_TRACEBACK_H

#include "core/loop.h"

/* The message handler under which every task runs. It needs no upvalues. */
int traceback_handler(lua_State *L);
/* Pushes the traceback that `task` has recorded for the error at `index`, or nil. Never raises. */
void traceback_push_recorded(lua_State *L, Loop *loop, Task *task, int index);
/* Pushes the traceback of the error at `index`, as if it were raised here. */
void traceback_push_here(lua_State *L, Loop *loop, int index);
/* Raises an error that has come from elsewhere. On top of the stack are it and its traceback. */
_Noreturn void traceback_raise(lua_State *L, Loop *loop);
void traceback_open(lua_State *L);

#endif
