/* TIDE_SHUFFLE: the results of operations are delivered in an order that a seed decides. */
#ifndef TIDE_SHUFFLE_H
#define TIDE_SHUFFLE_H

#include "core/loop.h"

typedef struct Shuffle {
  uint64_t random;
  Link held;          /* results that have come and are not delivered yet */
  double release_at;  /* the real time at which they wait no longer for others */
  size_t slow_others; /* how much work on threads, besides operations, is not waited for */
  uint32_t made;      /* operations so far */
} Shuffle;

/* Reads the seed, if there is one. */
void shuffle_open(lua_State *L);
/* The longest that the next poll may wait. */
double shuffle_time_to_spare(Loop *loop);
/* After a poll: takes the results out of `loop->posted`, and puts back those whose turn it is. */
void shuffle_results(lua_State *L, Loop *loop);

#endif
