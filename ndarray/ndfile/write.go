package ndfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"unsafe"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/panics"
	"github.com/ndbridge/ndbridge/ndarray"
)

// Write writes f to w: its Array as .npy, or else its Tensors and Metadata as
// safetensors. If w has a Name that ends in ".npz", as an [os.File] may, Tensors are
// written in that format. The arrays may have any strides and device, and stay the
// caller's. Equal arguments give equal bytes.
//
// What the format cannot hold is refused before anything is written: a dtype, such as
// bfloat16 in .npy, with [ndarray.ErrDType], and a name or metadata with [ErrFormat].
// So is a file name whose suffix stands for another format, such as ".pt", unless
// [Options.Format] is set.
func Write(w io.Writer, f *File) error { return Options{}.Write(w, f) }

// Save is [Write] to a file, which it replaces atomically: after a failure or a
// crash the old file is whole, and arrays that map it keep their values. The new
// file has the old one's permissions, and a symbolic link is followed. A checkpoint from
// torch.save is not replaced, unless the path's suffix or [Options.Format] names a format.
//
// A pipe or a device is written directly. So is a descriptor, such as /dev/stdout or
// /dev/fd/3, from its current position on.
func Save(path string, f *File) error { return Options{}.Save(path, f) }

// Write is the function [Write], with these options.
func (o Options) Write(w io.Writer, f *File) error {
	if w == nil {
		return fmt.Errorf("ndfile: write: %w: the writer is nil", os.ErrInvalid)
	}
	name := ""
	if named, ok := w.(interface{ Name() string }); ok && w != (*os.File)(nil) {
		name = named.Name()
	}
	c, err := encode(f, o.Format, streamSuffix(name))
	defer c.close()
	if err == nil {
		err = c.writeTo(w)
	}
	if err != nil {
		return fmt.Errorf("ndfile: write: %w", err)
	}
	return nil
}

// Save is the function [Save], with these options.
func (o Options) Save(path string, f *File) error {
	suffix := pathSuffix(path)
	c, err := encode(f, o.Format, suffix)
	defer c.close()
	if err == nil && o.Format == "" && !slices.Contains(ownSuffixes, suffix) && holdsCheckpoint(path) {
		err = errReplacesCheckpoint
	}
	if err == nil {
		err = replaceFile(path, c.writeTo)
	}
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		cause.Path = path // The temporary file's name means nothing to the caller.
	}
	if err != nil {
		return fmt.Errorf("ndfile: save %s: %w", path, err)
	}
	return nil
}

// dataAlignment is where the data of a new file starts. JAX copies anything less aligned.
const dataAlignment = 64

func padHeader(header []byte) []byte {
	return append(header, bytes.Repeat([]byte(" "), -len(header)&(dataAlignment-1))...)
}

// content is a file to be written. It holds references of its own to the arrays, so
// that a concurrent Close cannot free memory under a write.
type content struct {
	arrays  []*ndarray.Array
	writeTo func(io.Writer) error
}

// plainContent is a header, and then the elements of each array in row-major order.
func plainContent(header []byte, arrays ...*ndarray.Array) content {
	return content{arrays, func(w io.Writer) error {
		if _, err := w.Write(header); err != nil {
			return err
		}
		for _, a := range arrays {
			if err := writeElements(w, a); err != nil {
				return err
			}
		}
		return nil
	}}
}

func (c content) close() {
	for _, a := range c.arrays {
		a.Close()
	}
}

// writeElements goes through a copy unless a's memory is already as the file needs it.
func writeElements(w io.Writer, a *ndarray.Array) error {
	if a.NumElements() == 0 {
		return nil
	}
	if a.Device().IsHost() && a.IsContiguous() {
		t, err := a.Tensor()
		if err != nil {
			return err
		}
		if !t.Padded {
			fault := panics.OnFault(func() { _, err = w.Write(unsafe.Slice((*byte)(t.Data), t.NumBytes())) })
			return cmp.Or(fault, err)
		}
	}
	packed, err := ndarray.Empty(a.Shape(), a.DType(), dlpack.CPU())
	if err != nil {
		return err
	}
	defer packed.Close()
	if err := ndarray.Copy(packed, a); err != nil {
		return err
	}
	return writeElements(w, packed)
}
