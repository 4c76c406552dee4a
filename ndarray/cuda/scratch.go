package cuda

// #include "private/cuda_driver.h"
import "C"

import (
	"errors"
	"fmt"
	"math"

	"github.com/ndbridge/ndbridge/ndarray"
)

// Scratch lends work count elements of GPU memory, with arbitrary contents, for what it queues on
// s. The memory is taken and given back in the order of s, so nothing waits and nothing is pending,
// and both steps can be captured into a graph. It comes from the driver's pool for the GPU.
func Scratch[T ndarray.Element](s *Stream, count int64, work func(Out[T]) error) error {
	size := int64(ndarray.DTypeOf[T]().Bits() / 8)
	if count < 0 || count > math.MaxInt64/size {
		return opError("scratch", fmt.Errorf("%w: cannot make %d elements", ndarray.ErrShape, count))
	}
	return s.doInOrder("scratch", func() (err error) {
		at, err := s.allocate(count * size)
		if err != nil {
			return err
		}
		lent := &loan{stream: s.handle}
		defer func() {
			lent.ended.Store(true)
			err = errors.Join(err, s.free(at))
		}()
		return work(Out[T]{tensor{address: at, shape: []int64{count}, device: s.device, loan: lent}})
	})
}

func (s *Stream) allocate(bytes int64) (uintptr, error) {
	var at C.CUdeviceptr
	if err := check(C.ndb_cuMemAllocAsync(C.int(s.device.ID), &at, C.size_t(max(bytes, 1)), C.CUstream(s.handle))); err != nil {
		return 0, fmt.Errorf("cannot allocate %d bytes on %v: %w", bytes, s.device, err)
	}
	return uintptr(at), nil
}

func (s *Stream) free(at uintptr) error {
	return checkCleanup(C.ndb_cuMemFreeAsync(C.int(s.device.ID), C.CUdeviceptr(at), C.CUstream(s.handle)))
}
