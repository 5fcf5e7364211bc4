/* Socket addresses: a literal IP address and a port, or a path. */
#ifndef TIDE_ADDRESS_H
#define TIDE_ADDRESS_H

#include <sys/un.h>

#include "core/loop.h"

typedef struct Address {
  union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
  };
  socklen_t size;
} Address;

/* False if `host` is a name rather than an address. */
bool address_parse(Address *address, const char *host, int port);
/* Reads an address and a port at `index` and after it, or a path and nil. */
void address_check(lua_State *L, int index, Address *address);
/* Pushes the host and the port, or the path, and returns how many. */
int address_push(lua_State *L, const Address *address);
/* Pushes the error of a call on this address, which names it. */
void address_push_error(lua_State *L, int status, const char *syscall, const Address *address);
/* Returns 0 or an error. */
int address_of_socket(Address *address, int fd);

#endif
