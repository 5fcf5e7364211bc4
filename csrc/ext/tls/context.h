/* OpenSSL's settings for one side of many connections, with the files that they name loaded.
 * Nothing here touches Lua. */
#ifndef TIDE_TLS_CONTEXT_H
#define TIDE_TLS_CONTEXT_H

#include <openssl/ssl.h>
#include <stdbool.h>

typedef struct Settings {
  const char *ca, *cert, *key; /* paths, or NULL; there is a key whenever there is a cert */
  bool is_server, verifies;
} Settings;

typedef struct LoadFailure {
  const char *role, *path; /* of the file at fault, if any */
  int status;              /* a libuv code, or 0 if there is a `problem` */
  const char *problem;
} LoadFailure;

/* NULL on failure. */
SSL_CTX *context_new(const Settings *settings, LoadFailure *failure);
/* Where a client with no `ca` finds the certificates to trust. */
const char *context_roots_file(void);

#endif
