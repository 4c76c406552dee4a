package private

import (
	"unsafe"

	"github.com/ndbridge/ndbridge/dlpack"
)

// Fencer is a DeviceAPI whose work goes on after its calls return. Each of its
// buffers has a [Fence]. Both methods give nil on a machine without the device.
type Fencer interface {
	// NewFence returns a fence with no work, for memory that the caller owns.
	NewFence() (Fence, error)
	// FenceOf borrows the fence of an ndb_array.
	FenceOf(block unsafe.Pointer) (Fence, error)
}

// Fence stands for all the work so far on one piece of memory. Stream 0 is the
// default one of the DeviceAPI.
type Fence interface {
	// Wait makes a stream wait for the fence.
	Wait(dev dlpack.Device, stream uintptr) error
	// Record adds a stream's work so far to the fence.
	Record(dev dlpack.Device, stream uintptr) error
	// Synchronize waits for the fence.
	Synchronize() error
	// Follow makes the default stream wait for the fence, and counts all its later work in.
	Follow(dev dlpack.Device) error
	// Import and Export order an exchange of memory on dev in which nobody names a stream.
	Import(dev dlpack.Device) error
	Export(dev dlpack.Device) error
	// Pointer returns the ndb_fence.
	Pointer() unsafe.Pointer
	// Borrow returns the same fence for a buffer that lies within this one's.
	Borrow() Fence
	// Retire is the last call. It reports whether the memory must outlive its last
	// reference, and if so arranges for it to be freed later.
	Retire(memory Retiree) (deferred bool)
}

// Retiree is a buffer whose last reference has gone.
type Retiree interface {
	// IsImport reports whether another library owns the memory, and guards it from consumers.
	IsImport() bool
	// Linger marks the buffer as pending, and returns its size.
	Linger() (bytes int64)
	// FreeLate frees a buffer that has lingered. It may run foreign code: hold no lock.
	FreeLate()
}

// Queues lets package cuda put the work of package ndarray on a stream of dev.
type Queues[Array any] struct {
	// Copy is ndarray.Copy, except that it does not wait for pinned or managed memory.
	Copy func(dst, src Array, dev dlpack.Device, stream uintptr) error
	// Enqueue runs work, which queues on the stream, in the order of the arrays' other work.
	Enqueue func(arrays []Array, dev dlpack.Device, stream uintptr, work func([]dlpack.Tensor) error) error
}
