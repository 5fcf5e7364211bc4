/* What a progress bar has to know about stderr. */
#ifndef TIDE_TERMINAL_H
#define TIDE_TERMINAL_H

#include "core/loop.h"

/* Adds `terminal_width` to the module table on top of the stack. */
void terminal_open(lua_State *L);

#endif
