/* The processes that go when a child is ended: the child, and those that it started.
 *
 * A process group for each child would be simpler, but would cut the child off from the terminal,
 * from Ctrl-C, and from a supervisor that signals the script's group. So they are found through
 * /proc. A zeroed family is empty. Nothing here touches Lua. */
#ifndef TIDE_PROCESS_FAMILY_H
#define TIDE_PROCESS_FAMILY_H

#include <sys/types.h>

#include "io/buffer.h"

typedef struct Family {
  Buffer members;
} Family;

void family_add(Family *family, pid_t pid);
/* Adds those of our process group whose standard output or error is the pipe that `fd` reads. That
 * finds what an ended shell left in the background, and spares a daemon. */
void family_add_writers(Family *family, int fd);
/* Adds the descendants of all members, and sends the signal to everyone. */
void family_signal(Family *family, int number);
/* Forgets members that have ended, and returns whether that was all of them. */
bool family_has_ended(Family *family);
void family_free(Family *family);

#endif
