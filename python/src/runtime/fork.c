/* The extension's one fork handler. glibc runs it inside fork, and so in the child before all
 * that os.register_at_fork has. Each step only resets its own file's state, and runs no Python. */
#include "runtime/runtime.h"

/* Python.h comes first. */
#include <pthread.h>

static void in_child(void) {
  /* The runtimes are dead. First of all, no signal may be passed to them. */
  signals_after_fork();
  profile_after_fork();
  libraries_after_fork();
  /* So are the other threads, with whatever they held or had begun. */
  turns_after_fork();
  visits_after_fork();
  exit_after_fork();
  release_after_fork();
  /* The parent's records and budgets stay with the parent. */
  logs_after_fork();
  settings_after_fork();
}

int init_forks(void) {
  if (pthread_atfork(visits_before_fork, visits_after_fork_in_parent, in_child) == 0) return 0;
  PyErr_NoMemory();
  return -1;
}
