/* HTTP transfers on libcurl's multi interface. One transfer is one request and its response:
 * redirects, timeouts and queueing are the Lua module's. */
#ifndef TIDE_CURL_H
#define TIDE_CURL_H

#include <curl/curl.h>

#include "ext/part.h"

enum { IDLE_HANDLE_LIMIT = 128 };

/* A service. */
typedef struct Multi {
  Loop *loop;
  CURLM *handle;
  struct Watch **watches; /* by descriptor */
  size_t watch_capacity;
  Link changed,
      resting; /* watches that libuv has to be told of, and those that libcurl is done with */
  Job chores;
  Alarm timer;
  long timeout; /* what libcurl last asked for */
  bool has_new_timeout;
  long transfers, connection_limit;
  CURL *idle[IDLE_HANDLE_LIMIT];
  int idle_count;
} Multi;

Multi *multi_of(lua_State *L);
/* A handle that is new or was used before; NULL if memory is short. */
CURL *multi_take_handle(Multi *multi);
/* One that has options beyond those which every transfer sets is not used again. */
void multi_give_handle(Multi *multi, CURL *handle, bool is_plain);
bool multi_add(Multi *multi, CURL *handle);
void multi_remove(Multi *multi, CURL *handle);
/* Asks for the work that may not be done within a callback of libcurl, in the next I/O phase. */
void multi_ask_for_chores(Multi *multi);

/* Cookies that several transfers share. */
typedef struct Jar {
  CURLSH *share;
  int references;
} Jar;

/* The jar at `index`, with a new reference; NULL for nil. */
Jar *jar_take(lua_State *L, int index);
void jar_release(Jar *jar);
void jars_open(lua_State *L);

typedef struct Transfer {
  Object object;
  Resource resource;
  Multi *multi;
  CURL *handle;
  struct curl_slist *request_headers;
  Jar *jar;
  Op *waiter;
  Buffer head, body;
  double max_body, received;
  long status, system_error;
  CURLcode result;
  const char *refusal; /* the code for a failure that tide brought about */
  bool is_added, is_done, is_plain, has_left, is_idempotent, streams, is_paused;
  char error[CURL_ERROR_SIZE];
} Transfer;

/* Sets the options that are the same for every transfer. */
void transfer_prepare_handle(CURL *handle);
/* Applies the request at `index` to the transfer. */
void transfer_configure(lua_State *L, Transfer *transfer, int index);
void transfer_finish(CURL *handle, CURLcode result);
void transfers_open(lua_State *L);

void urls_open(lua_State *L);

#endif
