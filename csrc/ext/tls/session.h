/* One connection's TLS, as a codec. */
#ifndef TIDE_TLS_SESSION_H
#define TIDE_TLS_SESSION_H

#include <openssl/ssl.h>

#include "ext/part.h"

/* `name` is the server's name or address, and NULL for a server. Gives NULL if memory is short. */
Codec *session_new(SSL_CTX *context, const char *name);

#endif
