/* A task is a coroutine and what the loop knows of it. Every callback runs as one; those that end
 * are kept for the next. */
#ifndef TIDE_TASK_H
#define TIDE_TASK_H

#include "core/alarms.h"
#include "core/tree.h"

typedef struct WaitKind WaitKind;

/* What a task is for, which decides where its outcome goes. */
typedef struct TaskRole {
  const char *name;
  /* Called once the task is over, with its `count` results on top of the stack; after a failure
   * those are the error and its traceback. */
  void (*ended)(lua_State *L, Loop *loop, Task *task, bool ok, int count);
  /* Whether it waits for a promise that its function returns, as an async function does. */
  bool adopts;
} TaskRole;

typedef enum Wake { WAKE_RESULT, WAKE_CANCELLED, WAKE_ERROR } Wake;

struct Task {
  Node node;
  Node *inner; /* the innermost scope or shield that it is in, or else `node` */
  Alarm alarm; /* a task waits in one place at a time, so one job serves for all of them */
  lua_State *thread;
  const TaskRole *role;
  const WaitKind *wait; /* NULL while it runs */
  void *waited;         /* the operation, promise or scope that it waits for */
  void *subject;        /* the promise that takes its outcome; `alarm.job.values` keeps it alive */
  Slot anchor;          /* keeps `thread` alive */
  Slot trace;           /* the error now passing through it, and the traceback so far */
  uint16_t refusals;    /* waits refused while the loop was failing */
  uint8_t wake;         /* a Wake */
  bool is_woken : 1;
  bool in_tree : 1;
  bool trace_is_whole : 1; /* `trace` already has this task's own frames */
};

/* Takes an idle task or makes one. Nothing may raise between this and `task_start`. */
Task *task_new(lua_State *L, Loop *loop, const TaskRole *role, Origin origin);
/* Pops a function and its `count` arguments, and runs it until it ends or first waits. */
void task_start(lua_State *L, Loop *loop, Task *task, int count);
/* Pops a function and its `count` arguments, and runs it as a callback: a task with no parent,
 * whose error is unhandled. For use in a job's `run`. */
void task_call(lua_State *L, Loop *loop, Origin origin, int count);
/* Runs a woken task on, until it ends or waits again. */
void task_resume(lua_State *L, Loop *loop, Task *task);
/* Ends a waiting task that cannot be resumed, with the error on top of the stack. */
void task_abandon(lua_State *L, Loop *loop, Task *task);
/* The node that a new scope or child of `task` goes under. */
Node *task_inner(Loop *loop, Task *task);
/* Raises ELOOP if another task cannot be started from here. */
void task_check_depth(lua_State *L, const Loop *loop);
void tasks_free(Loop *loop);

static inline Task *task_of(Job *job) {
  return CONTAINER_OF(job, Task, alarm.job);
}

#endif
