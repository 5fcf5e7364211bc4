/* Cancellation. It marks nodes for good, and stops the waits that are under way in them. */
#ifndef TIDE_CANCEL_H
#define TIDE_CANCEL_H

#include "core/loop.h"

/* Cancels a node and what is under it, short of any shield. None of these raises. */
void cancel_node(lua_State *L, Loop *loop, Node *node);
/* Cancels the top level and every task that the loop's owner has, short of any shield. */
void cancel_owned(lua_State *L, Loop *loop);
/* The same, shielded or not. */
void cancel_everything(lua_State *L, Loop *loop);
/* Cancels all that is under a node, shielded or not. For tasks that nothing else can wake. */
void cancel_evict_below(lua_State *L, Loop *loop, Node *top);

#endif
