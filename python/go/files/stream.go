package files

import (
	"context"
	"errors"
	"io"
	"iter"
	"slices"

	"github.com/ndbridge/ndbridge/internal/hooks"
	"github.com/ndbridge/ndbridge/internal/panics"
	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/ndfile"
)

// Stream loads or saves one file through a Python file object. It yields whenever it
// would read, write or seek, and waits while Python does so. A callback would be quicker, but a
// file object may switch greenlets, which must not happen while Go's frames are on the stack.
//
//ndbridge:export
type Stream struct {
	pending []byte // What Go is writing, during a yield.
	answer  int64
	loaded  *ndfile.File
}

// Step asks Python to read at least Size bytes into Room, to write Size bytes or, if Whence
// is not negative, to seek by so many.
type Step struct {
	Room   *ndarray.Array
	Size   int64
	Whence int
}

// Load reads a file. Answer each step with Answer. Afterwards, call Result.
func (s *Stream) Load(seekable bool, request Request) iter.Seq2[Step, error] {
	return s.run(func(file *pythonFile) (err error) {
		file.seekable = seekable
		s.loaded, err = request.options().Read(file)
		return err
	})
}

// Answer tells Go where seeking has led, or how many bytes were read. Too few mean the end of the file.
func (s *Stream) Answer(number int64) { s.answer = number }

// Result returns what the function Load would.
func (s *Stream) Result() (Loaded, error) {
	f := s.loaded
	s.loaded = nil
	return unpack(f, nil)
}

// Save writes a file as the function Save would. Answer each step with Take.
//
//ndbridge:export tensors=readonly
func (s *Stream) Save(name []byte, format string, names []string, tensors []*ndarray.Array, keys, values []string) iter.Seq2[Step, error] {
	return s.run(func(file *pythonFile) error {
		file.name = string(name)
		return ndfile.Options{Format: format}.Write(file, pack(names, tensors, keys, values))
	})
}

// Take copies out the bytes that Go is writing.
func (s *Stream) Take(data ndarray.Out[uint8]) error {
	return panics.OnFault(func() { copy(data.Data(), s.pending) })
}

// Close frees a result that nobody took.
func (s *Stream) Close() error { return s.loaded.Close() }

func (s *Stream) run(work func(*pythonFile) error) iter.Seq2[Step, error] {
	return func(yield func(Step, error) bool) {
		file := &pythonFile{stream: s, yield: yield}
		if err := work(file); err != nil && file.err == nil {
			yield(Step{}, classify(err))
		}
	}
}

// largestPiece is small enough to stay in cache, and large enough to be worth a yield.
const largestPiece = 1 << 20

// pythonFile is Go's view of the file object.
type pythonFile struct {
	stream   *Stream
	yield    func(Step, error) bool
	name     string
	seekable bool
	err      error // Set once Python has left the loop.
}

func (f *pythonFile) ask(step Step, pending []byte) error {
	f.stream.pending, f.stream.answer = pending, 0
	if f.err == nil && !f.yield(step, nil) {
		f.err = context.Canceled
	}
	f.stream.pending = nil
	return f.err
}

func (f *pythonFile) Name() string { return f.name }

func (f *pythonFile) Read(p []byte) (int, error) {
	room, err := ndarray.FromSlice(p)
	if err != nil {
		return 0, err
	}
	defer room.Close()
	return f.ReadRoom(hooks.Room[*ndarray.Array]{Bytes: room, Least: min(len(p), 1)})
}

func (f *pythonFile) ReadRoom(room hooks.Room[*ndarray.Array]) (int, error) {
	view, err := room.Bytes.Retain() // What is yielded is given away.
	if err != nil {
		return 0, err
	}
	defer view.Close()
	err = f.ask(Step{view, int64(room.Least), -1}, nil)
	n := int(f.stream.answer)
	switch {
	case err != nil || n >= room.Least:
		return n, err
	case n == 0:
		return 0, io.EOF
	}
	return n, io.ErrUnexpectedEOF
}

func (f *pythonFile) Seek(offset int64, whence int) (int64, error) {
	if !f.seekable {
		return 0, errors.ErrUnsupported
	}
	err := f.ask(Step{nil, offset, whence}, nil)
	return f.stream.answer, err
}

func (f *pythonFile) Write(p []byte) (n int, err error) {
	for piece := range slices.Chunk(p, largestPiece) {
		if err := f.ask(Step{nil, int64(len(piece)), -1}, piece); err != nil {
			return n, err
		}
		n += len(piece)
	}
	return n, nil
}
