/* The driver runs the phases, and is the one place from which the loop enters Lua. */
#ifndef TIDE_DRIVER_H
#define TIDE_DRIVER_H

#include "core/loop.h"

/* Runs the loop until the top level's wait is over or, if there is none, until all is done. It pops
 * `count` values: nothing, or the main function and its arguments. */
void driver_run(lua_State *L, Loop *loop, int count);

/* Raises unless the caller is outside every task, scope and shield. */
void driver_check_outside(lua_State *L, Loop *loop);
/* The `run` of a callback record whose values are a function and its arguments. */
void driver_run_call(lua_State *L, Loop *loop, Job *job);

/* Adds `run` to the module table on top of the stack. */
void driver_open(lua_State *L);

#endif
