package ndfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/system"
	"github.com/ndbridge/ndbridge/ndarray"
)

// Load reads a file into new, aligned arrays, on as many goroutines as
// [ndarray.SetNumThreads] allows, and verifies the checksums that the file has.
// For a model in shards, the path is that of the index or of its folder.
func Load(path string) (*File, error) { return Options{}.Load(path) }

// Read is [Load] for one file from r, and leaves r at that file's end. If r has no
// bytes left, the error wraps [io.EOF].
//
// An [os.File], a [bytes.Reader], a [strings.Reader] and an [io.SectionReader] are read
// in parallel. Any other reader is read in order, and memory is allocated as the data
// arrives, so a header alone cannot claim much of it. The end of a zip archive, such as
// a .npz file, is then found by reading ahead: it must come last unless r is an [io.Seeker].
func Read(r io.Reader) (*File, error) { return Options{}.Read(r) }

// Load is the function [Load], with these options.
func (o Options) Load(path string) (*File, error) {
	r := o.newRequest()
	f, err := r.finish(r.load(path, true))
	if err != nil {
		return nil, fmt.Errorf("ndfile: load %s: %w", path, err)
	}
	return f, nil
}

// Read is the function [Read], with these options.
func (o Options) Read(reader io.Reader) (*File, error) {
	if reader == nil {
		return nil, fmt.Errorf("ndfile: read: %w: the reader is nil", os.ErrInvalid)
	}
	r := o.newRequest()
	f, err := r.finish(r.read(reader))
	if err != nil {
		return nil, fmt.Errorf("ndfile: read: %w", err)
	}
	return f, nil
}

func (r request) load(path string, mayBeIndex bool) (*File, error) {
	file, err := openToRead(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.IsDir() && mayBeIndex {
		index, err := findIndex(path)
		if err != nil {
			return nil, err
		}
		return r.load(index, true)
	}
	if !hasSize(info) {
		return (&source{request: r, stream: file, end: unknownEnd}).decode()
	}
	s := &source{request: r, file: file, end: info.Size(), alignment: 1}
	if mayBeIndex {
		s.path = path
	}
	if r.Map {
		s.memory, err = ndarray.FromNDAlloc(fileAlloc{file}, []int64{s.end}, dlpack.Uint8, dlpack.CPU())
		if err != nil && !errors.Is(err, errors.ErrUnsupported) {
			return nil, err
		}
		defer s.memory.Close()
	}
	return s.decode()
}

// hasSize is false of pipes and devices, and of files such as those in /proc.
func hasSize(info fs.FileInfo) bool { return info.Mode().IsRegular() && info.Size() > 0 }

// openToRead does not open a pipe or a socket again that this process holds: a socket
// would refuse, and a named pipe would wait for a new writer.
func openToRead(path string) (*os.File, error) {
	if target := system.FollowLinks(path); target.Own >= 0 {
		if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
			return system.Duplicate(target.Own, path)
		}
	}
	return os.Open(path)
}

// fileAlloc maps the start of a file copy-on-write. The mapping outlives the descriptor.
type fileAlloc struct{ file *os.File }

func (f fileAlloc) AllocData(t *dlpack.Tensor) error {
	mapping, err := system.MapFile(f.file, t.NumBytes())
	t.Data, t.Context = mapping.Data, mapping
	return err
}

func (fileAlloc) FreeData(t *dlpack.Tensor) { t.Context.(system.Mapping).Unmap() }

// read jumps about in an unknown reader only to leave out members of an archive. Going
// back may cost much: a decompressor starts again from its first byte.
func (r request) read(reader io.Reader) (*File, error) {
	s := &source{request: r, stream: reader, end: unknownEnd}
	seeker, canSeek := reader.(io.ReadSeeker)
	file := parallelReader(reader)
	if canSeek && file == nil {
		prefix, err := s.peek(signatureSize)
		if err != nil {
			return nil, err
		}
		canSeek = !r.wantsAll() && (isZip(prefix) || isTorchTar(prefix))
	}
	if !canSeek {
		return s.decode()
	}
	start, err := seeker.Seek(0, io.SeekCurrent)
	if start -= int64(len(s.peeked)); err != nil {
		return s.decode()
	}
	end, err := seeker.Seek(0, io.SeekEnd)
	if err != nil {
		return s.decode()
	}
	if s.inOrder = file == nil; s.inOrder {
		file = &seekingReader{seeker, end}
	}
	s.end = max(end-start, 0)
	s.stream, s.file, s.mayGoOn = nil, io.NewSectionReader(file, start, s.end), true
	f, err := s.decode()
	if _, seekErr := seeker.Seek(start+s.offset, io.SeekStart); err == nil {
		err = seekErr
	}
	return f, err
}

// parallelReader goes by the exact type. One that embeds a file has its ReadAt, though
// its own Read may count or decrypt.
func parallelReader(reader io.Reader) io.ReaderAt {
	switch reader := reader.(type) {
	case *bytes.Reader, *strings.Reader, *io.SectionReader:
		return reader.(io.ReaderAt)
	case *os.File:
		if info, err := reader.Stat(); err == nil && hasSize(info) {
			return reader
		}
	}
	return nil
}

// seekingReader is an [io.ReaderAt] for one goroutine.
type seekingReader struct {
	reader   io.ReadSeeker
	position int64
}

func (r *seekingReader) ReadAt(p []byte, offset int64) (n int, err error) {
	if offset != r.position {
		if _, err := r.reader.Seek(offset, io.SeekStart); err != nil {
			return 0, err
		}
	}
	n, err = io.ReadFull(r.reader, p)
	if r.position = offset + int64(n); errors.Is(err, io.ErrUnexpectedEOF) {
		err = io.EOF
	}
	return n, err
}
