/* Datagram sockets. */
#ifndef TIDE_UDP_H
#define TIDE_UDP_H

#include "core/loop.h"

/* Adds `udp` and `udp_methods` to the table on top of the stack. */
void udp_open(lua_State *L);

#endif
