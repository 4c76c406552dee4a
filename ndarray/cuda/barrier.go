package cuda

/*
#include <unistd.h>

#include "private/cuda_fence.h"

static int pauses_ended; // Atomic.

static void pause_stream(void *unused) {
  usleep(20000);
  __atomic_fetch_add(&pauses_ended, 1, __ATOMIC_SEQ_CST);
}
static ndb_cuda_result queue_pause(int device, CUstream stream) {
  return ndb_cuLaunchHostFunc(device, stream, pause_stream, NULL);
}
static int count_ended_pauses(void) { return __atomic_load_n(&pauses_ended, __ATOMIC_SEQ_CST); }
*/
import "C"

import (
	"errors"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
)

// barrier waits for all the work that any library has queued. It is not safe for
// concurrent use.
//
// The calls that are made for this, cuCtxSynchronize and cuCtxRecordEvent, invalidate
// every graph capture in the context, and the driver cannot say whether there is one.
// Freeing memory waits as well, which torch and CuPy rely on, and leaves captures alone.
// NVIDIA documents only that it may wait, so the first frees are watched.
type barrier struct {
	freeWaits map[dlpack.Device]bool // For each kind of memory and GPU that has been watched.
	pauses    int                    // Queued so far.
}

// watchedFrees must all outlast a pause. One that does not wait can do so by chance, if
// its thread is held up, and trusting it would free memory that is in use ever after.
const watchedFrees = 3

// wait covers every GPU that is in use. The work on released memory that is known of comes first,
// through events, so that only a consumer on some other stream depends on a free.
func (b *barrier) wait(released []*fence) error {
	gpus, err := gpusInUse()
	if err != nil {
		return err
	}
	streams := map[C.ndb_named_stream]bool{}
	for _, dev := range gpus {
		streams[C.ndb_named_stream{device: C.int32_t(dev.ID), stream: C.NDB_CU_STREAM_LEGACY}] = true
	}
	for _, f := range released {
		if _, err := f.reach(true); err != nil {
			return err
		}
		for _, named := range f.namedStreams() {
			streams[named] = true
		}
	}
	for named := range streams {
		if err := awaitStream(dlpack.CUDA(int(named.device)), named.stream); err != nil {
			return err
		}
	}
	for _, dev := range gpus {
		if err := b.waitFor(dev); err != nil {
			return err
		}
	}
	return nil
}

func gpusInUse() (gpus []dlpack.Device, err error) {
	count, err := DeviceCount()
	for id := 0; id < count && err == nil; id++ {
		var inUse C.bool
		if err = check(C.ndb_cuda_in_use(C.int(id), &inUse)); inUse {
			gpus = append(gpus, dlpack.CUDA(id))
		}
	}
	return gpus, err
}

// awaitStream waits for another library's stream. One that is being captured is left to the free.
func awaitStream(dev dlpack.Device, s C.CUstream) (err error) {
	id := C.int(dev.ID)
	isCaptured := func() bool {
		result := C.ndb_cuda_check_stream(id, s)
		if result.code != C.NDB_CUDA_CAPTURING {
			err = check(result)
		}
		return result.code != 0
	}
	if isCaptured() {
		return err
	}
	event, err := newEvent(dev)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, event.Close()) }()
	// Its owner may begin a capture meanwhile, which a wait for this event would invalidate.
	if err = check(C.ndb_cuEventRecord(id, C.CUevent(event.handle), s)); err != nil || isCaptured() {
		return err
	}
	return event.Synchronize()
}

func (b *barrier) waitFor(dev dlpack.Device) error {
	waited, err := b.allocateAndFree(dev)
	if errors.Is(err, ndarray.ErrOutOfMemory) {
		waited, err = b.allocateAndFree(dlpack.Device{Type: dlpack.DeviceCUDAHost, ID: dev.ID})
	}
	if waited || err != nil {
		return err
	}
	return synchronizeDevice(dev)
}

// allocateAndFree reports whether the free has waited for the GPU.
func (b *barrier) allocateAndFree(dev dlpack.Device) (waited bool, err error) {
	if waited, watched := b.freeWaits[dev]; watched {
		return waited, freeScrap(dev, func(dlpack.Device) error { return nil })
	}
	for range watchedFrees {
		if err := freeScrap(dev, b.queuePause); err != nil {
			return false, err
		}
		if waited = int(C.count_ended_pauses()) == b.pauses; !waited {
			break
		}
	}
	b.freeWaits[dev] = waited
	return waited, nil
}

// freeScrap allocates a byte, and frees it straight after calling between.
func freeScrap(dev dlpack.Device, between func(dlpack.Device) error) error {
	scrap := dlpack.Tensor{Device: dev, DType: dlpack.Uint8}
	if err := (driverAlloc{}).AllocData(&scrap); err != nil {
		return err
	}
	return errors.Join(between(dev), freeData(&scrap))
}

// queuePause holds up this library's stream for far longer than a free that does not wait.
func (b *barrier) queuePause(dev dlpack.Device) error {
	s, err := resolve(dev, 0)
	if err == nil {
		err = check(C.queue_pause(C.int(dev.ID), s))
	}
	if err == nil {
		b.pauses++
	}
	return err
}
