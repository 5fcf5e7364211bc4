/* The virtual clock, which stands still while anything else can happen, and then jumps. */
#ifndef TIDE_VIRTUAL_H
#define TIDE_VIRTUAL_H

#include "core/loop.h"

/* How much longer the loop has to be quiet before the clock jumps. Infinite if it will not. */
double virtual_patience(Loop *loop);
/* After a poll: once patience has run out, moves to the next timer or the end of an `advance`. */
void virtual_note_poll(Loop *loop, double patience, double waited, bool was_quiet);
/* Whether all that keeps the loop alive is timers, on a clock that nobody moves. */
bool virtual_is_stuck(Loop *loop);

/* Adds the functions of `tide.clock` to the module table on top of the stack. */
void virtual_open(lua_State *L);

#endif
