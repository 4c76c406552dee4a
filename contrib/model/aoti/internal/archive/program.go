package archive

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ndbridge/ndbridge/contrib/model"
	"github.com/ndbridge/ndbridge/contrib/model/internal/engine"
	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
)

// format is the version of the description that python/ndbridge/_export/aoti.py writes.
const format = 1

// Program is what a compiled model takes for granted, and what it returns.
type Program struct {
	Inputs     []Tensor
	Outputs    []Tensor // One for each of the C interface's. The name is empty for a None.
	Stateful   bool     // Whether a run writes to the model's own buffers.
	OneThread  bool     // Whether its kernels were compiled without OpenMP.
	Conditions []condition
	Failures   map[string]string // What some words in an error of the compiled code mean.
}

// Tensor is an input or an output of a [Program].
type Tensor struct {
	Name    string
	DType   string // Empty for an output that is a Python number.
	Shape   []int64
	Order   []int // An input's axes, from the largest stride to the smallest.
	Written bool  // Whether a run may write to the input.
}

// Spec describes t.
func (t *Tensor) Spec() model.Spec {
	dtype, _ := dlpack.ParseDType(t.DType) // Zero stands for unknown.
	return model.Spec{Name: t.Name, DType: dtype, Shape: t.Shape}
}

func parse(description []byte) (*Program, error) {
	var p struct {
		Format int
		Program
	}
	err := json.Unmarshal(description, &p)
	if p.Format > format {
		return nil, unsupported("a later ndbridge exported the model, in format %d: upgrade contrib/model", p.Format)
	}
	if err = errors.Join(err, p.prepare()); err != nil {
		return nil, fmt.Errorf("the model's description is damaged: %w", err)
	}
	return &p.Program, nil
}

func (p *Program) prepare() (err error) {
	for _, in := range p.Inputs {
		valid := in.Shape != nil && len(in.Shape) <= dlpack.MaxDims && len(in.Order) == len(in.Shape)
		for axis := range in.Shape {
			valid = valid && slices.Contains(in.Order, axis)
		}
		if !valid {
			return fmt.Errorf("input %q has the shape %v, and axes in the order %v", in.Name, in.Shape, in.Order)
		}
	}
	for i := range p.Conditions {
		c := &p.Conditions[i]
		if c.Input < 0 || c.Input >= len(p.Inputs) {
			return fmt.Errorf("there is no input %d", c.Input)
		}
		if c.evaluate, err = p.compile(c.Holds); err != nil {
			return err
		}
	}
	return nil
}

// Explain returns the meaning of a message from the compiled code, or else the message.
func (p *Program) Explain(message string) string {
	for words, meaning := range p.Failures {
		if strings.Contains(message, words) {
			return meaning
		}
	}
	return message
}

// Layout is the lengths and strides of the inputs of one run. The zero value is ready to use.
type Layout struct{ Shapes, Strides [][]int64 }

// Fit checks the lengths that vary, and fills l with the strides that the model assumes. The
// inputs must match their specs already.
func (p *Program) Fit(l *Layout, inputs model.Tensors) error {
	if l.Shapes == nil {
		l.Shapes = make([][]int64, len(p.Inputs))
		for _, in := range p.Inputs {
			l.Strides = append(l.Strides, make([]int64, len(in.Shape)))
		}
	}
	for i := range p.Inputs {
		in := &p.Inputs[i]
		if l.Shapes[i] = in.Shape; slices.Contains(in.Shape, -1) {
			l.Shapes[i] = inputs[in.Name].Shape()
		}
		stride := int64(1)
		for _, axis := range slices.Backward(in.Order) {
			l.Strides[i][axis] = stride
			stride *= max(l.Shapes[i][axis], 1)
		}
	}
	for i := range p.Conditions {
		if c := &p.Conditions[i]; c.evaluate(l.Shapes) != 1 {
			return engine.InputError(p.Inputs[c.Input].Name, fmt.Errorf("%w: want %s, got %v", ndarray.ErrShape, c.Want, l.Shapes[c.Input]))
		}
	}
	return nil
}
