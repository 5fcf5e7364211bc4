/* Child processes, signals and the standard streams, as Lua sees them. */
#ifndef TIDE_PROCESS_H
#define TIDE_PROCESS_H

#include "core/loop.h"

/* Adds `process` to the module table on top of the stack. */
void process_open(lua_State *L);

#endif
