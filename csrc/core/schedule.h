/* Calls that a script puts off: timers, immediates, ticks and microtasks. */
#ifndef TIDE_SCHEDULE_H
#define TIDE_SCHEDULE_H

#include "core/loop.h"

/* Adds their functions to the module table on top of the stack. */
void schedule_open(lua_State *L);

#endif
