#include "core/tree.h"

static void make_brackets(Node *node, Task *task) {
  node->open.opens = true;
  node->close.opens = false;
  node->task = task;
}

void tree_init_root(Node *root, Task *task) {
  make_brackets(root, task);
  list_init(&root->open.link);
  list_append(&root->open.link, &root->close.link);
}

void tree_add(Node *parent, Node *node, Task *task) {
  make_brackets(node, task);
  node->scope = parent->scope;
  node->shields = parent->shields;
  node->cancelled = parent->cancelled;
  list_append(&parent->close.link, &node->open.link);
  list_append(&parent->close.link, &node->close.link);
}

void tree_remove(Node *node) {
  list_remove(&node->open.link);
  list_remove(&node->close.link);
}

void tree_move_children(Node *from, Node *to) {
  while (tree_has_children(from)) list_append(&to->close.link, list_take_first(&from->open.link));
}

static Node *first_opening(const Node *top, Link *link) {
  for (; link != &top->close.link; link = link->next)
    if (CONTAINER_OF(link, Bracket, link)->opens) return CONTAINER_OF(link, Node, open.link);
  return NULL;
}

Node *tree_next(const Node *top, const Node *node) {
  return first_opening(top, node->open.link.next);
}

Node *tree_skip(const Node *top, const Node *node) {
  return first_opening(top, node->close.link.next);
}
