// Package engine holds what the engines of package model have in common.
package engine

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ndbridge/ndbridge/contrib/model"
	"github.com/ndbridge/ndbridge/ndarray"
)

// Signature is what a model takes and returns. Embedding it gives a model its
// Inputs and Outputs methods.
type Signature struct {
	In, Out  []model.Spec
	AnyInput bool // Whether names outside In are allowed too.
}

// Inputs returns a copy of s.In.
func (s *Signature) Inputs() []model.Spec { return cloneSpecs(s.In) }

// Outputs returns a copy of s.Out.
func (s *Signature) Outputs() []model.Spec { return cloneSpecs(s.Out) }

func cloneSpecs(specs []model.Spec) []model.Spec {
	specs = slices.Clone(specs)
	for i := range specs {
		specs[i].Shape = slices.Clone(specs[i].Shape)
	}
	return specs
}

// Check reports the first way in which inputs depart from s.In.
func (s *Signature) Check(inputs model.Tensors) error {
	known := 0
	for i := range s.In {
		spec := &s.In[i]
		a, given := inputs[spec.Name]
		if !given {
			if spec.Optional {
				continue
			}
			return s.wrongNames(inputs)
		}
		known++
		if err := checkInput(spec, a); err != nil {
			return InputError(spec.Name, err)
		}
	}
	if known < len(inputs) && !s.AnyInput {
		return s.wrongNames(inputs)
	}
	return nil
}

func (s *Signature) wrongNames(inputs model.Tensors) error {
	wanted := make([]string, len(s.In))
	for i, spec := range s.In {
		wanted[i] = spec.String()
	}
	given := slices.Sorted(maps.Keys(inputs))
	return Mark(model.ErrInput, fmt.Errorf("%w: want {%s}, got %q", model.ErrName, strings.Join(wanted, ", "), given))
}

func checkInput(spec *model.Spec, a *ndarray.Array) error {
	if a.IsClosed() {
		return ndarray.ErrClosed
	}
	var kind error
	switch {
	case spec.DType != 0 && spec.DType != a.DType():
		kind = ndarray.ErrDType
	case spec.Strings && len(a.Shape()) == 0, spec.Shape != nil && !slices.EqualFunc(spec.Shape, a.Shape(), func(want, got int64) bool { return want < 0 || want == got }):
		kind = ndarray.ErrShape
	default:
		return nil
	}
	want, got := model.Spec{DType: spec.DType, Shape: spec.Shape, Strings: spec.Strings}, model.Spec{DType: a.DType(), Shape: a.Shape()}
	if spec.Strings && kind == ndarray.ErrDType { //nolint:errorlint // It was just assigned.
		return fmt.Errorf("%w: want %v, as model.FromStrings makes, got %v", kind, want, got)
	}
	got.Strings = spec.Strings
	return fmt.Errorf("%w: want %v, got %v", kind, want, got)
}
