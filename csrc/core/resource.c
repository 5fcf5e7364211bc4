#include "core/resource.h"

#include <stdlib.h>

#include "core/error.h"

void resource_open(Loop *loop, Resource *resource, const ResourceKind *kind, Origin origin) {
  *resource = (Resource){.kind = kind, .origin = origin, .is_open = true};
  list_append(&loop->resources, &resource->link);
}

void resource_hold(Loop *loop, Resource *resource, bool holds) {
  if (!resource->is_open) return;
  loop_hold(loop, resource->origin, holds - resource->holds_loop);
  resource->holds_loop = holds;
}

void resource_forget(Loop *loop, Resource *resource) {
  if (!resource->is_open) return;
  resource_hold(loop, resource, false);
  list_remove(&resource->link);
  resource->is_open = false;
}

void resource_close(lua_State *L, Loop *loop, Resource *resource) {
  if (!resource->is_open) return;
  resource_forget(loop, resource);
  resource->kind->close(L, resource);
}

void resources_close_all(lua_State *L, Loop *loop) {
  /* Closing one may close others, so those that stay are set aside rather than stepped over. */
  Link spared;
  list_init(&spared);
  while (!list_is_empty(&loop->resources)) {
    Resource *resource = CONTAINER_OF(loop->resources.previous, Resource, link);
    if (loop_owns(loop, resource->origin)) {
      resource_close(L, loop, resource);
    } else {
      list_remove(&resource->link);
      list_append(spared.next, &resource->link);
    }
  }
  list_move_all(&loop->resources, &spared);
}

bool resources_hold_loop(Loop *loop) {
  for (Link *link = loop->resources.next; link != &loop->resources; link = link->next)
    if (CONTAINER_OF(link, Resource, link)->holds_loop) return true;
  return false;
}

typedef struct Service {
  Link link;
  const ServiceKind *kind;
  max_align_t memory[];
} Service;

static Service *service_at(Link *link) {
  return CONTAINER_OF(link, Service, link);
}

/* A loop has a handful, so a search is as quick as any look-up. */
void *service_of(lua_State *L, const ServiceKind *kind) {
  Loop *loop = loop_of(L);
  for (Link *link = loop->services.next; link != &loop->services; link = link->next)
    if (service_at(link)->kind == kind) return service_at(link)->memory;
  Service *service = loop_allocate(L, sizeof *service + kind->size);
  int status = kind->open(loop, service->memory);
  if (status < 0) {
    free(service);
    error_push_system(L, status, "start", NULL, NULL);
    error_raise_top(L);
  }
  service->kind = kind;
  list_append(&loop->services, &service->link);
  return service->memory;
}

void services_close(Loop *loop) {
  for (Link *link = loop->services.previous; link != &loop->services; link = link->previous)
    service_at(link)->kind->close(service_at(link)->memory);
}

void services_free(Loop *loop) {
  for (Link *link = loop->services.next, *next; link != &loop->services; link = next) {
    next = link->next;
    free(service_at(link));
  }
}
