package serve

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ndbridge/ndbridge/contrib/model"
	"github.com/ndbridge/ndbridge/contrib/model/internal/engine"
	"github.com/ndbridge/ndbridge/ndarray"
)

// extent returns the rows of a batch, and the length of each padded axis.
func extent(calls []*call) (rows int64, lengths []int64) {
	lengths = slices.Clone(calls[0].lengths)
	for _, c := range calls {
		rows += c.rows
		for i, length := range c.lengths {
			lengths[i] = max(lengths[i], length)
		}
	}
	return rows, lengths
}

// join makes one input of a batch.
func (s *settings) join(name string, calls []*call) (*ndarray.Array, error) {
	scope := ndarray.NewScope()
	defer scope.Close()
	first, p := calls[0].inputs[name], s.padOf(name)
	shape := first.Shape()
	rows, lengths := extent(calls)
	if shape[0] = rows; p >= 0 {
		shape[s.pads[p].axis] = lengths[p]
	}
	joined, err := scope.Empty(shape, first.DType(), first.Device())
	if err == nil && p >= 0 && len(calls) > 1 {
		err = joined.Fill(s.pads[p].value)
	}
	if err != nil {
		return nil, err
	}
	var row int64
	for _, c := range calls {
		place, err := joined.Slice(0, row, row+c.rows, 1)
		if err == nil && p >= 0 {
			place, err = place.Slice(s.pads[p].axis, 0, c.lengths[p], 1)
		}
		if err == nil {
			err = ndarray.Copy(place, c.inputs[name])
		}
		if err != nil {
			return nil, err
		}
		row += c.rows
	}
	return joined, scope.Detach(joined)
}

// split copies out each call's part of the outputs, so that none keeps the whole batch alive.
func (s *settings) split(outputs model.Tensors, calls []*call) ([]model.Tensors, error) {
	if err := s.checkOutputs(outputs, calls); err != nil {
		return nil, err
	}
	answers := make([]model.Tensors, len(calls))
	var row int64
	for i, c := range calls {
		answers[i] = model.Tensors{}
		for name, whole := range outputs {
			own, err := s.partOf(whole, name, row, c)
			if err != nil {
				for _, made := range answers {
					made.Close()
				}
				return nil, err
			}
			answers[i][name] = own
		}
		row += c.rows
	}
	return answers, nil
}

func (s *settings) checkOutputs(outputs model.Tensors, calls []*call) error {
	check := func(name string, axis int, want int64) error {
		if a := outputs[name]; a.IsClosed() || axis >= len(a.Shape()) || a.Shape()[axis] != want {
			return engine.OutputError(name, fmt.Errorf("%w: want %d along axis %d", ndarray.ErrShape, want, axis))
		}
		return nil
	}
	rows, lengths := extent(calls)
	var err error
	for name := range outputs {
		err = errors.Join(err, check(name, 0, rows))
	}
	for _, c := range s.cuts {
		err = errors.Join(err, check(c.output, c.axis, lengths[s.padOf(c.input)]))
	}
	return err
}

func (s *settings) partOf(whole *ndarray.Array, name string, row int64, c *call) (*ndarray.Array, error) {
	part, err := whole.Slice(0, row, row+c.rows, 1)
	for _, cut := range s.cuts {
		if err == nil && cut.output == name {
			defer part.Close()
			part, err = part.Slice(cut.axis, 0, c.lengths[s.padOf(cut.input)], 1)
		}
	}
	if err != nil {
		return nil, err
	}
	defer part.Close()
	return part.Clone()
}
