#include "core/cancel.h"

#include "core/wait.h"

static void mark(lua_State *L, Loop *loop, Node *node) {
  node->cancelled = true;
  if (node->task->inner == node) wait_cancel(L, loop, node->task);
}

void cancel_node(lua_State *L, Loop *loop, Node *node) {
  /* What is under a cancelled node was cancelled with it, or born so. */
  if (node->cancelled) return;
  mark(L, loop, node);
  for (Node *next = tree_next(node, node); next;) {
    bool is_reached = !next->cancelled && next->shields == node->shields;
    if (is_reached) mark(L, loop, next);
    next = is_reached ? tree_next(node, next) : tree_skip(node, next);
  }
}

void cancel_evict_below(lua_State *L, Loop *loop, Node *top) {
  for (Node *node = tree_next(top, top); node; node = tree_next(top, node)) {
    if (node->task == &loop->top) continue;
    node->task->is_evicted = true;
    mark(L, loop, node);
  }
}
