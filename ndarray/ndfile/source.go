package ndfile

import (
	"bytes"
	"errors"
	"io"
	"slices"

	"github.com/ndbridge/ndbridge/internal/hooks"
	"github.com/ndbridge/ndbridge/ndarray"
)

// source hands out the bytes of a file from first to last. A format reads its headers
// at once, and takes or skips the data between them: see [source.take].
type source struct {
	request
	offset, end int64
	peeked      []byte // The bytes from offset on that have been read already.
	promised    int64  // The offset up to which headers have said that the file goes on.

	// A source has one of these two.
	stream io.Reader
	file   io.ReaderAt

	inOrder bool   // The file must be read by one goroutine, and best from first to last.
	mayGoOn bool   // Other data may follow in the file, before end.
	path    string // Set only if the file may be an index of shards.

	memory    *ndarray.Array // All of the file's bytes, if they are mapped or have been read.
	alignment int64          // What an offset in memory must be a multiple of, to be used in place.
	spans     []*span        // All that were taken.
	slab      slab
}

const unknownEnd = -1

// inMemory returns a source that has peeked at all there is.
func inMemory(data []byte) *source {
	return &source{peeked: slices.Clip(data), stream: bytes.NewReader(nil), end: int64(len(data))}
}

// remaining returns the number of bytes left, if that is known.
func (s *source) remaining() (n int64, known bool) {
	return s.end - s.offset, s.end != unknownEnd
}

// require refuses a file that is known to have fewer than size bytes left.
func (s *source) require(size int64, what string) error {
	if left, known := s.remaining(); known && left < size {
		return truncated(what, size, left)
	}
	return nil
}

func truncated(what string, want, got int64) error {
	return badFile("truncated: %s needs %d bytes, and %d are left: %w", what, want, got, io.ErrUnexpectedEOF)
}

func isEnd(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) }

const (
	firstPiece  = 1 << 20 // The most that is allocated on the word of a stream's header.
	growthShift = 3       // Each later piece is 8 times what has arrived.
)

// believable returns how much may be allocated before any of it has been read.
func (s *source) believable() int64 {
	if left, known := s.remaining(); known {
		return left
	} else if sized, ok := s.stream.(interface{ Len() int }); ok {
		return max(int64(len(s.peeked)+sized.Len()), firstPiece)
	}
	return max(s.offset<<growthShift, firstPiece)
}

// readGrowing reads size bytes into the memory that resize returns, which must
// keep what was there before.
func (s *source) readGrowing(size int64, what string, resize func(n int64) (hostBytes, error)) error {
	if err := s.require(size, what); err != nil {
		return err
	}
	shift := 0
	for size>>shift > s.believable() {
		shift += growthShift
	}
	for filled := 0; shift >= 0; shift -= growthShift {
		memory, err := resize(size >> shift)
		if err != nil {
			return err
		}
		n, err := s.readFull(memory.from(filled))
		if filled += n; isEnd(err) {
			return truncated(what, size, int64(filled))
		} else if err != nil {
			return err
		}
	}
	return nil
}

// mayReadAhead returns how many bytes beyond those peeked at are worth reading, and sure to be the file's.
func (s *source) mayReadAhead() int {
	return int(min(max(s.promised-s.offset-int64(len(s.peeked)), 0), minInSlab))
}

func (s *source) readFull(room hostBytes) (n int, err error) {
	p := room.bytes
	// Each read of a stream may be a call of Python, or of the system.
	if ahead := s.mayReadAhead(); s.file == nil && s.wantsAll() && len(s.peeked) < len(p) && len(p) < ahead {
		if err := s.peekMore(ahead); err != nil {
			return 0, err
		}
	}
	n = copy(p, s.peeked)
	s.offset, s.peeked = s.offset+int64(n), s.peeked[n:]
	more, err := s.readAhead(room.from(n), len(p)-n)
	s.offset += int64(more)
	return n + more, err
}

// readAhead reads at least so many of the bytes that follow those peeked at.
func (s *source) readAhead(room hostBytes, least int) (int, error) {
	if reader, ok := s.stream.(hooks.RoomReader[*ndarray.Array]); ok && least > 0 {
		view, err := room.view()
		if err != nil {
			return 0, err
		}
		defer view.Close()
		return reader.ReadRoom(hooks.Room[*ndarray.Array]{Bytes: view, Least: least})
	} else if s.file == nil || least == 0 {
		return io.ReadAtLeast(s.stream, room.bytes, least)
	}
	n, err := s.file.ReadAt(room.bytes, s.offset+int64(len(s.peeked)))
	if n >= least {
		return n, nil
	}
	return n, err
}

// peekMore adds to the bytes that were peeked at: at least one, and at most so many.
func (s *source) peekMore(most int) error {
	have := len(s.peeked)
	if left, known := s.remaining(); known {
		if most = int(min(int64(most), left-int64(have))); most <= 0 {
			return io.EOF
		}
	}
	s.peeked = slices.Grow(s.peeked, most)
	n, err := s.readAhead(hostBytes{bytes: s.peeked[have : have+most]}, 1)
	s.peeked = s.peeked[:have+n]
	return err
}

// peek returns the next bytes, or all if there are fewer, and leaves them to be read.
func (s *source) peek(size int) ([]byte, error) {
	for len(s.peeked) < size {
		if err := s.peekMore(size - len(s.peeked)); isEnd(err) {
			return s.peeked, nil
		} else if err != nil {
			return nil, err
		}
	}
	return s.peeked[:size], nil
}

// readBytes is for headers and other small things, since they go into Go's heap.
func (s *source) readBytes(size int64, what string) (data []byte, err error) {
	err = s.readGrowing(size, what, func(n int64) (hostBytes, error) {
		data = append(data, make([]byte, n-int64(len(data)))...)
		return hostBytes{bytes: data}, nil
	})
	return data, err
}

// skip passes over bytes. Only a stream that cannot seek has to read them.
func (s *source) skip(size int64, what string) error {
	if err := s.require(size, what); err != nil {
		return err
	}
	known := min(size, int64(len(s.peeked)))
	s.offset, s.peeked = s.offset+size, s.peeked[known:]
	if s.file != nil {
		return nil
	}
	done := known
	if size-done > 4096 && s.seek(size-done-1) { // Reading the last byte shows that it is there.
		done = size - 1
	}
	scrap := make([]byte, min(size-done, firstPiece))
	for done < size {
		n, err := io.ReadFull(s.stream, scrap[:min(size-done, firstPiece)])
		if done += int64(n); isEnd(err) {
			return badFile("truncated: %s needs %d bytes: %w", what, size, io.ErrUnexpectedEOF)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// canUnread reports whether reading past the end of the file can be undone.
func (s *source) canUnread() bool { return s.file != nil || s.seek(0) }

// seek moves a stream by so many bytes, if it can.
func (s *source) seek(count int64) bool {
	seeker, ok := s.stream.(io.Seeker)
	if ok {
		_, err := seeker.Seek(count, io.SeekCurrent)
		ok = err == nil
	}
	return ok
}
