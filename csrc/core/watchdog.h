/* Stops a loop from outside, even one that is stuck in Lua code: a test past its time, or a worker
 * whose job was cancelled. The loop fails with ETIMEDOUT. Lua code that does not return to it soon
 * gets the error raised at every instruction, and clean-up that takes too long is cancelled in its
 * turn. */
#ifndef TIDE_WATCHDOG_H
#define TIDE_WATCHDOG_H

#include "core/loop.h"

typedef struct Watchdog Watchdog;

/* The loop's watchdog, which lasts as long as the loop. Call it on the loop's thread. */
Watchdog *watchdog_of(lua_State *L);
/* Has it go off after `delay` ms of real time. Any thread may call this. */
void watchdog_set(Watchdog *watchdog, double delay);
/* Calls it off, whether or not it has gone off. The loop's thread only. */
void watchdog_clear(Watchdog *watchdog);

/* For the rest of the core: acts on INTERRUPT_WATCHDOG. */
void watchdog_take(lua_State *L, Loop *loop);

#endif
