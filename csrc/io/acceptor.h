/* A listening socket. */
#ifndef TIDE_ACCEPTOR_H
#define TIDE_ACCEPTOR_H

#include "core/loop.h"

/* Adds `listen` to the table on top of the stack. */
void acceptor_open(lua_State *L);

#endif
