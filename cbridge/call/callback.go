package call

/*
#include <stdlib.h>

#include "private/call.h"

// The callbacks of which one is running on this thread, innermost first.
static __thread uintptr_t enclosing;

static uintptr_t enclosing_callbacks(void) { return enclosing; }

typedef struct {
  ndb_status status;
  ndb_callback_reply reply;
} callback_outcome;

static callback_outcome call_back(ndb_callback callback, uintptr_t group, void *arguments, void *results) {
  callback_outcome outcome = {0};
  uintptr_t outer = enclosing;
  enclosing = group;
  outcome.status = callback.invoke(&callback, arguments, results, &outcome.reply);
  enclosing = outer;
  return outcome;
}
*/
import "C"

import (
	"errors"
	"fmt"
	"runtime/cgo"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/ndbridge/ndbridge/cbridge/internal/cabi"
	"github.com/ndbridge/ndbridge/internal/checked"
	"github.com/ndbridge/ndbridge/ndarray"
)

// callbacks is what the callbacks of one call share. Its methods accept nil, which is none.
type callbacks struct {
	handle cgo.Handle
	outer  *callbacks // Those under one of which the call was made.
	depth  int
	// These are set before the function runs.
	objects  []*object // The call's arguments.
	iterator *Iterator
	cancel   func()

	mu      sync.Mutex
	revoked bool
	fatal   error // A failure that Go cannot handle, and that so is the call's.
	running sync.WaitGroup
}

// maxNesting stops a runaway recursion through Go and its caller. Each level may take
// a thread, on which Python's own limit starts anew.
const maxNesting = 500

// callsWithCallbacks spares other calls a look at the thread.
var callsWithCallbacks atomic.Int64

// enclosingCallbacks returns those of which one has called Go on this thread.
func enclosingCallbacks() *callbacks {
	if callsWithCallbacks.Load() == 0 {
		return nil
	}
	if handle := C.enclosing_callbacks(); handle != 0 {
		return cgo.Handle(handle).Value().(*callbacks)
	}
	return nil
}

func newCallbacks() *callbacks {
	s := &callbacks{outer: enclosingCallbacks()}
	if s.outer != nil {
		s.depth = s.outer.depth + 1
	}
	s.handle = cgo.NewHandle(s)
	callsWithCallbacks.Add(1)
	return s
}

// holdUp reports whether an object or an iterator stays in use until one of these
// callbacks has returned, so that a wait for it under them would never end.
func (s *callbacks) holdUp(value any) bool {
	for ; s != nil; s = s.outer {
		if value == any(s.iterator) || slices.ContainsFunc(s.objects, func(o *object) bool { return o.value == value }) {
			return true
		}
	}
	return false
}

func (s *callbacks) cancelOnFailure(cancel func()) {
	if s != nil {
		s.cancel = cancel
	}
}

var errLateCallback error = &refusal{ndarray.ErrClosed, "a callback was called after its call had returned"}

// enter counts the caller among those running, unless it returns an error.
func (s *callbacks) enter() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.revoked:
		return errLateCallback
	case s.fatal != nil:
		return s.fatal
	}
	s.running.Add(1)
	return nil
}

func (s *callbacks) fail(err error) {
	s.mu.Lock()
	if s.fatal == nil {
		s.fatal = err
	}
	s.mu.Unlock()
	if s.cancel != nil {
		s.cancel()
	}
}

func (s *callbacks) failure() error {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.fatal
}

// revoke makes every later invocation fail.
func (s *callbacks) revoke() {
	if s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.revoked = true
	}
}

// end revokes the callbacks, waits for those that are running, and returns their failure.
func (s *callbacks) end() error {
	if s == nil {
		return nil
	}
	s.revoke()
	s.running.Wait()
	s.handle.Delete()
	callsWithCallbacks.Add(-1)
	return s.failure()
}

// Callback is a function of the caller's.
type Callback struct {
	*callbacks
	target                   C.ndb_callback
	function                 *Function
	param                    int
	argumentSize, resultSize int
	returnsError             bool
}

// Callback reads one, whose arguments and results have the given sizes.
func (c *Call) Callback(param int, s Slot, argumentSize, resultSize int, returnsError bool) *Callback {
	if c.callbacks == nil {
		c.callbacks = newCallbacks()
	}
	if s.IsNull() {
		c.refuse(param, cabi.Argument, "the function is NULL")
	} else if c.callbacks.depth > maxNesting {
		c.refuse(param, statusFailed, "calls and callbacks are nested more than %d deep", maxNesting)
	}
	return &Callback{c.callbacks, Get[C.ndb_callback](s), c.function, param, argumentSize, resultSize, returnsError}
}

// callbackError is the failure of the caller's function.
type callbackError struct {
	message string
	status  cabi.Status
	number  uint32 // By which the caller knows it again.
}

func (e *callbackError) Error() string { return e.message }
func (e *callbackError) Unwrap() error { return e.status }

// Invoke writes the arguments, calls the function, and reads its results. Any goroutine
// may call it at any time. If the func has no error result with which Go could learn of
// a failure, the call fails.
func (f *Callback) Invoke(write func(*Results, Slot), read func(*Call, Slot)) error {
	if err := f.enter(); err != nil {
		return err
	}
	defer f.running.Done()
	err := f.invoke(write, read)
	if err != nil && (!f.returnsError || errors.Is(err, statusCanceled)) {
		f.fail(err)
	}
	return err
}

func (f *Callback) invoke(write func(*Results, Slot), read func(*Call, Slot)) error {
	name := f.function.Name + "(" + f.function.Params[f.param].Name + ")"
	arguments := &Results{lends: true}
	arguments.reset(f.argumentSize)
	first := arguments.Begin(nil)
	write(arguments, first)
	if arguments.closeArrays(); arguments.err != nil {
		arguments.discard()
		return fmt.Errorf("%s: cannot pass an argument: %w", name, arguments.err)
	}
	results := Slot{unsafe.Pointer(&make([]uint64, f.resultSize/8+1)[0])}
	checked.Sync()
	outcome := C.call_back(f.target, C.uintptr_t(f.handle), first.at, results.at)
	checked.Sync()
	if !outcome.reply.took_arguments {
		defer arguments.discard()
	}
	if outcome.status != C.NDB_OK {
		err := &callbackError{C.GoString(outcome.reply.message), cabi.Status(outcome.status), uint32(outcome.reply.failure)}
		if C.free(unsafe.Pointer(outcome.reply.message)); err.message == "" {
			err.message = fmt.Sprintf("%s: the callback failed with status %d", name, outcome.status)
		}
		return err
	}
	return readOwned(f.function, results, read)
}
