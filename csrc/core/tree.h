/* The tree of tasks, scopes and shields, stored as one list in which each node is a pair of
 * brackets around its descendants. Taking a pair out hands the children to the grandparent in
 * constant time, and a subtree is walked without recursion, however deep it is. */
#ifndef TIDE_TREE_H
#define TIDE_TREE_H

#include "core/job.h"

typedef struct Scope Scope;

typedef struct Bracket {
  Link link;
  bool opens;
} Bracket;

typedef struct Node {
  Bracket open, close;
  Task *task;       /* the task that this is, or that runs inside this scope or shield */
  Scope *scope;     /* the nearest scope, which for a scope is itself */
  uint32_t shields; /* how many shields stand around it; cancellation never crosses one */
  bool cancelled;
} Node;

void tree_init_root(Node *root, Task *task);
/* Adds `node` as the last child. It takes the parent's scope, shields and cancellation. */
void tree_add(Node *parent, Node *node, Task *task);
void tree_remove(Node *node);
void tree_move_children(Node *from, Node *to);
/* The descendant of `top` that comes after `node`, or NULL. Start with `node` equal to `top`. */
Node *tree_next(const Node *top, const Node *node);
/* The same, passing over the descendants of `node`. */
Node *tree_skip(const Node *top, const Node *node);

static inline bool tree_has_children(const Node *node) {
  return node->open.link.next != &node->close.link;
}

#endif
