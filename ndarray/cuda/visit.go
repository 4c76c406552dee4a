package cuda

// #include "private/cuda_driver.h"
import "C"

import (
	_ "embed" // For the kernels.
	"errors"
	"runtime"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/hooks"
)

//go:embed halves.ptx
var halvesPTX string

var widenKernel, narrowKernel = NewKernel(halvesPTX, "widen"), NewKernel(halvesPTX, "narrow")

// hookSet is what package cbridge/call may do beyond the public API. It gets it from [hooks.Of].
type hookSet struct{}

type offersHooks = hooks.Offer[hookSet]

var _ = Stream{}.offersHooks // Only another package uses it, which a linter cannot see.

// visit is one call of an exported function on its caller's stream. Until End, the goroutine
// keeps to its thread, and the GPU's context is current there.
type visit struct {
	stream    Stream
	loan      loan
	outer     C.CUcontext
	scratch   []uintptr
	writeBack []func() error // The last comes first.
}

// Visit takes stream 0 for this library's own.
func (hookSet) Visit(dev dlpack.Device, stream uintptr) (*visit, error) { //nolint:revive // It is no public API.
	handle, err := resolve(dev, stream)
	if err != nil {
		return nil, err
	}
	v := &visit{stream: Stream{resource: resource{device: dev, handle: uintptr(handle)}}, loan: loan{stream: uintptr(handle)}}
	runtime.LockOSThread()
	if handle == C.NDB_CU_STREAM_PER_THREAD {
		v.stream.thread = thisThread()
	}
	if err := check(C.ndb_cuda_begin_stay(C.int(dev.ID), &v.outer)); err != nil {
		runtime.UnlockOSThread()
		return nil, err
	}
	return v, nil
}

// Stream returns the caller's stream, which End closes.
func (v *visit) Stream() *Stream { return &v.stream }

// Lend returns row-major elements for a tensor that is ready on the stream. The dtype is the
// tensor's own, or float32 for 16-bit floats. A stand-in lies in scratch memory. It starts with the
// tensor's values if it is read, and End stores it in the tensor if it is written.
func (v *visit) Lend(t dlpack.Tensor, dtype dlpack.DType, isRead, isWritten bool) (lent Out[uint8], err error) {
	if t.NumElements() > 0 && !isPacked(&t) {
		t, err = v.standIn(t, t.DType, isRead, isWritten, v.copy)
	}
	if t.NumElements() > 0 && t.DType != dtype && err == nil {
		t, err = v.standIn(t, dtype, isRead, isWritten, v.convert)
	}
	return Out[uint8]{tensor{address: uintptr(address(&t)), shape: t.Shape, device: t.Device, loan: &v.loan}}, err
}

func (v *visit) standIn(t dlpack.Tensor, dtype dlpack.DType, isRead, isWritten bool, move func(dst, src *dlpack.Tensor) error) (dlpack.Tensor, error) {
	ours := dlpack.Tensor{Device: v.stream.device, DType: dtype, Shape: t.Shape}
	var err error
	if ours.Handle, err = v.stream.allocate(ours.NumBytes()); err != nil {
		return t, err
	}
	v.scratch = append(v.scratch, ours.Handle)
	if isWritten {
		v.writeBack = append(v.writeBack, func() error { return move(&t, &ours) })
	}
	if isRead {
		err = move(&ours, &t)
	}
	return ours, err
}

func (v *visit) copy(dst, src *dlpack.Tensor) error {
	return newPlan(dst, src).launch(v.stream.device, C.CUstream(v.stream.handle))
}

// convert goes between packed tensors, one of float32 and one of 16-bit floats.
func (v *visit) convert(dst, src *dlpack.Tensor) error {
	kernel, count, isBFloat := narrowKernel, dst.NumElements(), uint32(0)
	if dst.DType == dlpack.Float32 {
		kernel = widenKernel
	}
	if dst.DType == dlpack.BFloat16 || src.DType == dlpack.BFloat16 {
		isBFloat = 1
	}
	return v.stream.launch(kernel, GridFor(count), []any{uint64(address(dst)), uint64(address(src)), count, isBFloat}, nil)
}

// End ends the loans and frees the stand-ins. If the function has succeeded, it stores them first.
func (v *visit) End(hasSucceeded bool) (err error) {
	defer runtime.UnlockOSThread()
	v.loan.ended.Store(true)
	for i := len(v.writeBack) - 1; i >= 0 && hasSucceeded && err == nil; i-- {
		err = v.writeBack[i]()
	}
	for _, at := range v.scratch {
		err = errors.Join(err, v.stream.free(at))
	}
	C.ndb_cuda_end_stay(v.outer)
	return errors.Join(err, v.stream.Close())
}
