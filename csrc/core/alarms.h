/* Deadlines in order. Alarms of one delay fall due in the order they were set, so they form a
 * sorted run at no cost, and only the first of each run sits in the heap. */
#ifndef TIDE_ALARMS_H
#define TIDE_ALARMS_H

#include <math.h>

#include "core/job.h"

enum { ALARM_LANES = 251 }; /* a prime, so that round delays spread out */

typedef struct Alarm {
  Job job; /* its link joins the run, whose ends are NULL */
  double due;
  uint64_t order; /* breaks ties */
  uint32_t place; /* in the heap, while it is first in its run */
  uint8_t lane;
  bool is_set;
  bool is_real; /* for `clock_set_alarm`: which clock it goes by */
} Alarm;

typedef struct HeapEntry {
  double due; /* a copy, so that sifting stays within the array */
  Alarm *alarm;
} HeapEntry;

typedef struct Alarms {
  HeapEntry *heap;
  uint32_t runs, capacity;
  uint64_t next_order;
  Alarm *tails[ALARM_LANES]; /* the run that each delay, by hash, last joined */
  /* The due time of the last alarm set with `watched_delay`, for an interval that must follow it.
   */
  double watched_delay, watched_due;
} Alarms;

/* Makes sure that the next `alarms_set` has room. Raises if memory is short. */
void alarms_reserve(lua_State *L, Alarms *alarms);
void alarms_set(Alarms *alarms, Alarm *alarm, double due, double delay);
/* Does nothing to an alarm that is not set. */
void alarms_clear(Alarms *alarms, Alarm *alarm);
void alarms_free(Alarms *alarms);

static inline double alarms_next_due(const Alarms *alarms) {
  return alarms->runs > 0 ? alarms->heap[0].due : HUGE_VAL;
}

static inline Alarm *alarms_first(const Alarms *alarms) {
  return alarms->runs > 0 ? alarms->heap[0].alarm : NULL;
}

#endif
