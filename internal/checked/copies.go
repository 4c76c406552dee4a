package checked

import (
	"bytes"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"unsafe"
)

// Copy stands in for a caller's memory. [Sync] keeps the two equal.
type Copy struct {
	original, copied []byte
	// agreed is what both held at the last Sync. It tells which side has changed a byte, so
	// that neither overwrites what the other wrote. A read-only copy serves as its own.
	agreed []byte
	sealed []byte // The pages of a read-only copy.
	slot   int
}

var copies = struct {
	sync.Mutex
	live map[*Copy]struct{}
}{live: map[*Copy]struct{}{}}

// NewCopy copies original to the end of pages, a mapping for which there is a [Reserve].
// The original must last until [Copy.End].
//
//go:norace
func NewCopy(pages, original []byte, writable bool, place *Place) *Copy {
	c := &Copy{original: original, copied: pages[len(pages)-len(original):]}
	copy(c.copied, original)
	if writable {
		c.agreed = slices.Clone(c.copied)
	} else {
		c.agreed, c.sealed, c.slot = c.copied, pages, explainFaults(pages, wroteReadOnly, place)
		protect(pages, false)
	}
	copies.Lock()
	defer copies.Unlock()
	copies.live[c] = struct{}{}
	return c
}

// End gives the original the last changes. The pages are then the caller's to unmap.
func (c *Copy) End() {
	copies.Lock()
	defer copies.Unlock()
	delete(copies.live, c)
	if c.writeBack(); c.sealed != nil {
		forget(c.slot)
	}
}

// Sync carries changes between each copy and its original, in both directions. Call it
// wherever control passes between Go and its caller.
func Sync() {
	if On {
		syncAll()
	}
}

func syncAll() {
	copies.Lock()
	defer copies.Unlock()
	for c := range copies.live { // These come first, since two copies may have one original.
		c.writeBack()
	}
	for c := range copies.live {
		c.refresh()
	}
}

func (c *Copy) writeBack() {
	if c.sealed == nil {
		despiteFaults(func() { carry(c.original, c.copied, c.agreed) })
	}
}

func (c *Copy) refresh() {
	despiteFaults(func() {
		if c.sealed != nil && !bytes.Equal(c.original, c.copied) {
			protect(c.sealed, true)
			defer protect(c.sealed, false)
		} else if c.sealed != nil {
			return
		}
		carry(c.copied, c.original, c.agreed)
	})
}

// despiteFaults gives up on an original that has gone, as a file that was cut short has.
// That is no fault of the call that happens to be running.
func despiteFaults(access func()) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { _ = recover() }()
	access()
}

// carry writes to dst the bytes in which src has left agreed. Other threads may be at work
// on other bytes, so it touches no more.
//
//go:norace
func carry(dst, src, agreed []byte) {
	const stretch = 4096
	for start := 0; start < len(src); start += stretch {
		end := min(start+stretch, len(src))
		if bytes.Equal(src[start:end], agreed[start:end]) {
			continue
		}
		for i := start; i < end; i++ {
			if b := src[i]; b != agreed[i] {
				dst[i], agreed[i] = b, b
			}
		}
	}
}

// ReadOnly returns a copy of data that faults when it is written, or nil if there is no
// room. It lies on Go's heap, so it lasts as long as any slice of it does.
func ReadOnly(data []byte, place *Place) []byte {
	if len(data) == 0 || !Reserve() {
		return nil
	}
	page := os.Getpagesize()
	size := (len(data) + page - 1) / page * page
	room := make([]byte, size+page)
	skip := int(-uintptr(unsafe.Pointer(&room[0])) % uintptr(page))
	pages := room[skip:][:size]
	copy(pages, data)
	slot := explainFaults(pages, wroteReadOnly, place)
	protect(pages, false)
	// A cleanup would run too late: only a finalizer keeps the memory from reuse until it has run.
	runtime.SetFinalizer(&room[0], func(first *byte) {
		protect(unsafe.Slice(first, skip+size)[skip:], true)
		forget(slot)
		Unreserve()
	})
	return pages[:len(data)]
}
