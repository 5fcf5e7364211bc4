/* The process's own standard input, output and error, as streams. */
#ifndef TIDE_STDIO_STREAM_H
#define TIDE_STDIO_STREAM_H

#include "core/loop.h"

/* Adds `standard_stream` to the table on top of the stack. */
void stdio_open(lua_State *L);

#endif
