/* The sorted ranges form a treap: a search tree by start, and a heap by a hash of each node's
 * address, which keeps it balanced. */
#include "exchange/ranges.h"

#include <stddef.h>

static uint64_t priority(const range *node) {
  uint64_t hash = (uintptr_t)node * 0x9E3779B97F4A7C15u;
  return (hash ^ hash >> 32) * 0x9E3779B97F4A7C15u;
}

static bool is_before(const range *a, const range *b) {
  return a->start != b->start ? a->start < b->start : (uintptr_t)a < (uintptr_t)b;
}

static range *with_reach(range *node) {
  node->reach = node->end;
  if (node->left && node->left->reach > node->reach) node->reach = node->left->reach;
  if (node->right && node->right->reach > node->reach) node->reach = node->right->reach;
  return node;
}

/* All of the first tree is before all of the second. */
static range *join(range *first, range *second) {
  if (!first || !second) return first ? first : second;
  if (priority(first) > priority(second)) {
    first->right = join(first->right, second);
    return with_reach(first);
  }
  second->left = join(first, second->left);
  return with_reach(second);
}

/* Parts a tree into the nodes before a key and those after it. The key itself is left out. */
static void split(range *tree, const range *key, range **before, range **after) {
  if (!tree || tree == key) {
    *before = tree ? tree->left : NULL;
    *after = tree ? tree->right : NULL;
  } else if (is_before(tree, key)) {
    split(tree->right, key, &tree->right, after);
    *before = with_reach(tree);
  } else {
    split(tree->left, key, before, &tree->left);
    *after = with_reach(tree);
  }
}

void add_range(range_set *set, range *added) {
  added->reach = 0;
  added->left = NULL;
  if ((added->right = set->unsorted)) added->right->left = added;
  set->unsorted = added;
}

void remove_range(range_set *set, range *removed) {
  if (removed->reach) {
    range *before, *after;
    split(set->root, removed, &before, &after);
    set->root = join(before, after);
    return;
  }
  if (removed->right) removed->right->left = removed->left;
  *(removed->left ? &removed->left->right : &set->unsorted) = removed->right;
}

static void visit_tree(range *tree, uintptr_t start, uintptr_t end, void (*visit)(range *, void *),
                       void *context) {
  for (; tree && tree->reach > start; tree = tree->right) {
    visit_tree(tree->left, start, end, visit, context);
    if (tree->start >= end) return;
    if (tree->end > start) visit(tree, context);
  }
}

void visit_overlaps(range_set *set, uintptr_t start, uintptr_t end, void (*visit)(range *, void *),
                    void *context) {
  for (range *node, *before, *after; (node = set->unsorted);) {
    set->unsorted = node->right;
    node->left = node->right = NULL;
    split(set->root, node, &before, &after);
    set->root = join(join(before, with_reach(node)), after);
  }
  visit_tree(set->root, start, end, visit, context);
}
