/* Cancellation. It marks nodes for good, and stops the waits that are under way in them. */
#ifndef TIDE_CANCEL_H
#define TIDE_CANCEL_H

#include "core/loop.h"

/* Cancels a node and what is under it, short of any shield. Neither of these raises. */
void cancel_node(lua_State *L, Loop *loop, Node *node);
/* Cancels all that is under a node, shielded or not. For tasks that nothing else can wake. */
void cancel_evict_below(lua_State *L, Loop *loop, Node *top);

#endif
