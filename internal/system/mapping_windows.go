package system

import (
	"errors"
	"fmt"
	"math"
	"os"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/ndbridge/ndbridge/internal/sentinel"
)

// MapZeros commits fresh memory.
func MapZeros(size int64) (Mapping, error) {
	var address uintptr
	if size <= math.MaxInt {
		address, _ = windows.VirtualAlloc(0, uintptr(size), windows.MEM_RESERVE|windows.MEM_COMMIT, windows.PAGE_READWRITE)
	}
	if address == 0 {
		return Mapping{}, fmt.Errorf("%w: cannot map %d bytes", sentinel.ErrOutOfMemory, size)
	}
	start := *(*unsafe.Pointer)(unsafe.Pointer(&address))
	return Mapping{start, start, uintptr(size)}, nil
}

// MapPages is [MapZeros].
func MapPages(size int64) (Mapping, error) { return MapZeros(size) }

// MapFile is not supported, since Windows would not let a mapped file be replaced.
func MapFile(*os.File, int64) (Mapping, error) {
	return Mapping{}, fmt.Errorf("mapping a file on this system: %w", errors.ErrUnsupported)
}

// Unmap gives the memory back. It drops any failure, on which no caller could act.
func (m Mapping) Unmap() { _ = windows.VirtualFree(uintptr(m.start), 0, windows.MEM_RELEASE) }
