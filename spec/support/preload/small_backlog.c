/* A `listen` whose backlog holds one connection. */
#include <dlfcn.h>
#include <sys/socket.h>

typedef int Listen(int, int);

int listen(int fd, int n) {
  (void)n;
  return ((Listen *)dlsym(RTLD_NEXT, "listen"))(fd, 0);
}
