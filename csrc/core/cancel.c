#include "core/cancel.h"

#include "core/scope.h"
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

static bool is_owned(const Loop *loop, const Node *node) {
  return loop_owns(loop, node->task->alarm.job.origin);
}

void cancel_owned(lua_State *L, Loop *loop) {
  Node *root = &loop->top.node;
  for (Node *node = root; node; node = tree_next(root, node))
    if (node->shields == 0 && is_owned(loop, node)) mark(L, loop, node);
}

void cancel_evict_below(lua_State *L, Loop *loop, Node *top) {
  for (Node *node = tree_next(top, top); node; node = tree_next(top, node)) {
    if (node->task == &loop->top || !is_owned(loop, node)) continue;
    node->task->is_evicted = true;
    mark(L, loop, node);
  }
}

void cancel_everything(lua_State *L, Loop *loop) {
  cancel_evict_below(L, loop, &loop->top.node);
  for (Node *node = loop->top.inner; node != &loop->top.node;
       node = CONTAINER_OF(node, Scope, node)->outer)
    mark(L, loop, node);
}
