#include "io/pool.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "core/clock.h"
#include "core/error.h"
#include "core/mailbox.h"
#include "core/resource.h"
#include "core/spin.h"
#include "core/trace.h"

enum {
  DEFAULT_SIZE = 4,
  LARGEST_SIZE = 1024,
  LOOKUPS_PER_FILE_THREAD = 4, /* a lookup spends its time waiting for the network */
  LOCK_TRIES = 100,
  /* How long a closing state waits for work that is not vital, before it leaves that behind. */
  FILE_PATIENCE_MS = 500,
  LOOKUP_PATIENCE_MS = 10
};

typedef struct Pool Pool;

/* While the queue has work, one thread is searching, unless the lane is at its limit. Whoever takes
 * a piece and leaves more behind sees to that. So submitting rarely has to wake anyone, and yet
 * nothing waits behind slow work. */
struct Lane {
  Pool *pool;
  Link queue;
  atomic_bool has_work; /* the queue, for a thread that spins without the lock */
  int limit;
  int threads;   /* not counting the blocked ones */
  int searching; /* awake, or about to be, and without work */
  int sleeping;
  int wake_ups; /* sent to sleepers and not yet taken */
  int running;  /* work that may soon give a descriptor back */
  pthread_cond_t wake_up;
};

struct Pool {
  pthread_mutex_t mutex; /* guards all of the pool, its lanes, and the work in them */
  Lane lanes[LANE_COUNT];
  Table lines;
  Mailbox *mailbox;
  Trace *trace; /* NULL unless the run is being recorded */
  size_t vital; /* reserved and not yet over */
  int alive[LANE_COUNT];
  pthread_cond_t thread_ended;
  pthread_t last_ended; /* each thread that ends joins the one before it */
  bool has_ended_thread;
  bool is_closing;
  bool is_orphaned; /* the loop has gone, so the last thread frees the pool */
  bool is_collecting;
  unsigned collections;
};

/* The lock is held for nanoseconds, far less than it takes to sleep on it. */
static void lock(Pool *pool) {
  for (int i = 0; i < LOCK_TRIES; i++)
    if (pthread_mutex_trylock(&pool->mutex) == 0) return;
  pthread_mutex_lock(&pool->mutex);
}

static void unlock(Pool *pool) {
  pthread_mutex_unlock(&pool->mutex);
}

static int *alive_in(Lane *lane) {
  return &lane->pool->alive[lane - lane->pool->lanes];
}

static int count_alive(const Pool *pool) {
  return pool->alive[LANE_FILES] + pool->alive[LANE_LOOKUPS];
}

static void free_pool(Pool *pool) {
  for (int i = 0; i < LANE_COUNT; i++) pthread_cond_destroy(&pool->lanes[i].wake_up);
  pthread_cond_destroy(&pool->thread_ended);
  pthread_mutex_destroy(&pool->mutex);
  table_free(&pool->lines);
  mailbox_release(pool->mailbox);
  trace_release(pool->trace);
  free(pool);
}

/* ---- The queue. All of these need the lock. ---- */

static void *serve(void *argument);

/* With signals blocked, a broken pipe or a file size limit is an error like any other. */
static int start_thread(Lane *lane) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread;
  int error = pthread_create(&thread, NULL, serve, lane);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (error) return -error;
  lane->threads++;
  lane->searching++;
  ++*alive_in(lane);
  return 0;
}

static void summon(Lane *lane) {
  if (lane->searching > 0 || list_is_empty(&lane->queue)) return;
  if (lane->sleeping > 0) {
    lane->sleeping--;
    lane->wake_ups++;
    lane->searching++;
    pthread_cond_signal(&lane->wake_up);
  } else if (lane->threads < lane->limit) {
    start_thread(lane); /* if it fails, the threads that there are do the work */
  }
}

static void clear_obstacle(Work *work) {
  if (--work->obstacles > 0) return;
  list_append(&work->lane->queue, &work->link);
  atomic_store_explicit(&work->lane->has_work, true, memory_order_relaxed);
}

static void dequeue(Work *work) {
  list_remove(&work->link);
  if (list_is_empty(&work->lane->queue))
    atomic_store_explicit(&work->lane->has_work, false, memory_order_relaxed);
}

static void on_granted(Claim *claim) {
  clear_obstacle(claim->work);
}

static void reserve(Pool *pool, Work *work) {
  list_init(&work->link);
  work->is_running = work->is_blocked = false;
  atomic_store_explicit(&work->is_interrupted, false, memory_order_relaxed);
  work->collections = pool->collections;
  work->obstacles = 1;
  for (int i = 0; i < work->claim_count; i++)
    if (!claim_join(&pool->lines, &work->claims[i])) work->obstacles++;
  pool->vital += work->is_vital;
}

static void retire(Pool *pool, Work *work) {
  for (int i = 0; i < work->claim_count; i++)
    claim_leave(&pool->lines, &work->claims[i], on_granted);
  work->claim_count = 0;
  pool->vital -= work->is_vital;
}

/* ---- A thread's life ---- */

static void spin(Lane *lane, Spinner *spinner) {
  unlock(lane->pool);
  spin_until(spinner, &lane->has_work);
  lock(lane->pool);
}

static void sleep_until_summoned(Lane *lane) {
  lane->searching--;
  lane->sleeping++;
  while (lane->wake_ups == 0) pthread_cond_wait(&lane->wake_up, &lane->pool->mutex);
  lane->wake_ups--;
}

/* Returns false if the thread should end instead. */
static bool await_work(Lane *lane, Spinner *spinner) {
  for (bool has_spun = false; list_is_empty(&lane->queue); has_spun = !has_spun) {
    if (lane->pool->is_closing || lane->threads > lane->limit) return false;
    if (has_spun)
      sleep_until_summoned(lane);
    else
      spin(lane, spinner);
  }
  return true;
}

static Work *take_work(Lane *lane) {
  Work *work = CONTAINER_OF(lane->queue.next, Work, link);
  dequeue(work);
  work->is_running = true;
  lane->searching--;
  lane->running++;
  summon(lane);
  return work;
}

/* Every piece of work begins and ends on its thread here, and nowhere else. */
static void perform(Work *work) {
  Trace *trace = work->lane->pool->trace;
  double began = trace ? clock_real() : 0;
  work->status = work->run(work);
  if (trace) trace_work(trace, work->reply, began, clock_real());
}

static void end_work(Lane *lane, Work *work) {
  if (work->is_blocked)
    lane->threads++;
  else
    lane->running--;
  lane->searching++;
  retire(lane->pool, work);
}

/* Releases the lock. */
static void end_thread(Lane *lane) {
  Pool *pool = lane->pool;
  lane->threads--;
  lane->searching--;
  --*alive_in(lane);
  bool has_previous = pool->has_ended_thread;
  pthread_t previous = pool->last_ended;
  bool is_last = pool->is_orphaned && count_alive(pool) == 0;
  pool->last_ended = pthread_self();
  pool->has_ended_thread = !pool->is_orphaned;
  if (pool->is_orphaned) pthread_detach(pthread_self());
  pthread_cond_signal(&pool->thread_ended);
  unlock(pool);
  if (has_previous) pthread_join(previous, NULL);
  if (is_last) free_pool(pool);
}

/* One turn of the lock ends a piece of work and takes the next. */
static void *serve(void *argument) {
  Lane *lane = argument;
  Pool *pool = lane->pool;
  Spinner spinner = {0};
  lock(pool);
  while (await_work(lane, &spinner)) {
    Work *work = take_work(lane);
    unlock(pool);
    while (work) {
      perform(work);
      Job *reply = work->reply;
      lock(pool);
      end_work(lane, work);
      work = list_is_empty(&lane->queue) ? NULL : take_work(lane);
      unlock(pool);
      mailbox_post(pool->mailbox, reply);
    }
    lock(pool);
  }
  end_thread(lane);
  return NULL;
}

void work_block(Work *work) {
  if (work->is_blocked) return;
  Lane *lane = work->lane;
  lock(lane->pool);
  work->is_blocked = true;
  lane->threads--;
  lane->running--;
  for (int i = 0; i < work->claim_count; i++)
    claim_step_aside(&lane->pool->lines, &work->claims[i], on_granted);
  summon(lane);
  unlock(lane->pool);
}

/* ---- Running out of descriptors ---- */

typedef struct Collection {
  Job job;
  Pool *pool;
} Collection;

static void drop_collection(Job *job) {
  free(job);
}

static void run_collection(lua_State *L, Loop *loop, Job *job) {
  Pool *pool = ((Collection *)job)->pool;
  free(job);
  lua_gc(L, LUA_GCCOLLECT);
  if (loop->closed) return;
  lock(pool);
  pool->collections++;
  pool->is_collecting = false;
  unlock(pool);
}

static const JobKind collection_kind = {"collection", run_collection, drop_collection};

static void ask_for_collection(Pool *pool) {
  Collection *collection = pool->is_collecting ? NULL : malloc(sizeof *collection);
  if (!collection) return;
  *collection = (Collection){.job.kind = &collection_kind, .pool = pool};
  pool->is_collecting = true;
  mailbox_post(pool->mailbox, &collection->job);
}

/* Attempts are made under the lock, so that no other work can take the last descriptor meanwhile.
 * One collection serves all the work that was waiting, or a flood of failures would take one each.
 */
int work_retry_for_descriptor(Work *work, int (*attempt)(const void *), const void *argument) {
  Lane *lane = work->lane;
  Pool *pool = lane->pool;
  lock(pool);
  if (work->collections == pool->collections) ask_for_collection(pool);
  lane->running -= !work->is_blocked;
  int result = attempt(argument);
  while (is_out_of_descriptors(result) && (lane->running > 0 || pool->is_collecting) &&
         !work_is_interrupted(work)) {
    unlock(pool);
    uv_sleep(1);
    lock(pool);
    result = attempt(argument);
  }
  lane->running += !work->is_blocked;
  unlock(pool);
  return result;
}

/* ---- The loop's side ---- */

static int configured_size(const Loop *loop) {
  if (loop->pool_size > 0) return loop->pool_size;
  const char *text = getenv("UV_THREADPOOL_SIZE");
  long size = text && *text ? strtol(text, NULL, 10) : DEFAULT_SIZE;
  return size < 1 ? 1 : size > LARGEST_SIZE ? LARGEST_SIZE : (int)size;
}

static int open_pool(Loop *loop, void *service) {
  Pool *pool = calloc(1, sizeof *pool);
  if (!pool) return UV_ENOMEM;
  pool->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  pool->thread_ended = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
  for (int i = 0; i < LANE_COUNT; i++) {
    Lane *lane = &pool->lanes[i];
    lane->pool = pool;
    lane->limit = configured_size(loop) * (i == LANE_LOOKUPS ? LOOKUPS_PER_FILE_THREAD : 1);
    lane->wake_up = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    list_init(&lane->queue);
  }
  pool->mailbox = mailbox_retain(loop->mailbox);
  pool->trace = trace_retain(loop->trace);
  *(Pool **)service = pool;
  return 0;
}

static void wake_all(Lane *lane) {
  lane->wake_ups += lane->sleeping;
  lane->searching += lane->sleeping;
  lane->sleeping = 0;
  pthread_cond_broadcast(&lane->wake_up);
}

static bool is_worth_waiting(const Pool *pool, uint64_t waited_ms) {
  const Lane *lookups = &pool->lanes[LANE_LOOKUPS];
  bool has_idle = pool->lanes[LANE_FILES].searching + lookups->searching > 0;
  return pool->vital > 0 || has_idle ||
         (pool->alive[LANE_FILES] > 0 && waited_ms < FILE_PATIENCE_MS) ||
         (pool->alive[LANE_LOOKUPS] > 0 && waited_ms < LOOKUP_PATIENCE_MS);
}

static void await_threads(Pool *pool) {
  uint64_t start = uv_hrtime();
  while (is_worth_waiting(pool, (uv_hrtime() - start) / 1000000)) {
    struct timespec soon;
    clock_gettime(CLOCK_REALTIME, &soon);
    long nanoseconds = soon.tv_nsec + 2000000;
    soon = (struct timespec){soon.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
    pthread_cond_timedwait(&pool->thread_ended, &pool->mutex, &soon);
  }
}

static void close_pool(void *service) {
  Pool *pool = *(Pool **)service;
  lock(pool);
  pool->is_closing = true;
  for (int i = 0; i < LANE_COUNT; i++) wake_all(&pool->lanes[i]);
  await_threads(pool);
  bool has_ended_thread = pool->has_ended_thread;
  pthread_t last_ended = pool->last_ended;
  bool is_last = count_alive(pool) == 0;
  pool->has_ended_thread = false;
  pool->is_orphaned = true;
  unlock(pool);
  if (has_ended_thread) pthread_join(last_ended, NULL);
  if (is_last) free_pool(pool);
}

typedef struct PoolService {
  Pool *pool; /* apart from the service, because a stuck thread may outlive the loop */
  bool has_thread[LANE_COUNT];
} PoolService;

static const ServiceKind pool_service = {sizeof(PoolService), open_pool, close_pool};

Lane *pool_lane(lua_State *L, LaneName name) {
  PoolService *service = service_of(L, &pool_service);
  Lane *lane = &service->pool->lanes[name];
  if (service->has_thread[name]) return lane;
  lock(service->pool);
  int status = start_thread(lane);
  unlock(service->pool);
  if (status < 0) {
    error_push_system(L, status, "pthread_create", NULL, NULL);
    error_raise_top(L);
  }
  service->has_thread[name] = true;
  return lane;
}

void work_claim(Work *work, const char *key, Access access) {
  Claim *first = &work->claims[0];
  if (work->claim_count > 0 && strcmp(first->entry.key, key) == 0) {
    if (access == ACCESS_CHANGE) first->access = access; /* or it would wait for itself */
    return;
  }
  work->claims[work->claim_count++] =
      (Claim){.entry = entry_for(key), .work = work, .access = access};
}

void pool_reserve(Work *work) {
  Pool *pool = work->lane->pool;
  lock(pool);
  reserve(pool, work);
  unlock(pool);
}

void pool_release(Work *work) {
  Lane *lane = work->lane;
  lock(lane->pool);
  clear_obstacle(work);
  summon(lane);
  unlock(lane->pool);
}

void pool_submit(Work *work) {
  Lane *lane = work->lane;
  lock(lane->pool);
  reserve(lane->pool, work);
  clear_obstacle(work);
  summon(lane);
  unlock(lane->pool);
}

bool pool_withdraw(Work *work) {
  Lane *lane = work->lane;
  lock(lane->pool);
  bool is_in_time = !work->is_running;
  if (is_in_time) {
    dequeue(work);
    retire(lane->pool, work);
    summon(lane);
  }
  unlock(lane->pool);
  return is_in_time;
}
