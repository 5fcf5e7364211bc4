/* A child's life, from its start until it is reaped. A pidfd tells of its end, so there is no
 * handler for SIGCHLD to share with other loops or with `os.execute`. */
#ifndef TIDE_PROCESS_CHILD_H
#define TIDE_PROCESS_CHILD_H

#include "io/process_family.h"
#include "io/process_launch.h"
#include "io/socket.h"

typedef struct Nursery Nursery;

typedef struct Child {
  Descriptor exit; /* the pidfd */
  Resource resource;
  Job check; /* its values are the pipes' userdata, which must not be collected under the child */
  Link in_nursery;
  Nursery *nursery;
  Loop *loop;
  int references;

  pid_t pid;
  int status, error;               /* from `waitpid`, and why there is none */
  Socket *pipes[STANDARD_STREAMS]; /* NULL for what is not piped */
  Link waits, closes;
  bool is_running, is_closed;

  bool is_ending;
  double ending_since;
  Family family;
} Child;

typedef struct ChildOp {
  Op op;
  Child *child;
  Link in_line;
} ChildOp;

/* Makes a child with no process yet, and one reference. */
Child *child_new(lua_State *L);
/* Takes charge of a process that has started. Never raises. */
void child_adopt(Child *child, pid_t pid, Origin origin);
/* Sends TERM and later KILL, and closes the pipes. Then it answers `closes`. Touches no Lua. */
void child_close(Child *child, Origin origin);
void child_release(Child *child);

#endif
