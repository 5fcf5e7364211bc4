/* The order: which job comes next. */
#ifndef TIDE_PHASES_H
#define TIDE_PHASES_H

#include "core/loop.h"

/* Takes the next job from its queue, moving through the phases and polling as needed. NULL once all
 * is done. */
Job *phases_next(lua_State *L, Loop *loop);
/* The same, if that is only a matter of taking it. Otherwise NULL. Touches no Lua. */
Job *phases_next_at_hand(Loop *loop);

/* The time between these two counts in the loop's statistics. */
void phases_enter(Loop *loop);
void phases_leave(Loop *loop);

#endif
