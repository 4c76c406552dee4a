package ndfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/bits"
	"os"
	"slices"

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

// File is the content of a file: an Array for .npy, or Tensors for safetensors.
// The arrays from [Load] and [Read] are writable, on the cpu, and closed
// independently of each other.
type File struct {
	Array    *ndarray.Array            // The array of a .npy file; otherwise nil.
	Tensors  map[string]*ndarray.Array // The arrays of a safetensors file; otherwise nil.
	Metadata map[string]string         // The metadata of a safetensors file, if any.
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

// Load maps a file copy-on-write, in a time that does not depend on the size of
// its data. Writes to the arrays never reach the file, and the mapping lasts
// until the last of them is closed. Only big-endian data is copied, and a file
// that cannot be mapped, such as a pipe.
//
// A tensor is aligned only if its place in the file is. Where it is not,
// [ndarray.Data] refuses it: clone it, or use [Read].
//
// While it is mapped, the file may be removed or replaced, as [Save] does. It
// must not be rewritten in place. Copying or saving pages that were cut off gives
// [syscall.EFAULT], and touching them through a slice ends the process.
func Load(path string) (*File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("ndfile: %w", err)
	}
	defer file.Close()
	src, err := mapSource(file)
	if err != nil {
		return nil, fmt.Errorf("ndfile: load %s: %w", path, err)
	}
	defer src.mapping.Close()
	f, err := src.decode()
	if err != nil {
		return nil, fmt.Errorf("ndfile: load %s: %w", path, err)
	}
	return f, nil
}

// Read copies one file from r into new, aligned arrays, and reads no further
// than its end. If r has no bytes left, the error wraps [io.EOF]. Memory is
// allocated as the data arrives, so a header alone cannot claim much of it.
func Read(r io.Reader) (*File, error) {
	if r == nil {
		return nil, fmt.Errorf("ndfile: read: %w: the reader is nil", os.ErrInvalid)
	}
	f, err := (&source{reader: r}).decode()
	if err != nil {
		return nil, fmt.Errorf("ndfile: read: %w", err)
	}
	return f, nil
}

// prefixSize covers the magic and version of .npy, and the header length of safetensors.
const prefixSize = 8

// otherFormats are the likely mistakes, by their first bytes.
var otherFormats = map[string]string{
	"PK\x03\x04": "a zip archive, such as .npz or the output of torch.save",
	"\x80":       "a pickle",
	"\x1f\x8b":   "a gzip file",
	"{":          "JSON, such as the index of a model in several files",
	"<":          "a web page",
	"GGUF":       "a GGUF file",
	"\x89HDF":    "an HDF5 file",
	"version ":   "a Git LFS pointer",
}

func (s *source) decode() (*File, error) {
	prefix, err := s.readHeader(prefixSize, "the signature")
	switch {
	case s.offset == 0 && errors.Is(err, ErrFormat):
		return nil, badFile("it is empty: %w", io.EOF)
	case err != nil:
		return nil, err
	case bytes.HasPrefix(prefix, []byte(npyMagic)):
		return s.decodeNPY(prefix[6], prefix[7])
	}
	length := binary.LittleEndian.Uint64(prefix)
	if length <= maxSafetensorsHeader {
		return s.decodeSafetensors(int64(length))
	}
	for signature, name := range otherFormats {
		if length > math.MaxUint32 && bytes.HasPrefix(prefix, []byte(signature)) {
			return nil, badFile("it looks like %s; want .npy or safetensors", name)
		}
	}
	return nil, badFile("it starts with %q, which is neither .npy nor a safetensors header length within the limit of %d bytes",
		prefix, maxSafetensorsHeader)
}

// entry is what a header says about one row-major array.
type entry struct {
	dtype     dlpack.DType
	shape     []int64
	size      int64 // In bytes.
	bigEndian bool
}

// newEntry checks a shape whose lengths are not negative.
func newEntry(dtype dlpack.DType, shape []int64) (entry, error) {
	size := uint64(dtype.Bits())
	for _, length := range shape {
		var high uint64
		if high, size = bits.Mul64(size, uint64(max(length, 1))); high != 0 || size > math.MaxInt64 {
			return entry{}, fmt.Errorf("the size of shape %v overflows", shape)
		}
	}
	if slices.Contains(shape, 0) {
		size = 0
	}
	if size%8 != 0 {
		return entry{}, fmt.Errorf("%v%v does not fill whole bytes", dtype, shape)
	}
	return entry{dtype: dtype, shape: shape, size: int64(size / 8)}, nil
}
