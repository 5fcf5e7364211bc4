/* Waiting for another thread without sleeping, since most calls on the pool take less time than
 * sleeping and being woken does. */
#ifndef TIDE_SPIN_H
#define TIDE_SPIN_H

#include <stdatomic.h>
#include <stdint.h>

/* One for each thread, zeroed at first. */
typedef struct Spinner {
  uint64_t resume_at; /* it does not spin before this time */
  uint64_t rest;      /* how long the last such break was */
  uint32_t quick;     /* spins since then */
} Spinner;

/* Returns once `flag` is set, or after a few dozen microseconds, or at once on a busy machine. */
void spin_until(Spinner *spinner, const atomic_bool *flag);

#endif
