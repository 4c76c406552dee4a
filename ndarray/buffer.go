package ndarray

import (
	"sync"
	"sync/atomic"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/checked"
	"github.com/ndbridge/ndbridge/internal/layout"
)

// NDAlloc is a source of tensor memory. It may be called from any goroutine,
// and is never called while this package holds a lock.
type NDAlloc interface {
	// AllocData provides memory for t, which arrives with its device, dtype,
	// shape and row-major strides. It sets Data or Handle. It may also set
	// Strides, ByteOffset, ReadOnly, Padded and Context, and nothing else.
	AllocData(t *dlpack.Tensor) error
	// FreeData takes the memory back. It gets t as AllocData left it, exactly
	// once, and never after AllocData has failed. Device memory comes back only
	// when no queued work can still use it.
	FreeData(t *dlpack.Tensor)
}

// buffer is one allocation. This file has its whole life, in order:
//
//  1. allocate asks an NDAlloc for the memory, and gives the first Array a reference.
//  2. Each further Array, running operation and block takes a reference of its own.
//     Array.Close drops an Array's, whether the user or a Scope calls it. C drops a block's.
//  3. Release, on dropping the last one, runs the watchers. If a device may still work
//     on the memory, the fence keeps the buffer as pending until that work has ended.
//  4. giveBack returns the memory to the NDAlloc.
type buffer struct {
	refs     atomic.Int64
	id       uint64
	alloc    NDAlloc
	tensor   dlpack.Tensor // As AllocData left it.
	charge   charge
	watchers atomic.Pointer[watcher]
	fence    *fence // Nil unless a device may work on the memory in the background.
	// A buffer that was made for a block, and that no other Array has come from, is
	// out of everyone's reach once it is freed.
	madeForBlock  bool
	cameFromBlock atomic.Bool
	first         Array // The array that it was made for, here to save a heap allocation.
}

// watcher is an entry in a list of functions that run when a buffer is freed.
type watcher struct {
	freed func()
	next  *watcher
}

var lastBufferID atomic.Uint64

// spareBuffers are zero. Collecting a buffer would cost more than all else in a small operation.
var spareBuffers = sync.Pool{New: func() any { return new(buffer) }}

// FromNDAlloc returns an array over memory from alloc, which is kept until its
// FreeData has run. An error from AllocData comes back wrapped. If AllocData
// changes what it may not, the memory is freed and the array refused.
func FromNDAlloc(alloc NDAlloc, shape []int64, dtype dlpack.DType, dev dlpack.Device) (*Array, error) {
	return made(allocate(alloc, shape, dtype, dev))
}

// made ends a public function that has allocated an array.
func made(a *Array, err error) (*Array, error) {
	if err != nil {
		return nil, opError("allocate", err)
	}
	a.joinScopeOf(nil)
	return a, nil
}

// allocate is the only maker of buffers.
func allocate(alloc NDAlloc, shape []int64, dtype dlpack.DType, dev dlpack.Device) (*Array, error) {
	if alloc == nil {
		return nil, errorf(ErrDevice, "the NDAlloc is nil")
	}
	if err := checkDType(dtype); err != nil {
		if _, foreign := alloc.(interface{ foreign() }); !foreign || !isLaterDType(dtype) {
			return nil, err
		}
	}
	if err := checkShape(shape, int64(dtype.Bits()*dtype.Lanes())); err != nil {
		return nil, err
	}
	b := spareBuffers.Get().(*buffer)
	a, t := &b.first, &b.tensor
	a.setShape(shape)
	a.buf, a.dtype, a.device = b, dtype, dev
	t.Device, t.DType, t.Shape, t.Strides = dev, dtype, a.shape(), a.strides()
	if err := alloc.AllocData(t); err != nil {
		return nil, err
	}
	b.alloc = alloc
	if b.isPlainCPU() { // Our own allocator needs no checking.
		b.charge = charge(t.NumBytes())
	} else if err := b.accept(a, shape); err != nil {
		alloc.FreeData(t)
		return nil, err
	}
	b.refs.Store(1)
	b.id = lastBufferID.Add(1)
	b.charge.add()
	b.trackOrigin()
	if checked.On {
		b.setCheckedOrigin(callersPlace(1))
	}
	return a, nil
}

// span returns the bytes of b, counted from its Data or Handle.
func (b *buffer) span() layout.Span { return spanOf(&b.tensor).From(int64(b.tensor.ByteOffset)) }

// isPlainCPU reports whether the memory is straight from the CPU's DeviceAPI.
func (b *buffer) isPlainCPU() bool {
	_, plain := b.alloc.(DeviceAlloc)
	return plain && b.tensor.Device.Type == dlpack.DeviceCPU
}

// accept checks and counts what any other allocator has made for the first array.
func (b *buffer) accept(first *Array, shape []int64) error {
	if err := first.takeLayout(&b.tensor, shape); err != nil {
		return err
	}
	b.charge = chargeFor(b.alloc, &b.tensor)
	if first.device.Type == dlpack.DeviceCPU {
		return nil
	}
	return b.attachFence()
}

// tryRetain takes a reference unless the last one has gone.
func (b *buffer) tryRetain() bool {
	for n := b.refs.Load(); n > 0; n = b.refs.Load() {
		if b.refs.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

// onFree arranges for freed to run when the last reference goes. The caller holds a
// reference.
func (b *buffer) onFree(freed func()) {
	w := &watcher{freed: freed, next: b.watchers.Load()}
	for !b.watchers.CompareAndSwap(w.next, w) {
		w.next = b.watchers.Load()
	}
}

// Release drops one reference. The last one frees the memory.
func (b *buffer) Release() {
	if b.refs.Add(-1) == 0 {
		b.free()
	}
}

func (b *buffer) free() {
	for w := b.watchers.Load(); w != nil; w = w.next {
		w.freed()
	}
	if b.fence != nil {
		b.releaseFence()
		return
	}
	b.giveBack()
	if b.madeForBlock && !b.cameFromBlock.Load() {
		b.recycle()
	}
}

// recycle takes a buffer that nothing refers to.
func (b *buffer) recycle() {
	*b = buffer{}
	spareBuffers.Put(b)
}

func (b *buffer) giveBack() {
	defer b.charge.remove()
	b.alloc.FreeData(&b.tensor)
	// A closed Array must not keep Go memory reachable.
	b.alloc, b.tensor.Data, b.tensor.Context = nil, nil, nil
}
