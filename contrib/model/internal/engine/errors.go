package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/ndbridge/ndbridge/contrib/model"
	"github.com/ndbridge/ndbridge/ndarray"
)

// ErrClosed is [ndarray.ErrClosed], in words that fit a model.
var ErrClosed = Mark(ndarray.ErrClosed, errors.New("the model is closed"))

// Mark makes [errors.Is] find kind in err, and leaves its message alone. It keeps nil.
func Mark(kind, err error) error {
	if err == nil {
		return nil
	}
	return &marked{err, kind}
}

type marked struct {
	error
	kind error
}

func (m *marked) Unwrap() []error { return []error{m.error, m.kind} }

// InputError says which input err is about. It is a [model.ErrInput] unless the fault is
// the machine's, as when memory runs out.
func InputError(name string, err error) error {
	err = fmt.Errorf("input %q: %w", name, err)
	if errors.Is(err, ndarray.ErrShape) || errors.Is(err, ndarray.ErrDType) || errors.Is(err, ndarray.ErrClosed) {
		return Mark(model.ErrInput, err)
	}
	return err
}

// OutputError says which output err is about. It is a [model.ErrFailed] unless memory has
// run out or a worker is lost.
func OutputError(name string, err error) error {
	err = fmt.Errorf("output %q: %w", name, err)
	if errors.Is(err, ndarray.ErrOutOfMemory) || errors.Is(err, model.ErrWorkerLost) {
		return err
	}
	return Mark(model.ErrFailed, err)
}

// ContextError returns ctx.Err(), together with its cause if it has one.
func ContextError(ctx context.Context) error {
	err := ctx.Err()
	if err == nil {
		return nil
	}
	if cause := context.Cause(ctx); !errors.Is(err, cause) {
		return fmt.Errorf("%w: %w", err, cause)
	}
	return err
}

// Wrap puts the operation, such as "onnx: run", before an error that is not nil.
func Wrap(operation string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", operation, err)
}
