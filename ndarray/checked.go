package ndarray

import (
	"bytes"
	"runtime"
	"strings"
	"sync"
	"unsafe"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/checked"
	"github.com/ndbridge/ndbridge/internal/hooks"
	"github.com/ndbridge/ndbridge/internal/system"
)

// This file is the arrays' part of the checked mode, which package checked describes.

// callersPlace returns the place of the calls above the given number of frames.
func callersPlace(skip int) *checked.Place {
	var p place
	runtime.Callers(skip+2, p.stack[:])
	return p.forCheckedMode()
}

func (p *place) forCheckedMode() *checked.Place {
	return checked.PlaceFor(*p, func() string {
		var lines strings.Builder
		p.write(&lines)
		return lines.String()
	})
}

// mapping returns the mapping that b has to itself, or nil.
func (b *buffer) mapping() unsafe.Pointer {
	if _, borrowed := b.alloc.(hooks.Borrower); borrowed {
		return nil
	}
	switch m := b.tensor.Context.(type) {
	case system.Mapping:
		return m.Data
	case *system.Shared:
		return m.Data
	}
	return nil
}

// setCheckedOrigin says where b was made, for a use after it has been freed.
func (b *buffer) setCheckedOrigin(p *checked.Place) {
	if data := b.mapping(); data != nil {
		checked.SetOrigin(data, p)
	}
}

// maxGuarded bounds the copy of one argument.
const maxGuarded = 1 << 30

// Guard returns an array over a protected copy of a, for a function to use in its place,
// or nil if a cannot have one. Nobody may close a meanwhile.
func (hookSet) Guard(a *Array, writable bool, function, param string) *Array {
	if source := a.unguarded(); source != nil {
		defer source.drop()
		a = source
	}
	t := a.describe()
	_, isShared := t.Context.(*system.Shared) // Another process may write at any time.
	if size := spanOf(&t).Size(); a.device.Type != dlpack.DeviceCPU || isShared || size == 0 || size > maxGuarded {
		return nil
	}
	origin := checked.Origin(a.buf.mapping())
	where := checked.PlaceFor([3]any{function, param, origin}, func() string {
		return origin.String() + "    the caller of " + function + ", which passed it as " + param + "\n"
	})
	guarded, _ := allocate(&guardAlloc{source: a, writable: writable, place: where}, t.Shape, t.DType, t.Device)
	return guarded
}

// guardAlloc makes one buffer: a protected copy of the bytes that an array spans.
type guardAlloc struct {
	hooks.Borrowed
	source   *Array // It is held for as long as the buffer lives.
	writable bool
	place    *checked.Place
	mapping  system.Mapping
	copied   *checked.Copy
}

func (*guardAlloc) foreign() {}

func (g *guardAlloc) AllocData(t *dlpack.Tensor) (err error) {
	from := g.source.describe()
	span := spanOf(&from)
	original := unsafe.Slice((*byte)(unsafe.Add(from.Data, span.Lo)), span.Size())
	skip := int64(uintptr(unsafe.Pointer(&original[0])) % cpuAlignment) // The copy is aligned as the original is.
	if g.mapping, err = mapChecked(skip + span.Size()); err != nil {
		return err
	}
	checked.SetOrigin(g.mapping.Data, g.place)
	g.copied = checked.NewCopy(unsafe.Slice((*byte)(g.mapping.Data), skip+span.Size()), original, g.writable, g.place)
	g.source.buf.refs.Add(1)
	t.Data, t.Strides = unsafe.Add(g.mapping.Data, skip-span.Lo), from.Strides
	t.ReadOnly, t.Padded = from.ReadOnly, from.Padded
	return nil
}

func (g *guardAlloc) FreeData(*dlpack.Tensor) {
	g.copied.End()
	unmapChecked(g.mapping)
	g.source.drop()
}

// unguarded returns a's layout over the memory that a is a protected copy of, with a
// reference of its own, or nil if a is no such copy.
func (a *Array) unguarded() *Array {
	if !checked.On || a.hold() != nil {
		return nil
	}
	defer a.drop()
	g, ok := a.buf.alloc.(*guardAlloc)
	if !ok {
		return nil
	}
	v := g.source.newView(a.shape())
	copy(v.strides(), a.strides())
	v.offset, v.dtype, v.padded, v.readOnly = v.offset+a.offset, a.dtype, a.padded, a.readOnly
	return v
}

// mapChecked maps memory that would not otherwise have pages of its own.
func mapChecked(size int64) (system.Mapping, error) {
	if !checked.Reserve() {
		return system.Mapping{}, ErrOutOfMemory
	}
	m, err := system.MapPages(max(size, 1))
	if err != nil {
		checked.Unreserve()
	}
	return m, err
}

func unmapChecked(m system.Mapping) {
	m.Unmap()
	checked.Unreserve()
}

// readOnlyTwin gives the In of [NewIn] a protected copy of its slice. The slice's owner may
// change it at any time, so each Data compares the two. That is too slow within a loop
// over the elements, so after some calls Data gives the slice itself.
type readOnlyTwin struct {
	original []byte
	place    *checked.Place

	mu     sync.Mutex
	copied []byte
	calls  int
}

const maxTwinCalls = 100

func (r *readOnlyTwin) locate() unsafe.Pointer {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.calls == maxTwinCalls {
		r.copied = nil
	} else if r.calls++; !bytes.Equal(r.copied, r.original) {
		r.copied = checked.ReadOnly(r.original, r.place)
	}
	if r.copied == nil {
		return unsafe.Pointer(unsafe.SliceData(r.original))
	}
	return unsafe.Pointer(&r.copied[0])
}
