package call

/*
#include "private/started_call.h"

static inline void finish_started(ndb_started_call *s, ndb_status status) { s->finished(s, status); }
*/
import "C"

import "sync"

var (
	// started has a channel for each such call, which is closed to cancel it.
	started sync.Map
	// Calls that end together wait here as goroutines. Waiting in C for the caller's lock, each
	// would take a thread. Canceled ones have more room, since they may have to close an object.
	waking, discarding = make(chan struct{}, 1), make(chan struct{}, 64)
)

//export ndb_call_start
func ndb_call_start(s *C.ndb_started_call) { //nolint:revive,staticcheck // Its name in C.
	canceled := make(chan struct{})
	started.Store(s, canceled)
	go func() {
		status := C.ndb_status(statusFailed)
		defer func() { // Even after runtime.Goexit.
			started.Delete(s)
			line := waking
			if isClosed(canceled) {
				line = discarding
			}
			line <- struct{}{}
			C.finish_started(s, status)
			<-line
		}()
		status = serve(&s.call, canceled)
	}()
}

//export ndb_call_cancel
func ndb_call_cancel(s *C.ndb_started_call) { //nolint:revive,staticcheck // Its name in C.
	if canceled, ok := started.LoadAndDelete(s); ok {
		close(canceled.(chan struct{}))
	}
}

func isClosed(canceled <-chan struct{}) bool {
	if canceled == nil {
		return false
	}
	select {
	case <-canceled:
		return true
	default:
		return false
	}
}
