/* The one place where the loop waits, and where libuv runs. No Lua runs meanwhile. */
#ifndef TIDE_POLLER_H
#define TIDE_POLLER_H

#include "core/loop.h"

/* Waits up to `limit` ms for I/O or another thread, and puts what has finished in `loop->posted`.
 */
void poll_for_events(Loop *loop, double limit);

#endif
