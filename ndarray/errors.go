package ndarray

import (
	"errors"
	"fmt"

	"github.com/ndbridge/ndbridge/internal/sentinel"
)

// The kinds of failure, for use with [errors.Is].
var (
	// ErrClosed marks an array that is closed, nil or zero.
	ErrClosed = sentinel.ErrClosed
	// ErrShape marks a shape, strides, index or alignment that does not fit.
	ErrShape = errors.New("bad shape")
	// ErrDType marks a dtype that is invalid, unwanted or cannot be converted.
	ErrDType = sentinel.ErrDType
	// ErrDevice marks a device that has no driver, or cannot do what was asked.
	ErrDevice = sentinel.ErrDevice
	// ErrReadOnly marks a write to an array that refuses them.
	ErrReadOnly = errors.New("array is read-only")
	// ErrOutOfMemory marks an allocation that a device or a limit has refused.
	ErrOutOfMemory = sentinel.ErrOutOfMemory
	// ErrMalformed marks a tensor from a producer or an allocator that breaks
	// the rules of DLPack.
	ErrMalformed = errors.New("malformed tensor")
)

// absentError is ErrClosed in words that fit an array that was never open.
type absentError struct{}

func (absentError) Error() string { return "array is nil or zero, as from a map that lacks the name" }
func (absentError) Unwrap() error { return ErrClosed }

// errorf returns an error of the given kind.
func errorf(kind error, format string, args ...any) error {
	return fmt.Errorf("%w: %s", kind, fmt.Sprintf(format, args...))
}

// opError names the public operation that failed. It keeps nil.
func opError(op string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("ndarray: %s: %w", op, err)
}
