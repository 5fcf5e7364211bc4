/* Starts a program. Nothing here touches Lua. */
#ifndef TIDE_PROCESS_LAUNCH_H
#define TIDE_PROCESS_LAUNCH_H

#include <sys/types.h>

enum { STANDARD_STREAMS = 3 };

typedef enum Wiring { WIRING_PIPE, WIRING_INHERIT, WIRING_IGNORE } Wiring;

typedef struct Launch {
  char **arguments, **environment;
  const char *folder; /* may be NULL */
  Wiring wiring[STANDARD_STREAMS];

  /* The outcome. */
  pid_t pid;
  int pipes[STANDARD_STREAMS];   /* our ends, or -1 */
  const char *syscall, *culprit; /* what an error should name */
} Launch;

/* Returns 0, or an error and then leaves nothing open. */
int launch_program(Launch *launch);

#endif
