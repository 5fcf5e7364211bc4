/* What happens when tasks wait and nothing is left that could wake them. */
#ifndef TIDE_DEADLOCK_H
#define TIDE_DEADLOCK_H

#include "core/loop.h"

/* For a loop with nothing to do. Raises EDEADLK in the top level or the main task, or else cancels
 * the tasks that are left. Returns false if nothing waits. */
bool deadlock_break(lua_State *L, Loop *loop);
/* Pushes some working values, and last the lines where the owner's tasks wait, each once. */
const char *deadlock_push_lines(lua_State *L, Loop *loop);

#endif
