// Package panics turns a panic into an error that keeps its stack.
package panics

import (
	"fmt"
	"runtime/debug"

	"github.com/ndbridge/ndbridge/internal/checked"
)

// Error is a recovered panic.
type Error struct {
	cause any
	stack []byte
}

// New records what recover returned, and the stack. Call it from the deferred
// function, where the stack still shows the place of the panic. A nil cause
// stands for [runtime.Goexit]. An Error that was raised again keeps its first stack.
func New(cause any) *Error {
	if err, ok := cause.(*Error); ok {
		return err
	}
	if cause == nil {
		cause = "runtime.Goexit was called"
	}
	if mistake := checked.Explain(cause); mistake != "" {
		cause = mistake
	}
	return &Error{cause, debug.Stack()}
}

func (e *Error) Error() string { return fmt.Sprintf("panic: %v\n\n%s", e.cause, e.stack) }
