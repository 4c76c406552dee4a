package ndarray

import (
	"io"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/hooks"
)

// hookSet is what the other packages of this module may do beyond the public API. They
// get it from [hooks.Of]. Its methods for blocks are in block_cgo.go and copy_blocks.go.
type hookSet struct{}

type offersHooks = hooks.Offer[hookSet]

var _ = Array{}.offersHooks // Only other packages use it, which a linter cannot see.

// SetAllocator makes alloc serve [Empty] on dev. Nil is the plain allocator.
func (hookSet) SetAllocator(dev dlpack.Device, alloc NDAlloc) { allocators.set(dev, alloc) }

// CopyOnStream is [Copy] on a stream of dev. It does not wait for pinned or managed memory.
func (hookSet) CopyOnStream(dst, src *Array, dev dlpack.Device, stream Stream) error {
	return queue{dev, stream}.copy(dst, src)
}

// ScopeOf returns the scope of a comparable member, or nil.
func (hookSet) ScopeOf(member io.Closer) *Scope { return scopeOf(member) }

// WantsLeakReport reports whether the environment asks for a report at exit.
func (hookSet) WantsLeakReport() bool { return leakReportWanted }

// LastBufferID returns the identity of the newest buffer.
func (hookSet) LastBufferID() uint64 { return lastBufferID.Load() }

// LeakReportAfter is [LeakReport] for the buffers newer than the one given.
func (hookSet) LeakReportAfter(bufferID uint64) string { return leakReportAfter(bufferID) }

// OnFree has freed called just before a's buffer is freed. Nobody may close a meanwhile.
func (hookSet) OnFree(a *Array, freed func()) { a.buf.onFree(freed) }

// BufferBytes returns all of a's buffer as one axis of bytes, in no scope.
func (hookSet) BufferBytes(a *Array) (*Array, error) {
	if err := a.hold(); err != nil {
		return nil, err
	}
	defer a.drop()
	span := a.buf.span()
	if span.Lo < 0 && !a.device.IsAddressable() {
		return nil, errorf(ErrDevice, "the buffer reaches before its opaque handle on %v", a.device)
	}
	v := a.newView([]int64{span.Size()})
	v.dtype, v.padded, v.offset = dlpack.Uint8, false, span.Lo
	return v, nil
}

// Rebase returns a's layout over a copy of its BufferBytes, in a's scope.
func (hookSet) Rebase(a, copied *Array) (*Array, error) {
	return a.derive("rebase", func() (*Array, error) {
		if err := copied.hold(); err != nil {
			return nil, err
		}
		defer copied.drop()
		v := copied.newView(a.shape())
		copy(v.strides(), a.strides())
		v.dtype, v.padded, v.readOnly = a.dtype, a.padded, a.readOnly
		if a.NumElements() > 0 {
			v.offset += a.offset - a.buf.span().Lo
		}
		return v, nil
	})
}
