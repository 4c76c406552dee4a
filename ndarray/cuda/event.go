package cuda

// #include "private/cuda_driver.h"
import "C"

import "github.com/ndbridge/ndbridge/dlpack"

// Event is a point in a stream's work, from [Stream.Record]. It is safe for concurrent
// use. Once it is closed, its methods give [ndarray.ErrClosed].
type Event struct{ resource }

func newEvent(dev dlpack.Device) (*Event, error) {
	var handle C.CUevent
	if err := check(C.ndb_cuEventCreate(C.int(dev.ID), &handle, C.NDB_CU_EVENT_DISABLE_TIMING)); err != nil {
		return nil, err
	}
	return &Event{resource{device: dev, handle: uintptr(handle)}}, nil
}

// do runs the public operation op, if e is open.
func (e *Event) do(op string, call func(C.int, C.CUevent) error) error {
	if e == nil {
		return opError(op, closedError("event"))
	}
	return opError(op, e.hold("event", func() error { return call(C.int(e.device.ID), C.CUevent(e.handle)) }))
}

// Synchronize waits for the work before e.
func (e *Event) Synchronize() error {
	return e.do("synchronize", func(id C.int, event C.CUevent) error {
		return check(C.ndb_cuEventSynchronize(id, event))
	})
}

// IsDone reports whether the work before e has ended.
func (e *Event) IsDone() (done bool, err error) {
	err = e.do("query", func(id C.int, event C.CUevent) (err error) {
		done, err = checkReady(C.ndb_cuEventQuery(id, event))
		return err
	})
	return done, err
}

// Close destroys e. Streams that were told to wait for it still do. Later calls do nothing.
func (e *Event) Close() error {
	if e == nil {
		return nil
	}
	return e.close(func() error { return checkCleanup(C.ndb_cuEventDestroy_v2(C.int(e.device.ID), C.CUevent(e.handle))) })
}
