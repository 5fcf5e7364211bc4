/* Names to addresses, through the system's `getaddrinfo`. */
#ifndef TIDE_LOOKUP_H
#define TIDE_LOOKUP_H

#include "core/loop.h"

/* Adds `lookup` to the table on top of the stack. */
void lookup_open(lua_State *L);

#endif
