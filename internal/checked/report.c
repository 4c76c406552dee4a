// clang-format off
//go:build unix
// clang-format on

#include "report.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct region {
  _Atomic uintptr_t start, end;
  const char *_Atomic mistake, *_Atomic place;
} region;

static region *regions;
static size_t region_count;
static struct sigaction behind_segv, behind_bus; /* macOS reports a protected page by SIGBUS. */

void ndb_set_region(size_t slot, uintptr_t start, uintptr_t end, const char *mistake,
                    const char *place) {
  if (slot >= region_count) return;
  region *r = &regions[slot];
  r->end = 0; /* It matches nothing while it changes. */
  r->start = start;
  r->mistake = mistake;
  r->place = place;
  r->end = end;
}

static void print(const char *text) {
  ssize_t ignored = text ? write(STDERR_FILENO, text, strlen(text)) : 0;
  (void)ignored;
}

static void on_fault(int number, siginfo_t *info, void *context) {
  int saved_errno = errno;
  uintptr_t address = (uintptr_t)info->si_addr;
  for (region *r = regions; r < regions + region_count; r++) {
    if (r->start <= address && address < r->end) {
      print(r->mistake);
      print(r->place);
      break;
    }
  }
  errno = saved_errno;
  (number == SIGSEGV ? &behind_segv : &behind_bus)->sa_sigaction(number, info, context);
}

static void go_in_front(int number, struct sigaction *behind) {
  if (sigaction(number, NULL, behind) != 0 || !(behind->sa_flags & SA_SIGINFO)) return;
  struct sigaction front = *behind; /* Go's flags and mask. */
  front.sa_sigaction = on_fault;
  sigaction(number, &front, NULL);
}

void ndb_report_faults(size_t capacity) {
  if (!(regions = calloc(capacity, sizeof *regions))) return;
  region_count = capacity;
  go_in_front(SIGSEGV, &behind_segv);
  go_in_front(SIGBUS, &behind_bus);
}
