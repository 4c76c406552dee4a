package call

/*
#include "private/call.h"
*/
import "C"

import (
	"unsafe"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/block"
	"github.com/ndbridge/ndbridge/internal/checked"
	"github.com/ndbridge/ndbridge/internal/panics"
)

// Operator is what a function declares after "->", or a backward function by its parameters.
type Operator struct {
	Digest     string // It changes with anything that is declared.
	Results    []Result
	Shapes     func(*Shapes)
	IsBackward bool
	// WritesArguments is whether it has an Out that is no result.
	WritesArguments bool
	// TakesBatch is whether one call may stand for one on each item of a batch, provided that
	// the items differ only in the parameters that are Batched.
	TakesBatch bool
	HasGPUBody bool
	IsStaged   bool // Whether it gets host copies of the tensors that are elsewhere.
}

// Result describes a declared result.
type Result struct {
	Name        string
	DType       dlpack.DType // 0 if it is that of an argument.
	Returned    bool         // Whether it is the next of Go's results, and not a parameter.
	Overwritten bool         // Whether the function writes every element, and so needs no zeros.
}

// operation is the state of a call of an operator. ndb_operation describes what is asked of it.
type operation struct {
	isFrameworks bool // Otherwise the caller is C, whose tensors are passed as they are.
	only32Bits   bool
	results      []C.ndb_result
	shapes       Shapes
	batch        batch
	standIns     []standIn
	poison       poison
	operand      *block.Block // What the slot from [Call.Operand] holds.
}

// operate is perform for an operator.
func (c *Call) operate() (err error) {
	op, request := &c.operation, c.frame.operation
	defer func() {
		if cause := recover(); cause != nil {
			err = panics.New(cause)
		}
		op.releaseStandIns()
		op.batch.end()
	}()
	op.begin(request, len(c.function.Operator.Results))
	hasShapes := request != nil && request.flags&C.NDB_HAS_SHAPES != 0
	if hasShapes && request.batch_rank == 0 && c.function.ResultSize == 0 {
		op.shapes.forget(c)
	} else if err := op.shapes.compute(c); err != nil {
		return err
	}
	if request != nil && request.flags&C.NDB_ONLY_SHAPES != 0 {
		op.reportShapes()
		return nil
	}
	for more := op.batch.start(c.function.Operator.TakesBatch); more; more = op.batch.next() {
		if checked.On && op.isFrameworks {
			err = c.performChecked()
		} else {
			err = c.performItem()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (op *operation) begin(request *C.ndb_operation, resultCount int) {
	op.isFrameworks, op.only32Bits, op.results = request != nil, false, nil
	if request == nil {
		op.batch.begin(nil)
		return
	}
	op.only32Bits = request.flags&C.NDB_ONLY_32_BITS != 0
	op.batch.begin(unsafe.Slice((*int64)(request.batch_shape), request.batch_rank))
	if request.results != nil {
		op.results = unsafe.Slice(request.results, resultCount)
	}
}

func (op *operation) reportShapes() {
	for i := range op.results {
		shape, to := op.shapes.of[i].axes, &op.results[i]
		to.ndim = C.int32_t(len(shape))
		for axis, length := range shape {
			to.shape[axis] = C.int64_t(length)
		}
	}
}

// performItem calls the function once, and brings what it wrote or returned to the caller.
func (c *Call) performItem() error {
	op := &c.operation
	op.batch.rewind()
	err := c.perform()
	if err == nil {
		err = c.settleReturned()
	}
	if err == nil && len(op.standIns) > 0 {
		if err = c.writeBack(); err != nil {
			c.dropReturned()
		}
	}
	return err
}

// destination returns where the caller wants a returned array, or else in which dtype.
func (op *operation) destination(result int) (*block.Block, dlpack.DType) {
	if op.results == nil {
		return nil, 0
	}
	to := &op.results[result]
	return (*block.Block)(unsafe.Pointer(to.into)), *(*dlpack.DType)(unsafe.Pointer(&to.dtype))
}

// Role says what an operator does with a tensor.
type Role int

// The roles may be combined.
const (
	Read    Role = 0
	Written Role = 1
	Generic Role = 2 // Its dtype is that of a type parameter.
	OnGPU   Role = 4 // It is a cuda.In or a cuda.Out, which has stand-ins of its own, and is not zeroed.
)

// Operand returns the slot from which an operator reads a tensor of that dtype, or of any if
// it is 0. The slot holds the current item of a batch, in the dtype that Go computes in.
func (c *Call) Operand(param int, s Slot, dtype dlpack.DType, role Role) Slot {
	op, p, b := &c.operation, &c.function.Params[param], Get[*block.Block](s)
	if b == nil || c.err != nil {
		return s
	}
	var result *Result
	if p.Result > 0 {
		result = &c.function.Operator.Results[p.Result-1]
		dtype = result.DType
		op.shapes.check(param, b)
	}
	if !op.isFrameworks || c.err != nil {
		return s
	}
	b, err := op.batch.itemOf(b, p.Batched)
	switch {
	case err != nil, role&OnGPU != 0:
	case c.needsStandIn(b, dtype, role):
		b, err = c.addStandIn(param, b, dtype, role, result == nil)
	case c.function.Operator.IsStaged && !b.Tensor.Device.IsHost():
		b, err = c.addStandIn(param, b, b.Tensor.DType, role, result == nil)
	}
	if err != nil {
		c.refuse(param, err, "%v", err)
		return s
	}
	switch {
	case result == nil, role&OnGPU != 0:
	case !result.Overwritten:
		clear(hostBytes(b))
	case checked.On:
		op.poison.spread(param, b)
	}
	op.operand = b
	return Slot{unsafe.Pointer(&op.operand)}
}
