package ndarray

import (
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ndbridge/ndbridge/dlpack"
)

const (
	cpuAlignment = 64 // JAX copies anything less aligned.
	hugePageSize = 2 << 20
	minMapped    = 2 * hugePageSize // Blocks from this size on get a mapping of their own.
	maxRecycled  = 1024             // Blocks up to this size are recycled, to save two calls into C.
)

// cpuDevice is the DeviceAPI of the host. A tensor's Context is its mapping, or
// the start of its heap block.
type cpuDevice struct{}

// mapping is memory fresh from the kernel, and so zero.
type mapping []byte

func (cpuDevice) Attribute(dev dlpack.Device, attr Attribute) (int64, error) {
	var info unix.Sysinfo_t
	if err := unix.Sysinfo(&info); err != nil {
		return 0, fmt.Errorf("ndarray: attribute of %v: %w", dev, err)
	}
	switch attr {
	case AttrAlignment:
		return cpuAlignment, nil
	case AttrTotalMemory:
		return int64(info.Totalram) * int64(info.Unit), nil
	case AttrFreeMemory:
		return int64(info.Freeram) * int64(info.Unit), nil
	}
	return 0, fmt.Errorf("ndarray: attribute %d of %v: %w", attr, dev, errors.ErrUnsupported)
}

func (cpuDevice) Alloc(t *dlpack.Tensor, memoryScope string) error {
	if memoryScope != "" && memoryScope != "global" {
		return errorf(ErrDevice, "cpu has no memory scope %q", memoryScope)
	}
	size := t.NumBytes()
	if size >= minMapped {
		return mapHuge(t, size)
	}
	block := recycled(size).pop()
	if block == nil {
		if block = heapAlloc(heapSize(size)); block == nil {
			return errorf(ErrOutOfMemory, "cannot allocate %d bytes on cpu", size)
		}
	}
	t.Data, t.Context = alignUp(block, cpuAlignment), block
	return nil
}

func (cpuDevice) Free(t *dlpack.Tensor) {
	switch block := t.Context.(type) {
	case mapping:
		// The last reference is gone, so no caller could act on a failure.
		_ = unix.Munmap(block)
	case unsafe.Pointer:
		if !recycled(t.NumBytes()).push(block) {
			heapFree(block)
		}
	}
}

func (cpuDevice) Copy(dst, src *dlpack.Tensor, _ Stream) error {
	if !dst.Device.IsHost() || !src.Device.IsHost() {
		return errorf(ErrDevice, "cpu cannot copy from %v to %v", src.Device, dst.Device)
	}
	copy(hostBytes(dst), hostBytes(src))
	return nil
}

func (cpuDevice) Synchronize(dlpack.Device, Stream) error { return nil }

// hostBytes returns the memory of a contiguous host tensor.
func hostBytes(t *dlpack.Tensor) []byte {
	return unsafe.Slice((*byte)(unsafe.Add(t.Data, t.ByteOffset)), t.NumBytes())
}

func alignUp(p unsafe.Pointer, alignment uintptr) unsafe.Pointer {
	return unsafe.Add(p, -uintptr(p)&(alignment-1))
}

// mapHuge maps a huge page more than size, so that the data can start on one.
// The excess is never touched, and costs only address space.
func mapHuge(t *dlpack.Tensor, size int64) error {
	pages, err := unix.Mmap(-1, 0, int(size+hugePageSize), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return errorf(ErrOutOfMemory, "cannot allocate %d bytes on cpu: %v", size, err)
	}
	t.Data, t.Context = alignUp(unsafe.Pointer(&pages[0]), hugePageSize), mapping(pages)
	// Only advice: a kernel without huge pages gives small ones.
	_ = unix.Madvise(unsafe.Slice((*byte)(t.Data), size), unix.MADV_HUGEPAGE)
	return nil
}

// heapSize is the same for all sizes that share a free list, and leaves room to align.
func heapSize(size int64) int64 { return (size+cpuAlignment-1)&^(cpuAlignment-1) + cpuAlignment }

// freeList keeps a few heap blocks of one size. The nil list keeps none.
type freeList struct {
	mu     sync.Mutex
	count  int
	blocks [8]unsafe.Pointer
}

var freeLists [maxRecycled/cpuAlignment + 1]freeList

func recycled(size int64) *freeList {
	if size > maxRecycled {
		return nil
	}
	return &freeLists[(size+cpuAlignment-1)/cpuAlignment]
}

func (l *freeList) pop() (block unsafe.Pointer) {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	if l.count > 0 {
		l.count--
		block = l.blocks[l.count]
	}
	l.mu.Unlock()
	return block
}

func (l *freeList) push(block unsafe.Pointer) (kept bool) {
	if l == nil {
		return false
	}
	l.mu.Lock()
	if kept = l.count < len(l.blocks); kept {
		l.blocks[l.count] = block
		l.count++
	}
	l.mu.Unlock()
	return kept
}
