/* What the files with signal handlers share. */
#ifndef NDB_SIGNALS_H
#define NDB_SIGNALS_H

#include "runtime/runtime.h"

/* Python.h comes first: it selects the GNU interfaces. */
#include <pthread.h>
#include <signal.h>

/* ---- signals.c. A signal handler may call these. ---- */

enum { MAX_RUNTIMES = 128 };

typedef void handler(int, siginfo_t *, void *);

static inline bool is_function(const struct sigaction *action) {
  return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

void call_handler(const struct sigaction *, int number, siginfo_t *, void *context);
/* The handler of the running Go library that has code at an address, or NULL. */
const struct sigaction *runtime_at(uintptr_t address);
bool has_runtimes(void);

/* ---- faults.c ---- */

/* Puts a guard in front of each fault handler that has none. */
void guard_faults(void);
void faults_after_load(void);

#endif
