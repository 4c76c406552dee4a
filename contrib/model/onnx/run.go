//go:build cgo && unix

package onnx

// #include "api.h"
import "C"

import (
	"cmp"
	"context"
	"fmt"

	"github.com/ndbridge/ndbridge/contrib/model"
	"github.com/ndbridge/ndbridge/contrib/model/internal/engine"
	"github.com/ndbridge/ndbridge/ndarray"
)

// call is the reusable memory of one run.
type call struct {
	loan    engine.Loan
	tensors []C.ndb_ort_tensor // The inputs given, then the outputs. Never empty.
	inputs  int
	onGPU   []*ndarray.Array // The inputs that are there, in order.
}

func (m *session) Run(ctx context.Context, inputs model.Tensors) (model.Tensors, error) {
	outputs, err := m.run(ctx, inputs)
	return outputs, engine.Wrap("onnx: run", err)
}

func (m *session) run(ctx context.Context, inputs model.Tensors) (model.Tensors, error) {
	if err := m.gate.Enter(ctx); err != nil {
		return nil, err
	}
	defer m.gate.Leave()
	if err := m.Check(inputs); err != nil {
		return nil, err
	}
	c := m.calls.Get().(*call)
	defer m.calls.Put(c)
	defer c.end()
	if err := m.lend(c, inputs); err != nil {
		return nil, err
	}
	if err := m.execute(ctx, c); err != nil {
		return nil, cmp.Or(engine.ContextError(ctx), m.explain(err, inputs))
	}
	outputs := make(model.Tensors, len(m.Out))
	for i := range m.outputs {
		if err := m.take(c, &m.outputs[i], &c.tensors[len(inputs)+i], outputs); err != nil {
			_ = outputs.Close()
			return nil, engine.OutputError(m.outputs[i].Name, err)
		}
	}
	return outputs, nil
}

// end releases the values that no array has taken, and gives the inputs back.
func (c *call) end() {
	for i := range c.tensors {
		t := &c.tensors[i]
		if t.value != nil {
			C.ortReleaseValue(t.value)
		}
		t.data, t.value, t.gpu = nil, nil, nil
	}
	for _, a := range c.onGPU {
		a.Close()
	}
	c.onGPU = nil
	c.loan.End()
}

func (m *session) lend(c *call, inputs model.Tensors) error {
	next := c.tensors
	c.inputs = len(inputs)
	for i := range m.inputs {
		p := &m.inputs[i]
		if a, given := inputs[p.Name]; given {
			if err := m.pass(c, p, &next[0], a); err != nil {
				return engine.InputError(p.Name, err)
			}
			next = next[1:]
		}
	}
	for i := range m.outputs {
		p := &m.outputs[i]
		next[i].name, next[i].is_plain = p.name, C.bool(!p.Strings && !p.Optional && p.labels == nil)
		if p.onGPU {
			next[i].gpu = m.gpu.memory
		}
	}
	return nil
}

// pass describes an input in t.
func (m *session) pass(c *call, p *port, t *C.ndb_ort_tensor, a *ndarray.Array) error {
	if t.name, t.is_plain = p.name, C.bool(!p.Strings); p.Strings {
		return newStrings(t, a)
	}
	if t.dtype = p.code; p.onGPU {
		return m.gpu.pass(c, t, a)
	}
	lent, err := c.loan.Share(a, nil)
	if err == nil {
		t.data, t.bytes, t.ndim = lent.Data, C.size_t(lent.NumBytes()), C.size_t(len(lent.Shape))
		copy(shapeOf(t), lent.Shape)
	}
	return err
}

// take puts the output in t among outputs, which the caller closes if it fails.
func (m *session) take(c *call, p *port, t *C.ndb_ort_tensor, outputs model.Tensors) (err error) {
	if p.Optional {
		var present C.int
		if err := statusError(C.ortHasValue(t.value, &present)); err != nil || present == 0 {
			return err
		}
	}
	switch {
	case p.labels != nil:
		outputs[p.Name], outputs[p.labels.Name], err = matrixOf(t.value, p.labels.Strings)
		return err
	case bool(t.is_plain):
		err = checkAxes(t)
	default:
		err = describe(t)
	}
	if err != nil {
		return err
	}
	if t.dtype == stringType {
		texts, err := stringsOf(t)
		if err == nil {
			outputs[p.Name], err = model.FromStrings(texts, shapeOf(t)...)
		}
		return err
	}
	value := t.value
	t.value = nil
	free := func() { C.ortReleaseValue(value) }
	if p.onGPU {
		outputs[p.Name], err = m.gpu.output(c, t, free)
	} else {
		outputs[p.Name], err = c.loan.Output(t.data, shapeOf(t), nil, dtypeOf(t.dtype), free)
	}
	return err
}

func (m *session) execute(ctx context.Context, c *call) error {
	var options *C.OrtRunOptions
	if ctx.Done() != nil || m.gpu != nil {
		var release func()
		var err error
		if options, release, err = terminatedBy(ctx); err != nil {
			return err
		}
		defer release()
	}
	if m.gpu != nil {
		return m.gpu.run(m.handle, options, c, len(m.outputs))
	}
	return statusError(C.ndb_ort_run(m.handle, options, false, &c.tensors[0], C.size_t(c.inputs), C.size_t(len(m.outputs))))
}

// terminatedBy returns OrtRunOptions that stop a run when ctx ends.
func terminatedBy(ctx context.Context) (_ *C.OrtRunOptions, release func(), _ error) {
	var options *C.OrtRunOptions
	if err := statusError(C.ortCreateRunOptions(&options)); err != nil {
		return nil, nil, err
	}
	terminated := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		C.ortReleaseStatus(C.ortRunOptionsSetTerminate(options))
		close(terminated)
	})
	return options, func() {
		if !stop() {
			<-terminated
		}
		C.ortReleaseRunOptions(options)
	}, nil
}

// explain adds a likely cause to a failed run: two axes of one name and different lengths.
// That alone is not refused, since exporters reuse names for lengths that may differ.
func (m *session) explain(failure error, inputs model.Tensors) error {
	type use struct {
		input  string
		axis   int
		length int64
	}
	first := map[string]use{}
	for _, p := range m.inputs {
		input := p.Name
		for axis, name := range p.axes {
			if name == "" || inputs[input] == nil {
				continue
			}
			this := use{input, axis, inputs[input].Shape()[axis]}
			if other, seen := first[name]; !seen {
				first[name] = this
			} else if other.length != this.length {
				return engine.InputError(input, fmt.Errorf("%w: want axis %d (%s) to be %d, like axis %d of %q, got %d: %w",
					ndarray.ErrShape, axis, name, other.length, other.axis, other.input, this.length, failure))
			}
		}
	}
	return engine.Mark(model.ErrFailed, failure)
}
