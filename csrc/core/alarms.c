#include "core/alarms.h"

#include <stdlib.h>

#include "core/loop.h"

/* Four children to a node halve the levels of a binary heap, and share a cache line. */
enum { ARITY = 4 };

static bool comes_before(HeapEntry a, HeapEntry b) {
  return a.due < b.due || (a.due == b.due && a.alarm->order < b.alarm->order);
}

static void put(Alarms *alarms, uint32_t place, HeapEntry entry) {
  alarms->heap[place] = entry;
  entry.alarm->place = place;
}

static uint32_t earliest_child(const Alarms *alarms, uint32_t first) {
  uint32_t best = first;
  for (uint32_t child = first + 1; child < first + ARITY && child < alarms->runs; child++)
    if (comes_before(alarms->heap[child], alarms->heap[best])) best = child;
  return best;
}

/* Fills the hole at `place` with `alarm`, moving it up or down to where it belongs. */
static void sift(Alarms *alarms, uint32_t place, Alarm *alarm) {
  HeapEntry entry = {alarm->due, alarm};
  while (place > 0 && comes_before(entry, alarms->heap[(place - 1) / ARITY])) {
    put(alarms, place, alarms->heap[(place - 1) / ARITY]);
    place = (place - 1) / ARITY;
  }
  while ((uint64_t)place * ARITY + 1 < alarms->runs) {
    uint32_t child = earliest_child(alarms, place * ARITY + 1);
    if (!comes_before(alarms->heap[child], entry)) break;
    put(alarms, place, alarms->heap[child]);
    place = child;
  }
  put(alarms, place, entry);
}

static Alarm *alarm_of(Link *link) {
  return link ? CONTAINER_OF(link, Alarm, job.link) : NULL;
}

static uint8_t lane_of(double delay) {
  return delay < UINT32_MAX ? (uint8_t)((uint32_t)delay % ALARM_LANES) : 0;
}

void alarms_reserve(lua_State *L, Alarms *alarms) {
  if (alarms->runs < alarms->capacity) return;
  uint32_t capacity = alarms->capacity ? alarms->capacity * 2 : 16;
  alarms->heap = loop_reallocate(L, alarms->heap, capacity * sizeof *alarms->heap);
  alarms->capacity = capacity;
}

void alarms_set(Alarms *alarms, Alarm *alarm, double due, double delay) {
  alarm->due = due;
  alarm->order = alarms->next_order++;
  alarm->lane = lane_of(delay);
  alarm->is_set = true;
  if (delay == alarms->watched_delay) alarms->watched_due = due;

  Alarm *tail = alarms->tails[alarm->lane];
  alarms->tails[alarm->lane] = alarm;
  if (tail && tail->due <= due) {
    alarm->job.link = (Link){.previous = &tail->job.link};
    tail->job.link.next = &alarm->job.link;
  } else {
    alarm->job.link = (Link){0};
    sift(alarms, alarms->runs++, alarm);
  }
}

/* Gives the place of a run's first alarm to the second, or else to the heap's last run. */
static void replace_in_heap(Alarms *alarms, uint32_t place, Alarm *second) {
  if (second) __builtin_prefetch(second->job.link.next);
  if (second)
    sift(alarms, place, second);
  else if (place != --alarms->runs)
    sift(alarms, place, alarms->heap[alarms->runs].alarm);
}

void alarms_clear(Alarms *alarms, Alarm *alarm) {
  if (!alarm->is_set) return;
  Link *link = &alarm->job.link;
  if (alarms->tails[alarm->lane] == alarm) alarms->tails[alarm->lane] = alarm_of(link->previous);
  if (link->next) link->next->previous = link->previous;
  if (link->previous)
    link->previous->next = link->next;
  else
    replace_in_heap(alarms, alarm->place, alarm_of(link->next));
  list_init(link);
  alarm->is_set = false;
}

void alarms_free(Alarms *alarms) {
  free(alarms->heap);
}
