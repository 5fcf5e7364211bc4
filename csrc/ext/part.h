/* What every part includes, and is linked with. */
#ifndef TIDE_PART_H
#define TIDE_PART_H

#include "api.h"

#define PART_EXPORT __attribute__((visibility("default")))

/* The same for every Lua state in the process, and set by `part_open`. */
extern const Api *core;

/* The body of a part's `luaopen`. `build` runs once for a Lua state, as a tide function, and
 * returns the module. */
int part_open(lua_State *L, const char *name, lua_CFunction build);

#endif
