package panics

import (
	"cmp"
	"fmt"
	"runtime/debug"

	"github.com/ndbridge/ndbridge/internal/checked"
	"github.com/ndbridge/ndbridge/internal/system"
)

// OnFault runs access, and turns a memory fault into an error that wraps
// EFAULT, as a system call would. Other panics go on.
func OnFault(access func()) (err error) {
	previous := debug.SetPanicOnFault(true)
	defer func() {
		debug.SetPanicOnFault(previous)
		cause := recover()
		if fault, ok := cause.(interface{ Addr() uintptr }); ok {
			why := cmp.Or(checked.Explain(cause), "was a mapped file cut short?")
			err = fmt.Errorf("%w %#x: %s", system.ErrFault, fault.Addr(), why)
		} else if cause != nil {
			panic(cause)
		}
	}()
	access()
	return nil
}
