package ndfile

import (
	"io"

	"github.com/ndbridge/ndbridge/ndarray"
)

// WriteNPY is the old spelling of [Write].
func WriteNPY(w io.Writer, a *ndarray.Array) error { return Write(w, &File{Array: a}) }

// WriteSafetensors is the old spelling of [Write].
func WriteSafetensors(w io.Writer, tensors map[string]*ndarray.Array, metadata map[string]string) error {
	return Write(w, &File{Tensors: tensors, Metadata: metadata})
}
