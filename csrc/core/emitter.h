/* The event emitter. */
#ifndef TIDE_EMITTER_H
#define TIDE_EMITTER_H

#include "core/loop.h"

void emitter_push_new(lua_State *L);
/* Pops an emitter, an event's name and `count` arguments, and runs each listener as a task of this
 * role. Returns whether there was any. */
bool emitter_emit(lua_State *L, int count, const TaskRole *role);

/* Adds `emitter`, and what `wait` and `stream` are built on, to the module table on top. */
void emitter_open(lua_State *L);

#endif
