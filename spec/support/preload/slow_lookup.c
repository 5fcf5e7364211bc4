/* A `getaddrinfo` that asks nobody. It prints each name on stderr, and answers by how it begins:
 *
 *   slow      waits until a file called "go" is in the working folder, then gives 127.0.0.2
 *   both      ::1, then 127.0.0.1
 *   three     127.0.0.3, 127.0.0.2, then 127.0.0.1
 *   again     EAI_AGAIN
 *   system    EAI_SYSTEM, with EMFILE
 *   localhost 127.0.0.1
 *
 * Any other name does not exist. */
#include <dlfcn.h>
#include <errno.h>
#include <netdb.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

typedef int Lookup(const char *, const char *, const struct addrinfo *, struct addrinfo **);

static _Thread_local const char *asked_service;

static int answer(const char *address, const struct addrinfo *hints, struct addrinfo **found) {
  Lookup *real = (Lookup *)dlsym(RTLD_NEXT, "getaddrinfo");
  struct addrinfo numeric = *hints;
  numeric.ai_flags |= AI_NUMERICHOST;
  return real(address, asked_service, &numeric, found);
}

static int answer_with_both(const struct addrinfo *hints, struct addrinfo **found) {
  if (hints->ai_family == AF_INET) return answer("127.0.0.1", hints, found);
  int error = answer("::1", hints, found);
  if (error || hints->ai_family == AF_INET6) return error;
  return answer("127.0.0.1", hints, &(*found)->ai_next);
}

static int answer_with_three(const struct addrinfo *hints, struct addrinfo **found) {
  int error = answer("127.0.0.3", hints, found);
  if (!error) error = answer("127.0.0.2", hints, &(*found)->ai_next);
  return error ? error : answer("127.0.0.1", hints, &(*found)->ai_next->ai_next);
}

static bool begins(const char *name, const char *start) {
  return strncmp(name, start, strlen(start)) == 0;
}

int getaddrinfo(const char *name, const char *service, const struct addrinfo *req,
                struct addrinfo **pai) {
  asked_service = service;
  fprintf(stderr, "getaddrinfo %s\n", name);
  if (begins(name, "slow")) {
    while (access("go", F_OK) < 0) usleep(2000);
    return answer("127.0.0.2", req, pai);
  }
  if (begins(name, "both")) return answer_with_both(req, pai);
  if (begins(name, "three")) return answer_with_three(req, pai);
  if (begins(name, "localhost")) return answer("127.0.0.1", req, pai);
  errno = EMFILE;
  return begins(name, "again") ? EAI_AGAIN : begins(name, "system") ? EAI_SYSTEM : EAI_NONAME;
}
