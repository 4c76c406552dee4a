package ndarray

import (
	"sync/atomic"
	"unsafe"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/hooks"
)

// fence is a driver's [Fence], with a wait on the host in place of each optional method that
// it lacks. The arrays that are carved from a buffer share that buffer's.
type fence struct {
	Fence
	deviceType dlpack.DeviceType
	unseen     atomic.Bool // Code that cannot see the fence may use the memory at any time.
}

// attachFence gives a new buffer the fence of the memory that it lies in, or else
// one of its own, if its device has any.
func (b *buffer) attachFence() (err error) {
	dev := b.tensor.Device
	fencer, ok := deviceAPIs.get(dev.Type).(Fencer)
	if !ok {
		return nil
	}
	if carver, ok := b.alloc.(hooks.Carver[*Array]); ok {
		b.fence = carver.Parent().buf.fence
		return nil
	}
	var made Fence
	loan, isLent := b.alloc.(interface{ lendingBlock() unsafe.Pointer })
	finder, isInC := fencer.(hooks.BlockFencer[Fence])
	if isLent && isInC {
		made, err = finder.FenceOf(loan.lendingBlock(), dev)
	} else {
		made, err = fencer.NewFence(dev)
	}
	if made == nil || err != nil {
		return err
	}
	if guard, ok := made.(BufferFence); ok {
		owner := b.alloc
		if isLent || b.charge == chargeImport {
			owner = nil
		}
		guard.Guard(&b.tensor, owner)
	}
	b.fence = &fence{Fence: made, deviceType: dev.Type}
	b.fence.unseen.Store(isLent && !isInC)
	return nil
}

// releaseFence follows the last reference. The memory is pending until the fence frees it.
func (b *buffer) releaseFence() {
	if _, carved := b.alloc.(hooks.Carver[*Array]); carved {
		b.giveBack() // The buffer that it lies in does the waiting.
		return
	}
	if b.charge != chargeImport { // An import is live until its deleter has run.
		b.charge.remove()
		b.charge = chargeNothing
	}
	size := spanOf(&b.tensor).Size()
	totals.pendingBytes.Add(size)
	b.fence.Release(func() {
		totals.pendingBytes.Add(-size)
		b.giveBack()
	})
}

func (f *fence) serves(dev dlpack.Device) bool {
	if dev.Type == f.deviceType {
		return true
	}
	across, ok := f.Fence.(CrossDeviceFence)
	return ok && across.Serves(dev)
}

func (f *fence) record(dev dlpack.Device, stream Stream) error {
	if err := f.Record(dev, stream); err != nil || !f.unseen.Load() {
		return err
	}
	return f.Synchronize()
}

func (f *fence) follow(dev dlpack.Device) error {
	if follower, ok := f.Fence.(FollowingFence); ok {
		return follower.Follow(dev)
	}
	return f.Synchronize()
}

func (f *fence) orderImport(dev dlpack.Device) error {
	if exchange, ok := f.Fence.(ExchangeFence); ok {
		return exchange.Import(dev)
	}
	return f.record(dev, 0)
}

func (f *fence) orderExport(dev dlpack.Device) error {
	if exchange, ok := f.Fence.(ExchangeFence); ok {
		return exchange.Export(dev)
	}
	return f.share()
}

// share orders the memory for C and Python, which never call Go for an exchange.
func (f *fence) share() error {
	if f.inC() != nil {
		return nil
	}
	f.unseen.Store(true)
	return f.Synchronize()
}

// inC returns the ndb_fence for a block, or nil.
func (f *fence) inC() unsafe.Pointer {
	if c, ok := f.Fence.(hooks.CFence); ok {
		return c.InC()
	}
	return nil
}
