/* Watching a file or a folder. tide.fs makes an emitter of it. */
#ifndef TIDE_WATCH_H
#define TIDE_WATCH_H

#include "core/loop.h"

/* Adds `watch` to the table on top of the stack. */
void watch_open(lua_State *L);

#endif
