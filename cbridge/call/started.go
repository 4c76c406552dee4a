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
	// finishing makes calls that end together wait for the caller's lock as goroutines. In C, each
	// would take a thread.
	finishing sync.Mutex
)

//export ndb_call_start
func ndb_call_start(s *C.ndb_started_call) { //nolint:revive,staticcheck // Its name in C.
	canceled := make(chan struct{})
	started.Store(s, canceled)
	go func() {
		status := C.ndb_status(statusFailed)
		defer func() { // Even after runtime.Goexit.
			started.Delete(s)
			finishing.Lock()
			defer finishing.Unlock()
			C.finish_started(s, status)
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
