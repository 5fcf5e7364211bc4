/* Threads finish in an order of their own, so shuffling what one poll brings would not repeat.
 * Results are held until every operation on a thread has its own, and are then drawn in an order
 * that depends only on the seed and on the order in which the script made them. */
#include "core/shuffle.h"

#include <stdlib.h>

#include "core/clock.h"
#include "core/op.h"

/* An operation that takes longer is not waited for, since it may depend on a held one. */
static const double PATIENCE_MS = 250;

/* SplitMix64. */
static uint64_t next_random(Shuffle *shuffle) {
  uint64_t bits = shuffle->random += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

/* Any text is a seed. */
void shuffle_open(lua_State *L) {
  const char *seed = getenv("TIDE_SHUFFLE");
  if (!seed || !*seed) return;
  Shuffle *shuffle = loop_of(L)->shuffle = loop_allocate(L, sizeof *shuffle);
  list_init(&shuffle->held);
  for (; *seed; seed++) shuffle->random = next_random(shuffle) + (unsigned char)*seed;
}

/* The newest operation on a thread that is still worth waiting for, from `link` back. */
static Op *find_straggler(Loop *loop, Link *link) {
  for (; link != &loop->ops; link = link->previous) {
    Op *op = CONTAINER_OF(link, Op, in_loop);
    if (op->kind->on_thread && !op->is_slow && op_is_awaited(op)) return op;
  }
  return NULL;
}

/* Work on threads that is no operation of its own, such as a file's read, may finish one too. */
static size_t count_other_work(Loop *loop) {
  size_t count = loop->on_threads;
  for (Link *link = loop->ops.next; link != &loop->ops; link = link->next)
    count -= op_counts_on_threads(CONTAINER_OF(link, Op, in_loop));
  return count;
}

static bool has_stragglers(Loop *loop) {
  if (find_straggler(loop, loop->ops.previous)) return true;
  size_t others = count_other_work(loop);
  if (others < loop->shuffle->slow_others) loop->shuffle->slow_others = others;
  return others > loop->shuffle->slow_others;
}

double shuffle_time_to_spare(Loop *loop) {
  if (list_is_empty(&loop->shuffle->held)) return HUGE_VAL;
  return has_stragglers(loop) ? loop->shuffle->release_at - clock_real() : 0;
}

/* Other jobs, such as a worker's messages, keep their order. */
static void hold_results(Loop *loop) {
  for (Link *link = loop->posted.next, *next; link != &loop->posted; link = next) {
    next = link->next;
    Op *op = op_of_job(job_of(link));
    if (!op) continue;
    op_note_arrival(op);
    list_remove(link);
    list_append(&loop->shuffle->held, link);
    loop->shuffle->release_at = clock_real() + PATIENCE_MS;
  }
}

static bool stop_waiting(Loop *loop) {
  if (!has_stragglers(loop)) return true;
  if (clock_real() < loop->shuffle->release_at) return false;
  for (Op *op = find_straggler(loop, loop->ops.previous); op;
       op = find_straggler(loop, &op->in_loop))
    op->is_slow = true;
  loop->shuffle->slow_others = count_other_work(loop);
  return true;
}

static int by_number(const void *a, const void *b) {
  uint32_t first = (*(Op *const *)a)->number, second = (*(Op *const *)b)->number;
  return (first > second) - (first < second);
}

/* Some stay behind, so that a later operation can overtake an earlier one. */
static void release_some(lua_State *L, Loop *loop) {
  Shuffle *shuffle = loop->shuffle;
  size_t count = 0;
  for (Link *link = shuffle->held.next; link != &shuffle->held; link = link->next) count++;
  if (count == 0 || !stop_waiting(loop)) return;
  Op **ops = loop_allocate(L, count * sizeof(Op *));
  Link *link = shuffle->held.next;
  for (size_t i = 0; i < count; i++, link = link->next) ops[i] = op_of_job(job_of(link));
  qsort(ops, count, sizeof(Op *), by_number);
  for (size_t left = count, kept = next_random(shuffle) % count; left > kept; left--) {
    Op **drawn = &ops[next_random(shuffle) % left];
    list_remove(&(*drawn)->job.link);
    loop_post(loop, &(*drawn)->job);
    *drawn = ops[left - 1];
  }
  free(ops);
}

void shuffle_results(lua_State *L, Loop *loop) {
  hold_results(loop);
  release_some(L, loop);
}
