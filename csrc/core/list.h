/* Intrusive circular lists. Linking never allocates, so it is safe in library callbacks. */
#ifndef TIDE_LIST_H
#define TIDE_LIST_H

#include <stdbool.h>
#include <stddef.h>

/* Both a list's head and a member's link. An empty list points at itself. */
typedef struct Link {
  struct Link *next, *previous;
} Link;

#define CONTAINER_OF(pointer, Type, field)                                                         \
  ((Type *)(void *)((char *)(pointer)-offsetof(Type, field)))

static inline void list_init(Link *list) {
  list->next = list->previous = list;
}

static inline bool list_is_empty(const Link *list) {
  return list->next == list;
}

/* Puts `link` just before `list`: at the end of a list, or ahead of a member. */
static inline void list_append(Link *list, Link *link) {
  link->next = list;
  link->previous = list->previous;
  list->previous->next = link;
  list->previous = link;
}

/* Leaves `link` as an empty list, so removing it again is harmless. */
static inline void list_remove(Link *link) {
  link->previous->next = link->next;
  link->next->previous = link->previous;
  list_init(link);
}

/* Removes the first member of a list that has one. */
static inline Link *list_take_first(Link *list) {
  Link *first = list->next;
  list->next = first->next;
  first->next->previous = list;
  list_init(first);
  return first;
}

/* Moves all of `from` to the end of `to`. */
static inline void list_move_all(Link *to, Link *from) {
  if (list_is_empty(from)) return;
  from->next->previous = to->previous;
  to->previous->next = from->next;
  from->previous->next = to;
  to->previous = from->previous;
  list_init(from);
}

#endif
