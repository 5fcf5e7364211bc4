/* Signals: their names, and hearing them. */
#ifndef TIDE_SIGNALS_H
#define TIDE_SIGNALS_H

#include "core/loop.h"

/* Pushes "TERM" or the like. */
void signal_push_name(lua_State *L, int number);

/* Adds the functions of signals to the table on top of the stack. */
void signals_open(lua_State *L);

#endif
