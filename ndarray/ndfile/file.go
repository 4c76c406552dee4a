package ndfile

import (
	"errors"
	"fmt"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
)

// ErrFormat marks a file that is truncated, inconsistent, over a limit or of
// an unsupported kind. If its dtype is the cause, the error also wraps
// [ndarray.ErrDType].
var ErrFormat = errors.New("bad file")

func badFile(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrFormat, fmt.Errorf(format, args...))
}

// File is the content of a file: one Array, or Tensors by name. The arrays from
// [Load] and [Read] are writable, on the cpu, and closed independently of each other.
//
// What is nested in a checkpoint gets dotted names, such as "model.fc.weight". Its
// plain values are in Metadata under such names: strings as they are, the rest as JSON.
type File struct {
	Array    *ndarray.Array            // Of a .npy file, or a checkpoint of one tensor; otherwise nil.
	Tensors  map[string]*ndarray.Array // Of any other file; otherwise nil.
	Metadata map[string]string         // What the file has beside its Tensors, if anything.
}

// Close closes the arrays that f still lists. The error is always nil.
func (f *File) Close() error {
	if f != nil {
		f.Array.Close()
		for _, a := range f.Tensors {
			a.Close()
		}
	}
	return nil
}

func (f *File) setMetadata(key, value string) {
	if f.Metadata == nil {
		f.Metadata = map[string]string{}
	}
	f.Metadata[key] = value
}

// Options says what a file or its name does not. The zero value gives the package's functions.
type Options struct {
	// Only and Prefix are for reading. If either is set, a tensor is read only if Only lists
	// its name, or the name starts with Prefix. A name or prefix that the file lacks is an
	// error. The metadata stays whole, except in a .npz file, of which they choose members.
	Only   []string
	Prefix string
	// Map is for Load. It maps the file copy-on-write, in a time that does not depend on the
	// size of the data. Writes never reach the file, and the mapping lasts until its last array
	// is closed. What cannot be used as it lies, such as compressed data, is still read.
	//
	// Mapped data is not verified, and is aligned only if its place in the file is. The
	// file may be removed or replaced, as [Save] does, but must not be rewritten in place:
	// the arrays would change, and touching a page that was cut off ends the process.
	Map bool
	// DType is for reading. It names the dtype of the arrays that a .npy or .npz file
	// calls void, as when JAX saves bfloat16 as "<V2". Other arrays keep their dtypes.
	DType dlpack.DType
	// Format is for writing: "npy" for an Array, and "safetensors", "npz" or
	// "npz-compressed" for Tensors. With it, the file may have any name.
	Format string
}
