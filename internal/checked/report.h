/* The signal handler that explains a fault in a protected region. */
#ifndef NDB_CHECKED_REPORT_H
#define NDB_CHECKED_REPORT_H

#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

/* Puts the handler in front of Go's, with room for so many regions. */
void ndb_report_faults(size_t capacity);

/* Describes one region, in two texts that last for good. The caller holds a lock. */
void ndb_set_region(size_t slot, uintptr_t start, uintptr_t end, const char *mistake,
                    const char *place);

#pragma GCC visibility pop

#endif
