// Package checked is the checked mode. It makes the processor fault when a slice of tensor
// memory is used after that was freed, or a read-only one is written, and explains the fault.
//
//   - Each array gets pages of its own. Once freed, they stay mapped for a while, with no
//     access (quarantine.go).
//   - A caller's tensor cannot be protected, so a call works on a copy that is kept equal
//     to it (copies.go).
//   - A table says what each protected region was (regions.go). A signal handler prints
//     that (report.c), since Go has no hook for a fault that ends the process.
//
// Only Unix has all this. Elsewhere [Reserve] refuses, and nothing is protected.
package checked

import (
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
)

// On reports whether the mode is on. It never changes.
var On = race || !slices.Contains([]string{"", "0"}, os.Getenv("NDBRIDGE_CHECK"))

// CatchFaults makes a fault on this goroutine a panic, if the mode is on.
func CatchFaults() {
	if On {
		debug.SetPanicOnFault(true)
	}
}

// maxReserved and maxQuarantined keep a library well below Linux's 65,530 mappings.
const maxReserved = 16384

var (
	reserved atomic.Int64
	warnFull = sync.OnceFunc(func() {
		fmt.Fprintf(os.Stderr, "ndbridge: checked mode: %d arrays are open, so new ones go unchecked until some are closed\n", maxReserved)
	})
)

// Reserve asks for leave to make a mapping that only this mode needs. If it is given,
// call [Unreserve] when the mapping goes.
func Reserve() bool {
	if !canProtect {
		return false
	}
	if reserved.Add(1) <= maxReserved {
		return true
	}
	Unreserve()
	warnFull()
	return false
}

// Unreserve undoes [Reserve].
func Unreserve() { reserved.Add(-1) }
