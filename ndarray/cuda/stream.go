package cuda

/*
#cgo noescape ndb_cuda_begin_stay
#cgo nocallback ndb_cuda_begin_stay
#include <pthread.h>

#include "private/cuda_driver.h"

static inline uintptr_t this_thread(void) { return (uintptr_t)pthread_self(); }
*/
import "C"

import (
	"fmt"
	"runtime"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/hooks"
	"github.com/ndbridge/ndbridge/ndarray"
)

var arrayHooks = hooks.Of[*ndarray.Array]()

// Stream is a queue of work on one GPU. An exported function whose first parameter is one gets its
// caller's, which is closed when the function returns.
//
// A Stream is safe for concurrent use, but a caller's per-thread stream refuses other goroutines.
// While it is being captured into a graph, only [Scratch], and a Launch or Use of no Array, join the
// capture. Its other methods fail, and leave the capture intact. Once it is closed they give
// [ndarray.ErrClosed]. A failure of the driver is an [ndarray.ErrDevice].
type Stream struct {
	offersHooks
	resource
	owned  bool
	thread uintptr // The caller's, if this is its per-thread stream. Elsewhere the handle means another.
}

func thisThread() uintptr { return uintptr(C.this_thread()) }

func makeStream(dev dlpack.Device, owned bool, find func(own C.CUstream) (C.CUstream, error)) (*Stream, error) {
	if err := checkIsGPU(dev); err != nil {
		return nil, opError("stream", err)
	}
	handle, err := resolve(dev, 0)
	if err == nil {
		handle, err = find(handle)
	}
	if err != nil {
		return nil, opError("stream", err)
	}
	return &Stream{resource: resource{device: dev, handle: uintptr(handle)}, owned: owned}, nil
}

// DefaultStream returns the stream on which package ndarray works on dev. It is not
// CUDA's legacy default stream, and is never destroyed: it need not be closed.
func DefaultStream(dev dlpack.Device) (*Stream, error) {
	return makeStream(dev, false, func(own C.CUstream) (C.CUstream, error) { return own, nil })
}

// NewStream returns a new non-blocking stream, which must be closed.
func NewStream(dev dlpack.Device) (*Stream, error) {
	return makeStream(dev, true, func(C.CUstream) (handle C.CUstream, err error) {
		err = check(C.ndb_cuStreamCreate(C.int(dev.ID), &handle, C.NDB_CU_STREAM_NON_BLOCKING))
		return handle, err
	})
}

// ExternalStream borrows a CUstream or cudaStream_t of dev, which must outlive its use.
// 0 and 1 are the legacy default stream. 2 is the calling thread's own, so a goroutine
// that uses it needs [runtime.LockOSThread].
func ExternalStream(dev dlpack.Device, handle uintptr) (*Stream, error) {
	return makeStream(dev, false, func(C.CUstream) (C.CUstream, error) {
		return max(C.CUstream(handle), C.NDB_CU_STREAM_LEGACY), nil
	})
}

// Device returns the GPU of s.
func (s *Stream) Device() dlpack.Device {
	if s == nil {
		return dlpack.Device{}
	}
	return s.device
}

// Handle returns the CUstream, which is also s's number in DLPack.
func (s *Stream) Handle() uintptr {
	if s == nil {
		return 0
	}
	return s.handle
}

// do runs the public operation op, if s is open and not being captured.
func (s *Stream) do(op string, call func(C.int, C.CUstream) error) error {
	return s.doInOrder(op, func() error {
		if err := checkNotCapturing(s.device, C.CUstream(s.handle)); err != nil {
			return err
		}
		if err := call(C.int(s.device.ID), C.CUstream(s.handle)); err != nil {
			return err
		}
		return reclaim()
	})
}

// doInOrder is do for an operation that only queues work on s, which a capture can hold.
func (s *Stream) doInOrder(op string, call func() error) error {
	if s == nil {
		return opError(op, closedError("stream"))
	}
	if s.thread != 0 && s.thread != thisThread() {
		return opError(op, fmt.Errorf("%w: the caller's stream is its thread's own: use it only on the goroutine that got it", ndarray.ErrDevice))
	}
	return opError(op, s.hold("stream", call))
}

// stay runs work on one thread, with the context of s's GPU current.
func (s *Stream) stay(work func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var outer C.CUcontext
	if err := check(C.ndb_cuda_begin_stay(C.int(s.device.ID), &outer)); err != nil {
		return err
	}
	defer func() { C.ndb_cuda_end_stay(outer) }()
	return work()
}

func (s *Stream) checkWorksOn(a *ndarray.Array) error {
	if !a.IsClosed() && a.Device() != s.device {
		return fmt.Errorf("%w: want an array on the stream's %v, got %v", ndarray.ErrDevice, s.device, a.Device())
	}
	return nil
}

// Copy is [ndarray.Copy] on s. The destination must be on s's GPU, or else in host
// memory with the source on s's GPU. Copy does not wait if both arrays are in device,
// pinned or managed memory, have one dtype, and are contiguous where they are on the host.
func (s *Stream) Copy(dst, src *ndarray.Array) error {
	return s.do("copy", func(C.int, C.CUstream) error {
		onDevice := dst
		if !dst.IsClosed() && dst.Device().IsHost() {
			onDevice = src
		}
		if err := s.checkWorksOn(onDevice); err != nil {
			return err
		}
		return arrayHooks.CopyOnStream(dst, src, s.device, ndarray.Stream(s.handle))
	})
}

// Use lets other code, such as cuBLAS, work on arrays in device, pinned or managed
// memory. It makes s wait for their earlier work and calls work with a description of
// each. Whatever is queued on s when work returns comes before the arrays' later
// work, exports and reuse. The arrays' memory lasts through the call even if they are
// closed meanwhile. A nil work only does the ordering.
//
// While work runs, its goroutine keeps to one thread, on which the context of s's GPU is current.
func (s *Stream) Use(work func(tensors []dlpack.Tensor) error, arrays ...*ndarray.Array) error {
	inContext := func(tensors []dlpack.Tensor) error {
		if work == nil {
			return nil
		}
		return s.stay(func() error { return work(tensors) })
	}
	if len(arrays) == 0 {
		return s.doInOrder("use", func() error { return inContext(nil) })
	}
	return s.do("use", func(C.int, C.CUstream) error {
		return ndarray.Enqueue(s.device, ndarray.Stream(s.handle), inContext, arrays...)
	})
}

// Record returns an event after s's work so far. It must be closed.
func (s *Stream) Record() (event *Event, err error) {
	err = s.do("record", func(id C.int, stream C.CUstream) (err error) {
		if event, err = newEvent(s.device); err != nil {
			return err
		}
		return check(C.ndb_cuEventRecord(id, C.CUevent(event.handle), stream))
	})
	if err != nil {
		_ = event.Close() // The first error is the one to report.
		return nil, err
	}
	return event, nil
}

// Wait makes s's later work wait for an event of any GPU. It does not block.
func (s *Stream) Wait(event *Event) error {
	return s.do("wait", func(id C.int, stream C.CUstream) error {
		return event.do("event", func(_ C.int, e C.CUevent) error {
			return check(C.ndb_cuStreamWaitEvent(id, stream, e, 0))
		})
	})
}

// Synchronize waits for s's work so far.
func (s *Stream) Synchronize() error {
	return s.do("synchronize", func(id C.int, stream C.CUstream) error {
		return check(C.ndb_cuStreamSynchronize(id, stream))
	})
}

// IsDone reports whether all of s's work has ended.
func (s *Stream) IsDone() (done bool, err error) {
	err = s.do("query", func(id C.int, stream C.CUstream) (err error) {
		done, err = checkReady(C.ndb_cuStreamQuery(id, stream))
		return err
	})
	return done, err
}

// Close ends the use of s, and destroys a stream from [NewStream]. Queued work still
// runs. Later calls do nothing.
func (s *Stream) Close() error {
	if s == nil {
		return nil
	}
	return s.close(func() error {
		if !s.owned {
			return nil
		}
		return checkCleanup(C.ndb_cuStreamDestroy_v2(C.int(s.device.ID), C.CUstream(s.handle)))
	})
}
