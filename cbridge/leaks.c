/* Leak reports, on request and at exit. */
#include <stdbool.h>
#include <stdio.h>

#include "_cgo_export.h"

ndb_status ndb_track_leaks(int on) {
  NDB_TRY(ndb_check_runtime());
  ndbGoTrackLeaks(on);
  return NDB_OK;
}

ndb_status ndb_array_set_origin(ndb_array *array, const char *place) {
  NDB_REQUIRE(array);
  NDB_REQUIRE(place);
  NDB_TRY(ndb_check_runtime());
  ndbGoSetOrigin(array, (char *)place);
  return NDB_OK;
}

ndb_status ndb_leak_report(char **out) {
  NDB_REQUIRE_OUT(out);
  NDB_TRY(ndb_check_runtime());
  *out = ndbGoLeakReport();
  return *out ? NDB_OK : ndb_fail(NDB_ERR_OUT_OF_MEMORY, "cannot allocate the leak report");
}

static bool report_at_exit; /* Atomic. */

__attribute__((visibility("hidden"))) void ndb_print_leaks_at_exit(void) {
  __atomic_store_n(&report_at_exit, true, __ATOMIC_RELEASE);
}

/* Unlike an atexit handler, this runs after the program's own handlers and static
 * destructors, which may still release arrays. */
__attribute__((destructor)) static void print_leaks(void) {
  if (!__atomic_load_n(&report_at_exit, __ATOMIC_ACQUIRE)) return;
  char *report;
  if (ndb_leak_report(&report) != NDB_OK) return;
  if (*report) fprintf(stderr, "ndbridge: memory leaked at exit:\n%s", report);
  free(report);
}
