package ndarray

import (
	"errors"

	"github.com/ndbridge/ndbridge/dlpack"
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

// Enqueue lets other code, such as a kernel, work on arrays on a stream of dev, whose
// driver is a [Fencer]. It makes the stream wait for the arrays' earlier work,
// and calls work with a description of each. What work queues on the stream comes before
// the arrays' later work, their export and the freeing of their memory.
func Enqueue(dev dlpack.Device, stream Stream, work func([]dlpack.Tensor) error, arrays ...*Array) error {
	tensors := make([]dlpack.Tensor, len(arrays))
	for i, a := range arrays {
		if err := a.hold(); err != nil {
			return err
		}
		defer a.drop()
		if !a.isFencedOn(dev) {
			return errorf(ErrDevice, "%v cannot reach memory on %v", dev, a.device)
		}
		tensors[i] = a.describe()
		tensors[i].Shape, tensors[i].Strides = a.Shape(), a.Strides()
	}
	return queue{dev, stream}.enqueue(dev, func(Stream) error { return work(tensors) }, arrays...)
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
		if a.isFencedOn(dev) {
			mustWait = mustWait || a.device.IsHost() && q == queue{}
			err = a.buf.fence.Wait(dev, stream)
		} else {
			mustWait, err = true, settleAll(a) // It may have another driver's fence.
		}
		if err != nil {
			return err
		}
	}
	// Work that fails or panics may have queued a part.
	defer func() {
		for _, a := range arrays {
			if a.isFencedOn(dev) {
				if failure := a.buf.fence.record(dev, stream); failure != nil {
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

// isFencedOn reports whether a held array has a fence that the streams of dev can use.
func (a *Array) isFencedOn(dev dlpack.Device) bool {
	return a.buf.fence != nil && a.buf.fence.serves(dev)
}

// finish waits for a stream, and lets the arrays' fences see that it has.
func finish(api DeviceAPI, dev dlpack.Device, stream Stream, arrays []*Array) error {
	if err := api.Synchronize(dev, stream); err != nil {
		return err
	}
	return settleAll(arrays...)
}

func settleAll(arrays ...*Array) error {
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
	return a.buf.fence.follow(a.device)
}
