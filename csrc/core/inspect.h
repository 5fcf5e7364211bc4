/* What the loop can tell about itself. */
#ifndef TIDE_INSPECT_H
#define TIDE_INSPECT_H

#include "core/loop.h"

/* Prints what a closing state leaves undone or unreported. Never raises. */
void inspect_report_leftovers(lua_State *L);

/* Adds `active` and `stats` to the module table on top of the stack. */
void inspect_open(lua_State *L);

#endif
