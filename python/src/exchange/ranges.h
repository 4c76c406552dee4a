/* A set of address ranges, which finds those that overlap another. */
#ifndef NDB_RANGES_H
#define NDB_RANGES_H

#include <stdbool.h>
#include <stdint.h>

/* Its owner sets start and a greater end, and keeps it in place while it is in a set. */
typedef struct range {
  uintptr_t start, end;
  uintptr_t reach;            /* The greatest end in its subtree; 0 while it is unsorted. */
  struct range *left, *right; /* Its children, or its neighbours while it is unsorted. */
} range;

/* Most ranges leave before anyone searches, so they are only sorted by a search. */
typedef struct range_set {
  range *unsorted, *root;
} range_set;

static inline bool has_ranges(const range_set *set) { return set->unsorted || set->root; }
void add_range(range_set *, range *);
void remove_range(range_set *, range *);
/* The visitor must not change the set. */
void visit_overlaps(range_set *, uintptr_t start, uintptr_t end, void (*visit)(range *, void *),
                    void *context);

#endif
