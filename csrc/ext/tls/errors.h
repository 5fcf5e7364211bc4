/* Putting OpenSSL's failures into tide's errors. */
#ifndef TIDE_TLS_ERRORS_H
#define TIDE_TLS_ERRORS_H

#include "ext/part.h"
#include "ext/tls/context.h"

/* `error` came from OpenSSL's queue. `name` is the one that a client asked for, or NULL. */
void errors_push_session(lua_State *L, const SSL *ssl, unsigned long error, const char *name);
void errors_push_load(lua_State *L, const LoadFailure *failure);

#endif
