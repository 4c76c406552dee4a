package ndarray

import (
	"math/bits"
	"sync"
	"unsafe"
)

// Small chunks of the heap are recycled, which saves two calls into C. Their sizes are rounded
// up to a class: a multiple of 64 bytes, and from 512 bytes on one of four for each doubling.
const (
	maxRecycled  = 64 << 10
	sizeClasses  = 37
	maxListBytes = 1 << 20 // So all lists together keep about 22 MiB at most.
)

// freeList keeps heap chunks of one class. The nil list keeps none.
type freeList struct {
	mu     sync.Mutex
	count  int
	chunks [256]unsafe.Pointer
}

var freeLists [sizeClasses]freeList

// classOf returns the list for allocations of a size, and the size of its chunks.
func classOf(size int64) (*freeList, int64) {
	if size > maxRecycled {
		return nil, size
	}
	doublings := bits.Len64(uint64(max(size-1, 0)) / (8 * cpuAlignment))
	step := int64(cpuAlignment) << doublings
	steps := (size + step - 1) >> doublings / cpuAlignment
	return &freeLists[4*int64(doublings)+steps], steps * step
}

func (l *freeList) pop() (chunk unsafe.Pointer) {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	if l.count > 0 {
		l.count--
		chunk, l.chunks[l.count] = l.chunks[l.count], nil
	}
	l.mu.Unlock()
	return chunk
}

func (l *freeList) push(chunk unsafe.Pointer, size int64) (kept bool) {
	if l == nil {
		return false
	}
	l.mu.Lock()
	if kept = l.count < len(l.chunks) && int64(l.count)*size < maxListBytes; kept {
		l.chunks[l.count] = chunk
		l.count++
	}
	l.mu.Unlock()
	return kept
}
