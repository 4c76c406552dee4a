package ndarray

import (
	"errors"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/private"
)

// queue says where device work goes. The zero value means the default stream of
// each device, and that the work ends before host memory is given back.
type queue struct {
	device dlpack.Device
	stream Stream
}

func (q queue) streamOn(dev dlpack.Device) Stream {
	if dev == q.device {
		return q.stream
	}
	return 0
}

func init() {
	private.Provide(private.Queues[*Array]{
		Copy: func(dst, src *Array, dev dlpack.Device, stream uintptr) error {
			return queue{dev, Stream(stream)}.copy(dst, src)
		},
		Enqueue: enqueueHolding,
	})
}

func enqueueHolding(arrays []*Array, dev dlpack.Device, stream uintptr, work func([]dlpack.Tensor) error) error {
	tensors := make([]dlpack.Tensor, len(arrays))
	for i, a := range arrays {
		if err := a.hold(); err != nil {
			return err
		}
		defer a.drop()
		if a.buf.fence == nil {
			return errorf(ErrDevice, "%v cannot reach memory on %v", dev, a.device)
		}
		tensors[i] = a.describe()
		tensors[i].Shape, tensors[i].Strides = a.Shape(), a.Strides()
	}
	return queue{dev, Stream(stream)}.enqueue(dev, func(Stream) error { return work(tensors) }, arrays...)
}

// enqueue has work queued on dev after all earlier work on the held arrays, and
// before all later work. It then waits, unless fences guard all the memory.
func (q queue) enqueue(dev dlpack.Device, work func(Stream) error, arrays ...*Array) (err error) {
	api, err := deviceAPI(dev.Type)
	if err != nil {
		return err
	}
	stream, mustWait := q.streamOn(dev), false
	for _, a := range arrays {
		mustWait = mustWait || a.buf.fence == nil || a.device.IsHost() && q == queue{}
		if a.buf.fence != nil {
			if err := a.buf.fence.Wait(dev, uintptr(stream)); err != nil {
				return err
			}
		}
	}
	// Work that fails or panics may have queued a part.
	defer func() {
		for _, a := range arrays {
			if a.buf.fence != nil {
				if failure := a.buf.fence.Record(dev, uintptr(stream)); failure != nil {
					err, mustWait = errors.Join(err, failure), true
				}
			}
		}
		if mustWait {
			err = errors.Join(err, finish(api, dev, stream, arrays))
		}
	}()
	return work(stream)
}

// finish waits for a stream, and lets the arrays' fences see that it has.
func finish(api DeviceAPI, dev dlpack.Device, stream Stream, arrays []*Array) error {
	if err := api.Synchronize(dev, stream); err != nil {
		return err
	}
	for _, a := range arrays {
		if err := a.settle(); err != nil {
			return err
		}
	}
	return nil
}

// settle waits for the queued work on a held array.
func (a *Array) settle() error {
	if a.buf.fence == nil {
		return nil
	}
	return a.buf.fence.Synchronize()
}

// lendAddress orders a held array for code that is about to get its address.
func (a *Array) lendAddress() error {
	if a.buf.fence == nil || a.device.IsHost() {
		return a.settle()
	}
	return a.buf.fence.Follow(a.device)
}

// attachFence gives a new buffer the fence of the memory that it lies in, or else
// one of its own, if its device has any.
func (b *buffer) attachFence() (err error) {
	fencer, ok := deviceAPIs.get(b.tensor.Device.Type).(private.Fencer)
	if !ok {
		return nil
	}
	switch alloc := b.alloc.(type) {
	case interface {
		borrowFence(private.Fencer) (private.Fence, error)
	}:
		b.fence, err = alloc.borrowFence(fencer)
	case interface{ Parent() *Array }:
		if fence := alloc.Parent().buf.fence; fence != nil {
			b.fence = fence.Borrow()
		}
	default:
		b.fence, err = fencer.NewFence()
	}
	return err
}

// retiree is a buffer as a [private.Retiree].
type retiree buffer

func (r *retiree) IsImport() bool { return r.charge == chargeImport }

func (r *retiree) size() int64 {
	lo, hi := span(&r.tensor)
	return hi - lo
}

// Linger leaves an import live, since its deleter has yet to run.
func (r *retiree) Linger() int64 {
	if !r.IsImport() {
		r.charge.remove()
		r.charge = chargeNothing
	}
	totals.pendingBytes.Add(r.size())
	return r.size()
}

func (r *retiree) FreeLate() {
	totals.pendingBytes.Add(-r.size())
	(*buffer)(r).giveBack()
}
