package ndarray

import "github.com/ndbridge/ndbridge/dlpack"

// Fencer is a [DeviceAPI] whose work may go on in the background, as CUDA's does. Each of
// its buffers gets a [Fence], so that this package waits only when the host needs a result.
// With any other DeviceAPI, it waits after every operation.
type Fencer interface {
	// NewFence returns a fence with no work, for a new buffer on dev. It may return nil on
	// a machine that lacks the device, where imported memory can only pass through.
	NewFence(dev dlpack.Device) (Fence, error)
	// FreePending waits until every function given to [Fence].Release has been
	// called. A limit on memory calls it before refusing an allocation.
	FreePending() error
}

// Fence stands for all the work that has been queued on one buffer. It must be safe
// for concurrent use. Wait and Record get only devices of the buffer's own type.
//
// A fence can spare the host more waits by also being a [FollowingFence], an
// [ExchangeFence] or a [CrossDeviceFence], and learns what it guards as a [BufferFence].
type Fence interface {
	// Wait makes the stream's later work wait for the fence.
	Wait(dev dlpack.Device, stream Stream) error
	// Record adds the stream's work so far to the fence.
	Record(dev dlpack.Device, stream Stream) error
	// Synchronize blocks until the work in the fence has ended.
	Synchronize() error
	// Release is the last call. It must have free called once, when the work in the
	// fence has ended: at once, or later on any goroutine that holds no lock.
	Release(free func())
}

// FollowingFence is a [Fence] for which [Array.Tensor] need not wait.
type FollowingFence interface {
	// Follow makes stream 0 of dev wait for the fence, and from now on counts all
	// that stream's work as part of the fence.
	Follow(dev dlpack.Device) error
}

// ExchangeFence is a [Fence] that orders an exchange through DLPack on the device. With any
// other, an import comes after stream 0, and the host waits for an export and for every
// later operation on that buffer.
type ExchangeFence interface {
	// Import adds the work of a producer that was given no stream to the fence.
	Import(dev dlpack.Device) error
	// Export makes a consumer that names no stream wait for the fence. Release must
	// then also outlast that consumer's work.
	Export(dev dlpack.Device) error
}

// CrossDeviceFence is a [Fence] of memory on which devices of other types can work in the
// background, as a GPU can on pinned memory.
type CrossDeviceFence interface {
	// Serves reports whether Wait and Record can take the streams of dev.
	Serves(dev dlpack.Device) bool
}

// BufferFence is a [Fence] that needs to know its buffer, for example to limit the bytes
// that are pending.
type BufferFence interface {
	// Guard is the first call. It gets the buffer as alloc made it, and must not keep t.
	// If another library owns the memory, and so guards it from consumers, alloc is nil.
	Guard(t *dlpack.Tensor, alloc NDAlloc)
}
