/* What the loop can tell about itself. */
#ifndef TIDE_INSPECT_H
#define TIDE_INSPECT_H

#include "core/loop.h"

/* Pushes what `tide.active` gives, for one owner and the deeper ones. Returns 1. */
int inspect_push_active(lua_State *L, int first_owner);
/* What a task that waits is waiting for. */
const char *inspect_wait_name(const Task *task);
/* Prints what a closing state leaves undone or unreported. Never raises. */
void inspect_report_leftovers(lua_State *L);

/* Adds `active` and `stats` to the module table on top of the stack. */
void inspect_open(lua_State *L);

#endif
