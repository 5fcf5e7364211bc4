/* The recording of a run. It is a log of plain events, which lua/tide/trace joins into entries by
 * the addresses of their jobs, so that a job needs no room for it. Callers test `loop->trace`
 * first. */
#ifndef TIDE_TRACE_H
#define TIDE_TRACE_H

#include "core/loop.h"

typedef struct Trace Trace;

/* Something was scheduled, started or began to wait. `label` is a path or a host, or NULL. */
void trace_queued(Loop *loop, const Job *job, const char *kind, const char *label);
/* A task, whose job this is, began to wait for the operation that was queued last. */
void trace_joined(Loop *loop, const Job *job);
/* What a job waited for has come, by the doing of the job that is running. */
void trace_ready(Loop *loop, const Job *job);
/* Runs a job between the events of its beginning and its end. */
void trace_run(lua_State *L, Loop *loop, Job *job);
/* The same two for code that is no job: the top level, and the start of the main task. */
void trace_begin(lua_State *L, Loop *loop, Job *job, const char *kind);
void trace_end(lua_State *L, Loop *loop);

/* Any thread may call these three. `reply` is the job that the work will post. */
Trace *trace_retain(Trace *trace);
void trace_release(Trace *trace);
void trace_work(Trace *trace, const Job *reply, double began, double ended);

/* Adds `trace` to the module table on top of the stack. */
void trace_open(lua_State *L);

#endif
