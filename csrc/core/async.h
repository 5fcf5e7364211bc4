/* Promises and tasks as scripts see them. */
#ifndef TIDE_ASYNC_H
#define TIDE_ASYNC_H

#include "core/loop.h"

/* Each adds its functions to the module table on top of the stack. */
void handlers_open(lua_State *L);
void spawn_open(lua_State *L);
void combinators_open(lua_State *L);

/* Makes a promise type whose objects refuse to be indexed by number. */
struct ObjectType;
void handlers_define_type(lua_State *L, const struct ObjectType *type);

#endif
