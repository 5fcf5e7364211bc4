#include "core/spin.h"

#include <sched.h>
#include <uv.h>

enum {
  SPIN_NS = 50 * 1000,
  LOST_SLICE_NS = 500 * 1000,
  SHORTEST_REST_NS = 2 * 1000 * 1000,
  LONGEST_REST_NS = 500 * 1000 * 1000,
  SPINS_WORTH_A_SLICE = 100
};

/* Yielding to a busy process costs a whole time slice, whereas a sleeper is woken ahead of it. So a
 * thread that loses a slice takes a break from spinning, and a longer one if that soon recurs. */
static void take_break(Spinner *spinner, uint64_t now) {
  uint64_t rest = spinner->quick < SPINS_WORTH_A_SLICE ? spinner->rest * 4 : 0;
  rest = rest < SHORTEST_REST_NS  ? SHORTEST_REST_NS
         : rest > LONGEST_REST_NS ? LONGEST_REST_NS
                                  : rest;
  *spinner = (Spinner){.resume_at = now + rest, .rest = rest};
}

void spin_until(Spinner *spinner, const atomic_bool *flag) {
  uint64_t start = uv_hrtime(), now = start;
  if (start < spinner->resume_at) return;
  while (!atomic_load_explicit(flag, memory_order_relaxed) && now - start < SPIN_NS) {
    sched_yield();
    now = uv_hrtime();
  }
  if (now - start > LOST_SLICE_NS)
    take_break(spinner, now);
  else if (spinner->quick < SPINS_WORTH_A_SLICE)
    spinner->quick++;
}
