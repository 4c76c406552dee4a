package call

/*
#include <signal.h>
#include <stdbool.h>

static bool host_took_sigpipe;

// The priority puts this before Go's constructor, which installs a handler of its own.
__attribute__((constructor(101))) static void look_at_sigpipe(void) {
  struct sigaction action;
  host_took_sigpipe = sigaction(SIGPIPE, 0, &action) == 0 && action.sa_handler != SIG_DFL;
}

static bool host_survives_sigpipe(void) { return host_took_sigpipe; }
*/
import "C"

import (
	"os"
	"os/signal"
	"syscall"
)

// Go ends the process when it writes to a broken standard output, even in a
// host that ignores SIGPIPE, as Python does. Asking for the signal makes that
// write fail with EPIPE. [signal.Ignore] would too, but would pass to every
// program that Go starts.
func init() {
	if C.host_survives_sigpipe() {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	}
}
