package cuda

/*
#cgo noescape launch
#cgo nocallback launch
#include "private/cuda_driver.h"

static ndb_cuda_result launch(int device, CUfunction function, const uint32_t *grid, CUstream stream,
                              char *values, const uint32_t *offsets, size_t count) {
  void *params[count + 1];
  for (size_t i = 0; i < count; i++) params[i] = values + offsets[i];
  return ndb_cuLaunchKernel(device, function, grid[0], grid[1], grid[2], grid[3], grid[4], grid[5],
                            grid[6], stream, params, NULL);
}
*/
import "C"

import (
	"encoding/binary"
	"fmt"
	"math"
	"reflect"
	"unsafe"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
)

// Grid is the size of a launch, along x, y and z. A y or z of 0 means 1.
type Grid struct {
	Blocks, Threads [3]uint32
	SharedBytes     uint32 // Dynamic shared memory for each block, up to all that the GPU allows.
}

const threadsPerBlock = 256

// GridFor returns a grid along x with at least one thread for each of n items.
func GridFor(n int64) Grid {
	blocks := min((max(n, 1)-1)/threadsPerBlock+1, math.MaxUint32)
	return Grid{Blocks: [3]uint32{uint32(blocks)}, Threads: [3]uint32{threadsPerBlock}}
}

// Launch queues k on s. An [In], an [Out] or an [*ndarray.Array] is passed as the address of its
// first element. A number of fixed size, or an array or struct of such with any padding spelled
// out, is passed by value. The number and sizes of the arguments are checked if the driver is from
// CUDA 12.4 or later.
//
// Each Array is ordered as by [Stream.Use]. A launch with none does nothing but launch, and so can
// be captured into a graph.
func (s *Stream) Launch(k *Kernel, grid Grid, args ...any) error {
	var arrays []*ndarray.Array
	for _, arg := range args {
		if a, ok := arg.(*ndarray.Array); ok {
			arrays = append(arrays, a)
		}
	}
	if arrays == nil {
		return s.doInOrder("launch", func() error { return s.launch(k, grid, args, nil) })
	}
	return s.do("launch", func(C.int, C.CUstream) error {
		for _, a := range arrays {
			if err := s.checkWorksOn(a); err != nil && !a.Device().IsHost() {
				return err
			}
		}
		return ndarray.Enqueue(s.device, ndarray.Stream(s.handle), func(tensors []dlpack.Tensor) error {
			return s.launch(k, grid, args, tensors)
		}, arrays...)
	})
}

// maxArguments is more than fit in the 32 KiB that a launch can pass, if they are words.
const maxArguments = 8192

// launch takes the arrays' addresses from tensors, in order.
func (s *Stream) launch(k *Kernel, grid Grid, args []any, tensors []dlpack.Tensor) error {
	f, err := k.on(s.device)
	if err != nil {
		return err
	}
	if f.sizes != nil && len(args) != len(f.sizes) {
		return fmt.Errorf("%w: the kernel takes %d arguments, got %d", ndarray.ErrShape, len(f.sizes), len(args))
	} else if len(args) > maxArguments {
		return fmt.Errorf("%w: a kernel takes at most %d arguments, got %d", ndarray.ErrShape, maxArguments, len(args))
	}
	values, offsets := make([]byte, 0, 256), make([]uint32, 0, 32)
	for i, arg := range args {
		start := len(values)
		if _, ok := arg.(*ndarray.Array); ok {
			values, tensors = binary.NativeEndian.AppendUint64(values, uint64(address(&tensors[0]))), tensors[1:]
		} else if values, err = s.appendArgument(values, arg); err != nil {
			return fmt.Errorf("argument %d: %w", i, err)
		}
		if size := len(values) - start; f.sizes != nil && size != f.sizes[i] {
			return fmt.Errorf("%w: argument %d: want %d bytes, got %d", ndarray.ErrDType, i, f.sizes[i], size)
		}
		offsets = append(offsets, uint32(start))
		values = append(values, make([]byte, -len(values)&7)...)
	}
	return f.launch(C.CUstream(s.handle), grid, unsafe.Pointer(unsafe.SliceData(values)), offsets)
}

func (s *Stream) appendArgument(values []byte, arg any) ([]byte, error) {
	// encoding/binary would follow slices and pointers.
	if kind := reflect.ValueOf(arg).Kind(); kind != reflect.Invalid && kind != reflect.Slice && kind != reflect.Pointer {
		if t, ok := arg.(interface {
			addressOn(*Stream) (uintptr, error)
		}); ok {
			at, err := t.addressOn(s)
			return binary.NativeEndian.AppendUint64(values, uint64(at)), err
		}
		if longer, err := binary.Append(values, binary.NativeEndian, arg); err == nil && len(longer) > len(values) {
			return longer, nil
		}
	}
	return nil, fmt.Errorf("%w: want a tensor or a value of fixed size, such as an int32, got %T", ndarray.ErrDType, arg)
}

// launch finds each parameter at its offset from values.
func (f *function) launch(stream C.CUstream, grid Grid, values unsafe.Pointer, offsets []uint32) error {
	if err := f.allowShared(grid.SharedBytes); err != nil {
		return err
	}
	b, t := grid.Blocks, grid.Threads
	sizes := [...]uint32{b[0], max(b[1], 1), max(b[2], 1), t[0], max(t[1], 1), max(t[2], 1), grid.SharedBytes}
	return check(C.launch(C.int(f.device.ID), f.handle, (*C.uint32_t)(&sizes[0]), stream,
		(*C.char)(values), (*C.uint32_t)(unsafe.SliceData(offsets)), C.size_t(len(offsets))))
}
