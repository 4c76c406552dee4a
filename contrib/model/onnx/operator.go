//go:build cgo && unix

package onnx

// #include "api.h"
import "C"

import (
	"cmp"
	"fmt"
	"runtime/cgo"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/linked"
	"github.com/ndbridge/ndbridge/ndarray"
)

// kernel is one node of a model that calls a Go operator.
type kernel struct {
	operator linked.Operator
	runs     sync.Pool
}

// kernelRun is the reusable memory of one run of a kernel.
type kernelRun struct {
	context  *C.OrtKernelContext
	inputs   []dlpack.Tensor
	output   *C.ndb_ort_operand
	allocate func(int, []int64) (dlpack.Tensor, error)
}

func newKernelRun() any {
	r := &kernelRun{output: new(C.ndb_ort_operand)}
	r.allocate = func(index int, shape []int64) (dlpack.Tensor, error) {
		lengths := (*C.int64_t)(unsafe.SliceData(append([]int64{}, shape...)))
		if err := statusError(C.ndb_ort_allocate_output(r.context, C.size_t(index), lengths, C.size_t(len(shape)), r.output)); err != nil {
			return dlpack.Tensor{}, err
		}
		return tensorOf(r.output)
	}
	return r
}

func tensorOf(t *C.ndb_ort_operand) (dlpack.Tensor, error) {
	if dtypeOf(t.dtype) == 0 {
		return dlpack.Tensor{}, fmt.Errorf("%w: a Go operator cannot take ONNX Runtime's type %d", ndarray.ErrDType, t.dtype)
	}
	return dlpack.Tensor{Data: t.data, Device: dlpack.CPU(), DType: dtypeOf(t.dtype), Shape: unsafe.Slice((*int64)(t.shape), t.ndim)}, nil
}

//export ndbOrtNewKernel
func ndbOrtNewKernel(info *C.OrtKernelInfo, handle *C.uintptr_t) *C.OrtStatus {
	var s steps
	defer s.end()
	node := linked.Node{
		Key: s.attribute(info, "key"), Digest: s.attribute(info, "digest"),
		Counts: s.numbers(info, "counts"), Hidden: s.numbers(info, "hidden"),
	}
	if s.err != nil {
		return statusOf(s.err)
	}
	operator, err := linked.Find(node)
	if err == nil {
		*handle = C.uintptr_t(cgo.NewHandle(&kernel{operator, sync.Pool{New: newKernelRun}}))
	}
	return statusOf(err)
}

//export ndbOrtFreeKernel
func ndbOrtFreeKernel(handle C.uintptr_t) {
	if handle != 0 {
		cgo.Handle(handle).Delete()
	}
}

//export ndbOrtCompute
func ndbOrtCompute(handle C.uintptr_t, context *C.OrtKernelContext, inputs *C.ndb_ort_operand, count C.size_t) *C.OrtStatus {
	k := cgo.Handle(handle).Value().(*kernel)
	r := k.runs.Get().(*kernelRun)
	defer k.runs.Put(r)
	r.context, r.inputs = context, r.inputs[:0]
	for i := range count {
		t, err := tensorOf(&unsafe.Slice(inputs, count)[i])
		if err != nil {
			return statusOf(err)
		}
		r.inputs = append(r.inputs, t)
	}
	err := k.operator(r.inputs, r.allocate)
	clear(r.inputs) // An input's memory may be Go's, which a pool must not keep.
	return statusOf(err)
}

func statusOf(err error) *C.OrtStatus {
	if err == nil {
		return nil
	}
	var s steps
	defer s.end()
	return C.ortCreateStatus(C.ORT_FAIL, s.text(fmt.Sprint(err))) // Sprint survives an Error method that panics.
}

func (s *steps) attribute(info *C.OrtKernelInfo, name string) string {
	var size C.size_t
	if !s.do(C.ortKernelInfoGetAttribute_string(info, s.text(name), nil, &size)) {
		return ""
	}
	text := make([]C.char, size+1)
	s.do(C.ortKernelInfoGetAttribute_string(info, s.text(name), &text[0], &size))
	return C.GoString(&text[0])
}

// numbers reads an attribute that has spaces between them. Unlike a list, it may be empty.
func (s *steps) numbers(info *C.OrtKernelInfo, name string) (numbers []int64) {
	for word := range strings.FieldsSeq(s.attribute(info, name)) {
		n, err := strconv.ParseInt(word, 10, 64)
		numbers, s.err = append(numbers, n), cmp.Or(s.err, err)
	}
	return numbers
}
