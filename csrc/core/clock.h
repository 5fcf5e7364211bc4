/* Time, in milliseconds. */
#ifndef TIDE_CLOCK_H
#define TIDE_CLOCK_H

#include "core/loop.h"

/* The machine's monotonic clock. It is read afresh each time, so no timer is ever early. */
double clock_real(void);
/* The delay at `index`, which is at least 1. */
double clock_check_delay(lua_State *L, int index);

/* Adds `now`, `time` and `sleep` to the module table on top of the stack. */
void clock_open(lua_State *L);

#endif
