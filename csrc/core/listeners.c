/* The table's keys, where an address is a light userdata that no script can have:
 *
 *   name -> Event      &event -> name      &listener -> Listener      &listener.link -> its call */
#include "core/listeners.h"

const ObjectType listener_type = {.name = "tide.listener"};

static Listener *listener_at(Link *link) {
  return CONTAINER_OF(link, Listener, link);
}

/* Pushes the table, and returns the event or NULL. */
static inline Event *find_event_of(lua_State *L, Emitter *emitter) {
  lua_getiuservalue(L, EMITTER, 1);
  Event *recent = emitter->recent;
  if (recent && recent->name && recent->name == lua_topointer(L, EVENT_NAME)) return recent;
  lua_pushvalue(L, EVENT_NAME);
  lua_rawget(L, -2);
  emitter->recent = lua_touserdata(L, -1);
  lua_pop(L, 1);
  return emitter->recent;
}

static Emitter *emitter_of(lua_State *L) {
  return lua_touserdata(L, EMITTER);
}

static Event *find_event(lua_State *L) {
  return find_event_of(L, emitter_of(L));
}

Listener *listener_new(lua_State *L, int index) {
  Listener *listener = object_new(L, &listener_type, sizeof *listener, 1);
  lua_pushvalue(L, index);
  lua_setiuservalue(L, -2, 1);
  return listener;
}

/* Pushes the table. Making the event may run a finalizer that makes it too, hence the second look.
 */
static Event *provide_event(lua_State *L) {
  Event *event = find_event(L);
  if (event) return event;
  Event *fresh = lua_newuserdatauv(L, sizeof *fresh, 0);
  event = find_event(L);
  if (!event) {
    event = fresh;
    *event = (Event){.name = lua_topointer(L, EVENT_NAME)};
    list_init(&event->listeners);
    lua_pushvalue(L, EVENT_NAME);
    lua_rawsetp(L, -2, event);
    lua_pushvalue(L, EVENT_NAME);
    lua_pushvalue(L, -3);
    lua_rawset(L, -3);
    list_append(&emitter_of(L)->events, &event->link);
  }
  lua_pop(L, 2);
  return event;
}

Event *listeners_add(lua_State *L, bool goes_first) {
  int index = lua_gettop(L);
  Listener *listener = lua_touserdata(L, index);
  Event *event = provide_event(L);
  if (listener->is_once)
    lua_pushvalue(L, index);
  else
    lua_getiuservalue(L, index, 1);
  lua_rawsetp(L, -2, &listener->link);
  lua_pushvalue(L, index);
  lua_rawsetp(L, -2, listener);
  lua_pop(L, 1);
  list_append(goes_first ? event->listeners.next : &event->listeners, &listener->link);
  listener->event = event;
  event->count++;
  event->once_count += listener->is_once;
  event->quiet_count += listener->is_quiet;
  return event;
}

static void clear_key(lua_State *L, const void *key) {
  lua_pushnil(L);
  lua_rawsetp(L, -2, key);
}

static void remove_event(lua_State *L, Event *event) {
  emitter_of(L)->recent = NULL;
  list_remove(&event->link);
  clear_key(L, event);
  lua_pushvalue(L, EVENT_NAME);
  lua_pushnil(L);
  lua_rawset(L, -3);
}

bool listeners_remove(lua_State *L, int index) {
  Listener *listener = lua_touserdata(L, index);
  Event *event = find_event(L);
  bool has_it = lua_rawgetp(L, -1, listener) != LUA_TNIL && listener->event == event;
  lua_pop(L, 1);
  if (has_it) {
    list_remove(&listener->link);
    clear_key(L, &listener->link);
    clear_key(L, listener);
    event->quiet_count -= listener->is_quiet;
    event->once_count -= listener->is_once;
    if (--event->count == 0) remove_event(L, event);
  }
  lua_pop(L, 1);
  return has_it;
}

static inline const Event *push_each(lua_State *L, Emitter *emitter, bool as_calls) {
  const Event *event = find_event_of(L, emitter);
  if (!event || event->count == 0) return NULL;
  if (event->count > 4) luaL_checkstack(L, event->count + LUA_MINSTACK, "too many listeners");
  int table = -1;
  for (Link *link = event->listeners.next; link != &event->listeners; link = link->next)
    lua_rawgetp(L, table--, as_calls ? (void *)link : (void *)listener_at(link));
  return event;
}

const Event *listeners_push_calls(lua_State *L, Emitter *emitter) {
  return push_each(L, emitter, true);
}

int listeners_push(lua_State *L) {
  const Event *event = push_each(L, emitter_of(L), false);
  return event ? event->count : 0;
}

bool listeners_push_last(lua_State *L, int index) {
  Event *event = find_event(L);
  if (!event) return false;
  for (Link *link = event->listeners.previous; link != &event->listeners; link = link->previous) {
    lua_rawgetp(L, -1, listener_at(link));
    lua_getiuservalue(L, -1, 1);
    bool is_match = lua_rawequal(L, -1, index);
    lua_pop(L, is_match ? 1 : 2);
    if (is_match) return true;
  }
  return false;
}

void listeners_push_names(lua_State *L) {
  Emitter *emitter = emitter_of(L);
  lua_newtable(L);
  lua_getiuservalue(L, EMITTER, 1);
  lua_Integer count = 0;
  for (Link *link = emitter->events.next; link != &emitter->events; link = link->next) {
    lua_rawgetp(L, -1, CONTAINER_OF(link, Event, link));
    lua_rawseti(L, -3, ++count);
  }
  lua_pop(L, 1);
}
