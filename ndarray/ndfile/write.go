package ndfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"unsafe"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/panics"
	"github.com/ndbridge/ndbridge/ndarray"
)

// Write writes f to w: its Array as .npy, or else its Tensors and Metadata as
// safetensors. The arrays may have any strides and device, and stay the caller's.
// Equal arguments give equal bytes.
//
// What the format cannot hold is refused before anything is written: a dtype, such as
// bfloat16 in .npy, with [ndarray.ErrDType], and a name or metadata with [ErrFormat].
func Write(w io.Writer, f *File) error {
	if w == nil {
		return fmt.Errorf("ndfile: write: %w: the writer is nil", os.ErrInvalid)
	}
	c, err := encode(f)
	defer c.close()
	if err == nil {
		err = c.writeTo(w)
	}
	if err != nil {
		return fmt.Errorf("ndfile: write: %w", err)
	}
	return nil
}

// Save is [Write] to a file, which it replaces atomically: after a failure or a
// crash the old file is whole, and arrays that map it keep their values. The new
// file has the old one's permissions, and a symbolic link is followed.
func Save(path string, f *File) error {
	c, err := encode(f)
	defer c.close()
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

// content is a file to be written: a header, then the elements of each array in
// row-major order. It holds references of its own, so that a concurrent Close
// cannot free memory under a write.
type content struct {
	header []byte
	arrays []*ndarray.Array
}

// encode returns content to be closed, even with an error.
func encode(f *File) (content, error) {
	switch {
	case f == nil || f.Array == nil && f.Tensors == nil:
		return content{}, fmt.Errorf("want an Array or Tensors, got neither: %w", ndarray.ErrClosed)
	case f.Array == nil:
		return encodeSafetensors(f.Tensors, f.Metadata)
	case len(f.Tensors) > 0 || len(f.Metadata) > 0:
		return content{}, badFile("a .npy file has one array and no metadata: use Tensors in place of Array")
	}
	return encodeNPY(f.Array)
}

func (c content) close() {
	for _, a := range c.arrays {
		a.Close()
	}
}

func (c content) writeTo(w io.Writer) error {
	if _, err := w.Write(c.header); err != nil {
		return err
	}
	for _, a := range c.arrays {
		if err := writeElements(w, a); err != nil {
			return err
		}
	}
	return nil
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
