package call

/*
#include "private/block.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/block"
	"github.com/ndbridge/ndbridge/internal/hooks"
	"github.com/ndbridge/ndbridge/internal/layout"
	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/cuda"
)

var gpuHooks = hooks.Of[*cuda.Stream]()

// gpuCall is what a call holds of its caller's stream. See ndb_gpu.
type gpuCall struct {
	visit interface { // Nil until the stream is needed. ndarray/cuda/visit.go has the methods.
		Stream() *cuda.Stream
		Lend(t dlpack.Tensor, dtype dlpack.DType, isRead, isWritten bool) (cuda.Out[uint8], error)
		End(hasSucceeded bool) error
	}
	fenced []*ndarray.Array // The lent tensors whose order is that of a fence.
}

// IsOnGPU reports whether the caller has given a stream.
func (c *Call) IsOnGPU() bool { return c.frame.gpu != nil }

func (c *Call) gpuDevice() dlpack.Device { return dlpack.CUDA(int(c.frame.gpu.device)) }

// Stream returns the caller's stream, whose GPU is current until the function has returned. It
// returns nil once the call has failed.
func (c *Call) Stream() *cuda.Stream {
	switch {
	case c.err != nil:
		return nil
	case !c.IsOnGPU():
		c.fail(&refusal{ndarray.ErrDevice, c.function.Name + ": it runs only on a GPU"})
		return nil
	case c.gpu.visit == nil:
		visit, err := gpuHooks.Visit(c.gpuDevice(), uintptr(c.frame.gpu.stream))
		if err != nil {
			c.fail(fmt.Errorf("%s: %w", c.function.Name, err))
			return nil
		}
		c.gpu.visit = visit
	}
	return c.gpu.visit.Stream()
}

// leaveGPU follows the function, and comes before its arrays are closed.
func (c *Call) leaveGPU() (err error) {
	visit, fenced := c.gpu.visit, c.gpu.fenced
	c.gpu = gpuCall{}
	// The function may have closed the stream that it got.
	dev, handle := visit.Stream().Device(), visit.Stream().Handle()
	if err = visit.End(c.results.err == nil); len(fenced) == 0 {
		return err
	}
	stream, failure := cuda.ExternalStream(dev, handle)
	if failure == nil {
		failure = stream.Use(nil, fenced...)
	}
	return errors.Join(err, failure)
}

// Holds reports whether a tensor has a dtype, or is absent.
func (c *Call) Holds(s Slot, dtype dlpack.DType) bool {
	return s.IsNull() || Get[*block.Block](s).Tensor.DType == dtype
}

// HoldsEach is [Call.Holds] for a list of tensors.
func (c *Call) HoldsEach(param int, s Slot, dtype dlpack.DType) bool {
	first, count := c.List(param, s)
	for i := range count {
		if !c.Holds(first.At(i*int(unsafe.Sizeof(uintptr(0)))), dtype) {
			return false
		}
	}
	return true
}

// LacksGPUBody fails the call of an instance that has none.
func (c *Call) LacksGPUBody(dtypes string) {
	c.fail(&refusal{ndarray.ErrDType, fmt.Sprintf("%s: it has no GPU body for %s", c.function.Name, dtypes)})
}

// GPUIn is [In] for a tensor on the caller's GPU. If mayWiden, 16-bit floats can stand for float32.
func GPUIn[T ndarray.Element](c *Call, param int, s Slot, dtype dlpack.DType, mayWiden bool) cuda.In[T] {
	return cuda.In[T](c.lendOnGPU(c.tensor(param, s, 0, false), dtype, mayWiden))
}

// GPUOut is [GPUIn] for a tensor that will be written.
func GPUOut[T ndarray.Element](c *Call, param int, s Slot, dtype dlpack.DType, mayWiden bool) cuda.Out[T] {
	return cuda.Out[T](c.lendOnGPU(c.tensor(param, s, 0, true), dtype, mayWiden))
}

// lendOnGPU lends t, which is the newest argument or nil.
func (c *Call) lendOnGPU(t *tensorArgument, dtype dlpack.DType, mayWiden bool) (lent cuda.Out[uint8]) {
	if t == nil {
		return lent
	}
	var d dlpack.Tensor
	t.block.Describe(&d)
	c.checkOnGPU(t, &d, dtype, mayWiden && c.operation.isFrameworks)
	stream := c.Stream()
	if stream == nil {
		return lent
	}
	t.span = layout.SpanOf(d.Shape, d.Strides, d.ElementBits()).From(int64(t.block.Tensor.Data))
	var err error
	if hasFence(t.block) {
		if a := c.keep(arrayHooks.FromBlock(t.block)); a != nil {
			c.gpu.fenced, err = append(c.gpu.fenced, a), stream.Use(nil, a)
		}
	}
	if err == nil && c.err == nil {
		lent, err = c.gpu.visit.Lend(d, dtype, c.function.Params[t.param].Result == 0, t.written)
	}
	if err != nil {
		c.refuse(t.param, err, "%v", err)
	}
	return lent
}

func (c *Call) checkOnGPU(t *tensorArgument, d *dlpack.Tensor, dtype dlpack.DType, mayWiden bool) {
	isWidened := mayWiden && dtype == dlpack.Float32 && (d.DType == dlpack.Float16 || d.DType == dlpack.BFloat16)
	isItem := c.function.Operator != nil && len(c.operation.batch.shape) > 0
	want, isReachable := "a GPU", false
	if c.IsOnGPU() {
		isReachable = d.Device == c.gpuDevice() || d.Device.Type == dlpack.DeviceCUDAHost || d.Device.Type == dlpack.DeviceCUDAManaged
	}
	if !isReachable && d.Device.Type == dlpack.DeviceCUDA && c.IsOnGPU() {
		want = c.gpuDevice().String()
	}
	switch {
	case d.DType != dtype && !isWidened:
		c.refuse(t.param, ndarray.ErrDType, "want %v on a GPU, got %v%s", dtype, d.DType, bracket(d.Shape))
	case !isReachable:
		c.refuse(t.param, ndarray.ErrDevice, "want %v on %s, got %v%s on %v", dtype, want, d.DType, bracket(d.Shape), d.Device)
	case t.written && !isWidened && !isItem && (!layout.IsRowMajor(d.Shape, d.Strides) || int64(t.block.Tensor.Data)%(d.ElementBits()/8) != 0):
		c.refuseToWrite(t)
	}
}

// hasFence reports whether a block's memory has an order of its own. Otherwise it has the stream's.
func hasFence(b *block.Block) bool {
	return (*C.ndb_array)(unsafe.Pointer(b)).fence != nil || (*C.ndb_array)(unsafe.Pointer(b.Root())).fence != nil
}
