/* What stays open: files, watchers and the like, which the loop closes when it fails or ends. */
#ifndef TIDE_RESOURCE_H
#define TIDE_RESOURCE_H

#include "core/loop.h"

typedef struct Resource Resource;

typedef struct ResourceKind {
  const char *name; /* as `tide.active` shows it */
  /* Closes it without waiting, dropping what is unsent. It is already out of the loop's list. May
   * release slots, but may neither raise nor run a script. */
  void (*close)(lua_State *L, Resource *resource);
} ResourceKind;

struct Resource {
  Link link;
  const ResourceKind *kind;
  Origin origin;
  bool is_open, holds_loop;
};

/* Never raises. `origin_here` gives the origin. A new resource does not keep the loop alive. */
void resource_open(Loop *loop, Resource *resource, const ResourceKind *kind, Origin origin);
/* Sets whether an open resource keeps the loop alive. */
void resource_hold(Loop *loop, Resource *resource, bool holds);
/* Takes it out of the loop's list, without calling `close`. Harmless if it is not open. */
void resource_forget(Loop *loop, Resource *resource);
/* Forgets an open resource and calls its `close`. Harmless if it is not open. */
void resource_close(lua_State *L, Loop *loop, Resource *resource);
/* Closes those that the loop's owner has. */
void resources_close_all(lua_State *L, Loop *loop);
bool resources_hold_loop(Loop *loop);

/* A service is made once for a loop, on first use, and lasts as long: the thread pool, say. */
typedef struct ServiceKind {
  size_t size;
  /* Sets up zeroed memory. Returns 0 or a libuv error code. */
  int (*open)(Loop *loop, void *service);
  /* Called as the Lua state closes, after every operation was aborted and every resource closed,
   * while Lua's strings still exist. The memory lasts until the last libuv callback has run. */
  void (*close)(void *service);
} ServiceKind;

void *service_of(lua_State *L, const ServiceKind *kind);
void services_close(Loop *loop);
void services_free(Loop *loop);

#endif
