// Package files is the Go side of Python's ndbridge.load and ndbridge.save.
//
// Paths are bytes, since a file's name need not be UTF-8, and a map crosses as
// two lists of one length.
package files

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"syscall"

	"github.com/ndbridge/ndbridge/cbridge/call"
	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/system"
	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/ndfile"
)

// Request is the part of [ndfile.Options] that is for reading.
type Request struct {
	Only   []string // It counts only if Listed is set.
	Listed bool
	Prefix string
	Mapped bool
	DType  uint32
}

func (r Request) options() ndfile.Options {
	o := ndfile.Options{Prefix: r.Prefix, Map: r.Mapped, DType: dlpack.DType(r.DType)}
	if r.Listed {
		o.Only = append([]string{}, r.Only...)
	}
	return o
}

// Loaded is the one array of a file, or else its tensors and its metadata, both sorted by name.
type Loaded struct {
	Array        *ndarray.Array
	Names        []string
	Tensors      []*ndarray.Array
	Keys, Values []string
}

// Load reads the file at a path.
//
//ndbridge:export
func Load(path []byte, request Request) (Loaded, error) {
	return unpack(request.options().Load(string(path)))
}

// LoadBytes reads the file at the start of data, and also returns its size.
//
//ndbridge:export
func LoadBytes(data ndarray.In[uint8], request Request) (loaded Loaded, size int64, err error) {
	return loadSection(bytes.NewReader(data.Data()), 0, int64(len(data.Data())), request)
}

// LoadDescriptor reads the file that lies in a regular file from start on, and also returns its size.
//
//ndbridge:export
func LoadDescriptor(descriptor int, start, end int64, request Request) (loaded Loaded, size int64, err error) {
	return loadSection(borrowedFile(descriptor), start, end, request)
}

func loadSection(file io.ReaderAt, start, end int64, request Request) (loaded Loaded, size int64, err error) {
	section := io.NewSectionReader(file, start, max(end-start, 0))
	loaded, err = unpack(request.options().Read(section))
	size, _ = section.Seek(0, io.SeekCurrent) // It cannot fail.
	return loaded, size, err
}

// borrowedFile is a descriptor of Python's. Closing a duplicate would drop the process's locks on the file.
type borrowedFile int

func (f borrowedFile) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) {
		switch count, err := syscall.Pread(int(f), p[n:], offset+int64(n)); {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			return n, os.NewSyscallError("pread", err)
		case count == 0:
			return n, io.EOF
		default:
			n += count
		}
	}
	return n, nil
}

// Save writes what [Load] returns, except that one array comes as tensors without names.
//
//ndbridge:export tensors=readonly
func Save(path []byte, format string, names []string, tensors []*ndarray.Array, keys, values []string) error {
	return classify(ndfile.Options{Format: format}.Save(string(path), pack(names, tensors, keys, values)))
}

// Encode returns what Save would write to a stream of this name.
//
//ndbridge:export tensors=readonly
func Encode(name []byte, format string, names []string, tensors []*ndarray.Array, keys, values []string) ([]byte, error) {
	file := namedBuffer{name: string(name)}
	err := ndfile.Options{Format: format}.Write(&file, pack(names, tensors, keys, values))
	return file.Bytes(), classify(err)
}

type namedBuffer struct {
	bytes.Buffer
	name string
}

func (b *namedBuffer) Name() string { return b.name }

// Descriptor returns the descriptor of this process that a path such as /dev/stdout names, or -1.
//
//ndbridge:export
func Descriptor(path []byte) int { return system.FollowLinks(string(path)).Own }

func unpack(f *ndfile.File, err error) (Loaded, error) {
	if err != nil {
		return Loaded{}, classify(err)
	}
	loaded := Loaded{Array: f.Array}
	loaded.Names, loaded.Tensors = unzip(f.Tensors)
	loaded.Keys, loaded.Values = unzip(f.Metadata)
	return loaded, nil
}

func pack(names []string, tensors []*ndarray.Array, keys, values []string) *ndfile.File {
	if len(names) < len(tensors) {
		return &ndfile.File{Array: tensors[0]}
	}
	return &ndfile.File{Tensors: zip(names, tensors), Metadata: zip(keys, values)}
}

// valueError keeps the text of an error, and makes it a ValueError.
type valueError struct{ error }

func (valueError) Unwrap() error { return call.ErrArgument }

// classify makes a bad file a ValueError, even if its dtype is the cause.
func classify(err error) error {
	if errors.Is(err, ndfile.ErrFormat) {
		return valueError{err}
	}
	return err
}

func unzip[V any](m map[string]V) (keys []string, values []V) {
	keys = slices.Sorted(maps.Keys(m))
	for _, key := range keys {
		values = append(values, m[key])
	}
	return keys, values
}

func zip[V any](keys []string, values []V) map[string]V {
	m := make(map[string]V, len(keys))
	for i, key := range keys {
		m[key] = values[i]
	}
	return m
}
