/* Closing a TCP socket without losing what the kernel has yet to send. The kernel resets a closed
 * connection that has unread input, or gets more, and drops its output as it does so. */
#ifndef TIDE_LINGER_H
#define TIDE_LINGER_H

#include "core/resource.h"

/* Takes `fd`, and throws its input away until its output has left. That keeps no loop alive. */
void linger_and_close(Loop *loop, int fd, Origin origin);

#endif
