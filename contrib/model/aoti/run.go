//go:build cgo && linux

package aoti

// #include "torch.h"
import "C"

import (
	"context"
	"errors"
	"unsafe"

	"github.com/ndbridge/ndbridge/contrib/model"
	"github.com/ndbridge/ndbridge/contrib/model/aoti/internal/archive"
	"github.com/ndbridge/ndbridge/contrib/model/internal/engine"
	"github.com/ndbridge/ndbridge/ndarray"
)

// call is the reusable memory of one run.
type call struct {
	loan    engine.Loan
	layout  archive.Layout
	tensors []C.ndb_aoti_tensor // The inputs, then the outputs. Never empty.
	message *message
	execute func(withTeam bool) // Runs the model, and sets failed.
	failed  bool
}

func (m *compiled) Run(ctx context.Context, inputs model.Tensors) (model.Tensors, error) {
	outputs, err := m.run(ctx, inputs)
	return outputs, engine.Wrap("aoti: run", err)
}

func (m *compiled) run(ctx context.Context, inputs model.Tensors) (model.Tensors, error) {
	if err := m.gate.Enter(ctx); err != nil {
		return nil, err
	}
	defer m.gate.Leave()
	if err := m.Check(inputs); err != nil {
		return nil, err
	}
	c := m.calls.Get().(*call)
	defer func() {
		for i := range c.tensors {
			c.tensors[i].data, c.tensors[i].handle = nil, nil
		}
		c.loan.End()
		m.calls.Put(c)
	}()
	inputBytes, err := m.lend(c, inputs)
	if err != nil {
		return nil, err
	}
	select {
	case m.turns <- struct{}{}:
	case <-ctx.Done():
		return nil, engine.ContextError(ctx)
	}
	err = m.threads.run(ctx, inputBytes, c.execute)
	<-m.turns
	if err != nil {
		return nil, err
	}
	if c.failed {
		return nil, engine.Mark(model.ErrFailed, errors.New(m.program.Explain(c.message.String())))
	}
	return m.collect(c)
}

func (m *compiled) newCall() any {
	inputs, outputs := len(m.program.Inputs), len(m.program.Outputs)
	c := &call{tensors: make([]C.ndb_aoti_tensor, inputs+outputs+1), message: new(message)}
	c.execute = func(withTeam bool) {
		c.failed = C.ndb_aoti_run(m.c, C.bool(withTeam), &c.tensors[0], C.size_t(inputs), C.size_t(outputs), &c.message[0]) != 0
	}
	return c
}

func (m *compiled) lend(c *call, inputs model.Tensors) (bytes int64, err error) {
	if err := m.program.Fit(&c.layout, inputs); err != nil {
		return 0, err
	}
	for i := range m.program.Inputs {
		in, strides := &m.program.Inputs[i], c.layout.Strides[i]
		lend := c.loan.Share
		if in.Written {
			lend = c.loan.Copy
		}
		lent, err := lend(inputs[in.Name], strides)
		if err != nil {
			return 0, engine.InputError(in.Name, err)
		}
		t := &c.tensors[i]
		t.data, t.dtype, t.ndim = lent.Data, dtypeCodes[lent.DType], C.int64_t(len(strides))
		copy(axes(&t.shape, t.ndim), lent.Shape)
		copy(axes(&t.strides, t.ndim), strides)
		bytes += lent.NumBytes()
	}
	return bytes, nil
}

// collect takes every output, even after one has failed, so that none is left unfreed.
func (m *compiled) collect(c *call) (outputs model.Tensors, failure error) {
	outputs = make(model.Tensors, len(m.Out))
	for i := range m.program.Outputs {
		name, t := m.program.Outputs[i].Name, &c.tensors[len(m.In)+i]
		if t.handle == nil {
			continue
		}
		var err error
		if outputs[name], err = m.output(c, t); err != nil {
			failure = engine.OutputError(name, err)
		}
	}
	if failure != nil {
		_ = outputs.Close()
		return nil, failure
	}
	return outputs, nil
}

func axes(values *[C.NDB_AOTI_MAX_DIMS]C.int64_t, count C.int64_t) []int64 {
	return unsafe.Slice((*int64)(&values[0]), count)
}

func (m *compiled) output(c *call, t *C.ndb_aoti_tensor) (*ndarray.Array, error) {
	handle := t.handle
	m.users.Add(1)
	return c.loan.Output(t.data, axes(&t.shape, t.ndim), axes(&t.strides, t.ndim), codeDTypes[t.dtype], func() {
		C.ndb_aoti_release(handle)
		m.release()
	})
}
