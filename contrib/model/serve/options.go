package serve

import (
	"fmt"
	"runtime"
	"slices"

	"github.com/ndbridge/ndbridge/contrib/model"
	"github.com/ndbridge/ndbridge/ndarray"
)

// Option is a setting for [New].
type Option func(*settings)

type settings struct {
	maxRuns, maxQueue int
	maxRows           int64
	pads              []pad
	cuts              []cut
}

type pad struct {
	input string
	axis  int
	value any
}

type cut struct {
	output string
	axis   int
	input  string
}

// WithMaxRuns limits the runs at a time, to at least 1. The default is [runtime.GOMAXPROCS].
// For Python workers, give their number.
func WithMaxRuns(n int) Option { return func(s *settings) { s.maxRuns = max(n, 1) } }

// WithMaxQueue limits the calls that wait for a run. The default is 256, and with 0 none waits.
func WithMaxQueue(n int) Option { return func(s *settings) { s.maxQueue = n } }

// WithBatching joins waiting calls along axis 0, up to that many rows. Use it only if no row
// of an output depends on another row of the inputs.
//
// Calls are joined if their inputs agree in names, dtypes, devices and all other axes, except
// those of [WithPadding]. A model that fixes the length of some axis 0 is never batched.
func WithBatching(maxRows int) Option { return func(s *settings) { s.maxRows = int64(maxRows) } }

// WithPadding lets calls be joined although an axis of an input differs in length. Calls of
// like length are grouped, and the shorter ones get value at the end of that axis.
func WithPadding(input string, axis int, value any) Option {
	return func(s *settings) { s.pads = append(s.pads, pad{input, axis, value}) }
}

// WithUnpadding says that an axis of an output is as long as the padded axis of an input. Each
// caller then gets it cut to the length of its own input.
func WithUnpadding(output string, axis int, input string) Option {
	return func(s *settings) { s.cuts = append(s.cuts, cut{output, axis, input}) }
}

func settingsOf(options []Option) settings {
	s := settings{maxRuns: runtime.GOMAXPROCS(0), maxQueue: 256}
	for _, option := range options {
		option(&s)
	}
	return s
}

// padOf returns the index in s.pads of an input's padding, or -1.
func (s *settings) padOf(input string) int {
	return slices.IndexFunc(s.pads, func(p pad) bool { return p.input == input })
}

// check holds the options to what a model says of itself.
func (s *settings) check(inputs, outputs []model.Spec) error {
	for i, p := range s.pads {
		if s.padOf(p.input) != i {
			return fmt.Errorf("serve: WithPadding(%q): %w: an input can have one padded axis", p.input, ndarray.ErrShape)
		}
		if err := checkAxis(inputs, p.input, p.axis); err != nil {
			return fmt.Errorf("serve: WithPadding(%q): %w", p.input, err)
		}
	}
	for _, c := range s.cuts {
		if s.padOf(c.input) < 0 {
			return fmt.Errorf("serve: WithUnpadding(%q): %w: the input %q has no WithPadding", c.output, model.ErrName, c.input)
		}
		if err := checkAxis(outputs, c.output, c.axis); err != nil {
			return fmt.Errorf("serve: WithUnpadding(%q): %w", c.output, err)
		}
	}
	return nil
}

func checkAxis(specs []model.Spec, name string, axis int) error {
	i := slices.IndexFunc(specs, func(spec model.Spec) bool { return spec.Name == name })
	switch {
	case axis < 1:
		return fmt.Errorf("%w: want an axis after 0, which holds the rows, got %d", ndarray.ErrShape, axis)
	case len(specs) == 0: // The model does not say.
	case i < 0:
		return fmt.Errorf("%w: the model has only %v", model.ErrName, specs)
	case specs[i].Shape != nil && (axis >= len(specs[i].Shape) || specs[i].Shape[axis] >= 0):
		return fmt.Errorf("%w: axis %d of %v does not vary", ndarray.ErrShape, axis, specs[i])
	}
	return nil
}
