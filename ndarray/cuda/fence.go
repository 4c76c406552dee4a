package cuda

/*
#include "private/cuda_fence.h"

// Results come back by value, which spares Go a heap allocation.
typedef struct { ndb_cuda_fence *fence; ndb_cuda_result result; } found_fence;

static inline found_fence find_fence(void *block) {
  found_fence found = {0};
  found.result = block ? ndb_fence_of(block, &found.fence) : ndb_fence_new(&found.fence);
  return found;
}
static inline void release_fence(ndb_cuda_fence *fence) { fence->base.release(&fence->base); }
*/
import "C"

import (
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/hooks"
	"github.com/ndbridge/ndbridge/internal/layout"
	"github.com/ndbridge/ndbridge/ndarray"
)

// fence is one buffer's use of a fence in C, whose rules are in include/private/cuda_fence.h.
type fence struct {
	c          *C.ndb_cuda_fence
	isBorrowed bool // Another library's block owns c.
	device     dlpack.Device
	bytes      int64
	isOurs     bool   // No other library guards the memory from consumers.
	free       func() // From Release on.
}

var _ interface {
	ndarray.Fence
	ndarray.FollowingFence
	ndarray.ExchangeFence
	ndarray.CrossDeviceFence
	ndarray.BufferFence
	hooks.CFence
} = (*fence)(nil)

func (d deviceAPI) NewFence(dev dlpack.Device) (ndarray.Fence, error) { return d.FenceOf(nil, dev) }

// FenceOf reclaims too, since a program may do nothing but import.
func (deviceAPI) FenceOf(block unsafe.Pointer, dev dlpack.Device) (ndarray.Fence, error) {
	if err := reclaim(); err != nil {
		return nil, err
	}
	found := C.find_fence(block)
	if found.result.code != 0 && C.ndb_cuda_absent(found.result) {
		return nil, nil
	}
	if found.fence == nil {
		return nil, check(found.result)
	}
	return &fence{c: found.fence, isBorrowed: block != nil, device: dev}, nil
}

func (f *fence) Guard(t *dlpack.Tensor, alloc ndarray.NDAlloc) {
	f.bytes, f.isOurs = layout.SpanOf(t.Shape, t.Strides, t.ElementBits()).Size(), alloc != nil
	// Any other allocator, such as a pool, could reuse the memory while torch still has a view of it.
	_, isDirect := alloc.(ndarray.DeviceAlloc)
	if memory, ok := t.Context.(torchMemory); ok && isDirect {
		f.c.pinned = memory.c
	}
}

func (f *fence) Wait(dev dlpack.Device, stream ndarray.Stream) error {
	s, err := resolve(dev, uintptr(stream))
	if err != nil {
		return err
	}
	return check(C.ndb_fence_wait(f.c, C.int(dev.ID), s))
}

func (f *fence) Record(dev dlpack.Device, stream ndarray.Stream) error {
	s, err := resolve(dev, uintptr(stream))
	if err != nil {
		return err
	}
	defer f.markBusy()
	return check(C.ndb_fence_record(f.c, C.int(dev.ID), s))
}

func (f *fence) Follow(dev dlpack.Device) error {
	defer f.markBusy()
	return check(C.ndb_fence_follow(f.c, C.int(dev.ID), 0))
}

func (f *fence) Synchronize() error {
	return check(C.ndb_fence_synchronize(f.c, cDevice(f.device)))
}

func (f *fence) Import(dev dlpack.Device) error {
	return check(C.ndb_fence_record_default(f.c, cDevice(dev)))
}

func (f *fence) Export(dev dlpack.Device) error {
	return check(C.ndb_fence_wait_default(f.c, cDevice(dev)))
}

func cDevice(dev dlpack.Device) C.ndb_device {
	return C.ndb_device{_type: C.int32_t(dev.Type), id: C.int32_t(dev.ID)}
}

func (*fence) Serves(dev dlpack.Device) bool { return slices.Contains(deviceTypes, dev.Type) }

func (f *fence) InC() unsafe.Pointer { return unsafe.Pointer(f.c) }

// Release makes no driver call, since a deleter may be running it.
func (f *fence) Release(free func()) {
	f.free = free
	switch {
	case f.isOurs && f.isExported():
		exported.add(f)
	case !f.isBusy() || !pending.addWorking(f):
		f.finish()
	}
}

// finish frees the memory of a released fence. It may run foreign code: hold no lock.
func (f *fence) finish() {
	if !f.isBorrowed {
		C.release_fence(f.c)
	}
	f.free()
}

// markBusy comes after the work is in the fence, since reaching the fence clears the mark.
func (f *fence) markBusy()        { atomic.StoreInt32((*int32)(&f.c.busy), 1) }
func (f *fence) isBusy() bool     { return atomic.LoadInt32((*int32)(&f.c.busy)) != 0 }
func (f *fence) isExported() bool { return atomic.LoadInt32((*int32)(&f.c.base.exported)) != 0 }

// namedStreams lists where a released fence knows that consumers have worked.
func (f *fence) namedStreams() []C.ndb_named_stream {
	named := f.c.named[:f.c.named_count:f.c.named_count]
	if f.c.following >= 0 {
		return append(named, C.ndb_named_stream{device: f.c.following, stream: f.c.followed})
	}
	return named
}

func (f *fence) catchUp() error { return check(C.ndb_fence_catch_up(f.c)) }

func (f *fence) reach(wait bool) (bool, error) {
	return checkReady(C.ndb_fence_reach(f.c, C.bool(wait)))
}
