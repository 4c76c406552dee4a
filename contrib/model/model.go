// Package model runs machine-learning models on arrays. It defines the interface,
// and three engines implement it:
//
//   - [github.com/ndbridge/ndbridge/contrib/model/onnx] runs an .onnx file in ONNX Runtime.
//   - [github.com/ndbridge/ndbridge/contrib/model/aoti] runs a .pt2 file that PyTorch compiled.
//   - [github.com/ndbridge/ndbridge/contrib/model/python] runs a Python function in worker processes.
package model

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
)

// The kinds of failure of a run, for use with [errors.Is]. No error is of two kinds.
var (
	// ErrInput marks inputs that do not fit the model's description. The error also wraps
	// [ErrName], [ndarray.ErrDType], [ndarray.ErrShape] or [ndarray.ErrClosed].
	ErrInput = errors.New("bad input")
	// ErrFailed marks a model that took its inputs and failed, as at an index out of
	// range or a Python exception. It can still run other inputs.
	ErrFailed = errors.New("the model failed")
	// ErrWorkerLost marks a worker process that crashed, was killed, or could not be replaced.
	ErrWorkerLost = errors.New("a worker was lost")
)

// ErrName marks the name of an input or output that a model lacks, or an input that it
// needs and did not get.
var ErrName = errors.New("bad name")

// Model is a loaded model. It is safe for concurrent use.
type Model interface {
	// Run computes the outputs, which may have any strides, and are on the CPU unless the
	// model was given a device. The caller closes them, before or after the model. They share
	// no memory with the inputs.
	//
	// The inputs may have any layout and device. Run neither changes nor closes them.
	// A failure wraps [ErrInput], [ErrFailed] or [ErrWorkerLost], or [ndarray.ErrOutOfMemory]
	// at a memory limit. If ctx ends the call, the error wraps ctx.Err().
	Run(ctx context.Context, inputs Tensors) (Tensors, error)
	// Inputs describes what Run takes.
	Inputs() []Spec
	// Outputs describes what Run returns. It is empty if only a run can tell.
	Outputs() []Spec
	// Close frees the model, once the running calls have ended. Later calls of Run
	// give [ndarray.ErrClosed], and later calls of Close do nothing.
	Close() error
}

// Tensors holds the inputs or outputs of a model by name.
type Tensors map[string]*ndarray.Array

// Get returns the array of a name. If there is none, the error wraps [ErrName] and lists the names.
func (t Tensors) Get(name string) (*ndarray.Array, error) {
	if a, ok := t[name]; ok {
		return a, nil
	}
	return nil, fmt.Errorf("%w: want one of %q, got %q", ErrName, slices.Sorted(maps.Keys(t)), name)
}

// Close closes every array. The error is always nil.
func (t Tensors) Close() error {
	for _, a := range t {
		a.Close()
	}
	return nil
}

// Spec describes one input or output, as far as the model does.
type Spec struct {
	Name     string
	DType    dlpack.DType // Zero if unknown.
	Shape    []int64      // -1 for a length that varies. Nil if even the number of axes is unknown.
	Optional bool         // Whether the input may be left out, or the output be absent.
	Strings  bool         // Whether it holds strings. DType and Shape are then as [FromStrings] makes them.
}

// String returns a description such as "input_ids int64[?,128]".
func (s Spec) String() string {
	var kind string
	if s.DType != 0 {
		kind = s.DType.String()
	}
	if s.Strings {
		kind, s.Shape = "string", s.Shape[:max(len(s.Shape)-1, 0)]
	}
	if s.Shape != nil {
		lengths := make([]string, len(s.Shape))
		for axis, length := range s.Shape {
			lengths[axis] = "?"
			if length >= 0 {
				lengths[axis] = strconv.FormatInt(length, 10)
			}
		}
		kind += "[" + strings.Join(lengths, ",") + "]"
	}
	text := strings.TrimSpace(s.Name + " " + kind)
	if s.Optional {
		text += " (optional)"
	}
	return text
}
