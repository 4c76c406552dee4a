//go:build !cgo

package ndarray

import (
	"math"
	"unsafe"
)

// minMapped is the size from which an allocation gets a mapping of its own.
const minMapped = minHugePaged

// heapAlloc refuses 2 GiB, since Go ends the process when its heap runs out. So much comes
// here only on a system that cannot map memory, such as WebAssembly.
func heapAlloc(size int64) unsafe.Pointer {
	if size > math.MaxInt32 {
		return nil
	}
	return unsafe.Pointer(&make([]byte, size)[0])
}

func heapFree(unsafe.Pointer) {}
