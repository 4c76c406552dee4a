//go:build unix

package system

import (
	"errors"
	"fmt"
	"math"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ndbridge/ndbridge/internal/checked"
	"github.com/ndbridge/ndbridge/internal/sentinel"
)

// MapZeros maps fresh memory, on huge pages where the system has them.
func MapZeros(size int64) (Mapping, error) {
	// The extra page lets the data start on one. It is never touched, and costs only address space.
	m, err := mapPages(-1, size+HugePageSize, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err == nil {
		m.Data = unsafe.Add(m.start, -uintptr(m.start)&(HugePageSize-1))
		PreferHugePages(unsafe.Slice((*byte)(m.Data), size))
	}
	return m, err
}

// MapPages maps fresh memory, on ordinary pages.
func MapPages(size int64) (Mapping, error) { return mapPages(-1, size, unix.MAP_PRIVATE|unix.MAP_ANON) }

// MapFile maps the first size bytes of a file, which may then be closed. Writes change
// only the mapping. If the file system cannot map, the error wraps [errors.ErrUnsupported].
func MapFile(file *os.File, size int64) (Mapping, error) {
	return mapPages(int(file.Fd()), size, unix.MAP_PRIVATE|mapWithoutReserving)
}

func mapPages(fd int, size int64, flags int) (Mapping, error) {
	var start unsafe.Pointer
	var err error = unix.ENOMEM
	if size <= math.MaxInt {
		start, err = unix.MmapPtr(fd, 0, nil, uintptr(size), unix.PROT_READ|unix.PROT_WRITE, flags)
	}
	switch {
	case err == nil:
		return Mapping{start, start, uintptr(size)}, nil
	case errors.Is(err, unix.ENOMEM):
		return Mapping{}, fmt.Errorf("%w: cannot map %d bytes", sentinel.ErrOutOfMemory, size)
	case errors.Is(err, unix.ENODEV):
		return Mapping{}, fmt.Errorf("mapping this file: %w", errors.ErrUnsupported)
	}
	return Mapping{}, os.NewSyscallError("mmap", err)
}

// Unmap gives the memory back, and in the checked mode makes a later access fault. It
// drops any failure, on which no caller could act.
func (m Mapping) Unmap() {
	if checked.On && m.size > 0 {
		checked.Quarantine(unsafe.Slice((*byte)(m.start), m.size), m.Data)
		return
	}
	_ = unix.MunmapPtr(m.start, m.size)
}
