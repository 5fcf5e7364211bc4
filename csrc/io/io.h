/* The I/O that needs nothing but libuv and the system. */
#ifndef TIDE_IO_H
#define TIDE_IO_H

#include "core/loop.h"

/* Adds `fs` and `dns` to the module table on top of the stack. */
void io_open(lua_State *L);

#endif
