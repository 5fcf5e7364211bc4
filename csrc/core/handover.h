/* Passing a scope's tasks on to another, which reports their errors and lets the rest run. An HTTP
 * request does so with the work that it leaves behind its response. */
#ifndef TIDE_HANDOVER_H
#define TIDE_HANDOVER_H

#include "core/loop.h"

/* Adds `unfinished_scope`, `take_over` and `root_task` to the module table on top of the stack. */
void handover_open(lua_State *L);

#endif
