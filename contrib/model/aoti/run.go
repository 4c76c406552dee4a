//go:build cgo && linux

package aoti

// #include "torch.h"
import "C"

import (
	"context"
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
	if err := m.lend(c, inputs); err != nil {
		return nil, err
	}
	select {
	case m.turns <- struct{}{}:
	case <-ctx.Done():
		return nil, engine.ContextError(ctx)
	}
	failed := C.ndb_aoti_run(m.c, &c.tensors[0], C.size_t(len(m.In)), C.size_t(len(m.program.Outputs)), &c.message[0])
	<-m.turns
	if failed != 0 {
		return nil, engine.Mark(model.ErrFailed, c.message.asError())
	}
	results := c.tensors[len(m.In):]
	return engine.Collect(m.program.Outputs, func(i int) (*ndarray.Array, error) { return m.output(c, &results[i]) })
}

func (m *compiled) lend(c *call, inputs model.Tensors) error {
	if err := m.program.Fit(&c.layout, inputs); err != nil {
		return err
	}
	for i := range m.program.Inputs {
		in, strides := &m.program.Inputs[i], c.layout.Strides[i]
		lend := c.loan.Share
		if in.Written {
			lend = c.loan.Copy
		}
		lent, err := lend(inputs[in.Name], strides)
		if err != nil {
			return engine.InputError(in.Name, err)
		}
		t := &c.tensors[i]
		t.data, t.dtype, t.ndim = lent.Data, dtypeCodes[in.DType], C.int64_t(len(strides))
		copy(axes(&t.shape, t.ndim), lent.Shape)
		copy(axes(&t.strides, t.ndim), strides)
	}
	return nil
}

func axes(values *[C.NDB_AOTI_MAX_DIMS]C.int64_t, count C.int64_t) []int64 {
	return unsafe.Slice((*int64)(&values[0]), count)
}

func (m *compiled) output(c *call, t *C.ndb_aoti_tensor) (*ndarray.Array, error) {
	handle := t.handle
	if handle == nil {
		return nil, nil
	}
	m.users.Add(1)
	return c.loan.Output(t.data, axes(&t.shape, t.ndim), axes(&t.strides, t.ndim), codeDTypes[t.dtype], func() {
		C.ndb_aoti_release(handle)
		m.release()
	})
}
