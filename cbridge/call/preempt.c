/* Go stops a running goroutine with SIGURG, and each Go library takes that signal for itself when
 * it loads. Those before it could then hang in a collection, so ours pass the signal on. */
#include <signal.h>
#include <stddef.h>

#include "private/block.h"

static struct sigaction earlier, own;

static void pass_to_both(int number, siginfo_t *info, void *context) {
  if (ndb_self.generation == 0) own.sa_sigaction(number, info, context); /* Not after a fork. */
  if (earlier.sa_flags & SA_SIGINFO)
    earlier.sa_sigaction(number, info, context);
  else
    earlier.sa_handler(number);
}

/* Go's constructor runs between these two: it has no priority, and comes first in the library. */
__attribute__((constructor(101))) static void before_go(void) { sigaction(SIGURG, NULL, &earlier); }

__attribute__((constructor)) static void after_go(void) {
  sigaction(SIGURG, NULL, &own);
  if (earlier.sa_handler == SIG_DFL || earlier.sa_handler == SIG_IGN ||
      earlier.sa_handler == own.sa_handler)
    return;
  struct sigaction both = own;
  both.sa_sigaction = pass_to_both;
  sigaction(SIGURG, &both, NULL);
}
