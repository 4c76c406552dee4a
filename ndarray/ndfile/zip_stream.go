package ndfile

import (
	"bytes"
	"encoding/binary"
	"io"
	"math"
	"slices"

	"github.com/ndbridge/ndbridge/ndarray"
)

// Nothing at the start of a zip archive says how long it is, and its directory comes last.
// So where other data may follow, we look for the record that ends it.

const zipEndSize = 22 // Without the comment, whose length comes last.

// measureZip returns the length of the archive at the start of a file.
func measureZip(file io.ReaderAt, size int64) (int64, error) {
	// It is seldom followed by anything, so look at the tail first.
	for _, from := range []int64{size - 1024, size - zipEndSize - math.MaxUint16, 0} {
		search := endSearch{file: file, next: max(from, 0)}
		if length, err := search.upTo(size); length > 0 || err != nil {
			return length, err
		}
	}
	return size, nil // Package zip will judge it.
}

// spoolPiece is the most that is read before the end of the archive is looked for.
const spoolPiece = 4 << 20

// spoolZip reads an archive from a stream into memory.
func (s *source) spoolZip(memory *spool) (err error) {
	var length int64
	var arrived spool
	search, canUnread := endSearch{file: &arrived}, s.canUnread()
	read := func() { err = s.spoolMore(memory, canUnread) }
	look := func() { length, _ = search.upTo(arrived.size) } // Reading memory cannot fail.
	for ended := false; length == 0 && !ended; {
		arrived, ended = *memory, err != nil
		if canUnread && !ended && arrived.size >= spoolPiece { // Looking takes about as long as reading.
			ndarray.ParallelFor(2, 1, func(start, end int) {
				for _, work := range []func(){read, look}[start:end] {
					work()
				}
			})
		} else if look(); length == 0 && !ended {
			read()
		}
		if err != nil && !isEnd(err) {
			return err
		}
	}
	if length == 0 {
		return nil // Package zip will judge it.
	} else if length < memory.size && !s.seek(length-memory.size) {
		return badFile("more data follows the zip archive, which must come last in a stream that cannot seek")
	}
	memory.size = length
	return nil
}

// spoolMore waits for a whole piece only if the stream can seek. A pipe may have no more to give.
func (s *source) spoolMore(memory *spool, canUnread bool) error {
	room, err := memory.room()
	if err != nil {
		return err
	}
	n := copy(room.bytes, s.peeked)
	if s.peeked = s.peeked[n:]; n == 0 {
		least := 1
		if room = room.atMost(spoolPiece); canUnread {
			least = len(room.bytes)
		}
		n, err = s.readAhead(room, least)
	}
	memory.size += int64(n)
	return err
}

// spool holds bytes in ever larger parts, so that growing copies nothing.
type spool struct {
	parts          []hostBytes
	starts         []int64
	size, capacity int64
}

// room returns the memory that follows the first size bytes.
func (s *spool) room() (hostBytes, error) {
	if s.size == s.capacity {
		var part hostBytes
		if _, err := part.resize(min(max(3*s.size, 64<<10), 64<<20)); err != nil {
			return hostBytes{}, err
		}
		s.parts, s.starts = append(s.parts, part), append(s.starts, s.size)
		s.capacity += int64(len(part.bytes))
	}
	last := len(s.parts) - 1
	return s.parts[last].from(int(s.size - s.starts[last])), nil
}

func (s *spool) ReadAt(p []byte, offset int64) (n int, err error) {
	if left := max(s.size-offset, 0); left < int64(len(p)) {
		p, err = p[:left], io.EOF
	}
	following, _ := slices.BinarySearch(s.starts, offset+1)
	for i := following - 1; n < len(p); i++ {
		n += copy(p[n:], s.parts[i].bytes[offset+int64(n)-s.starts[i]:])
	}
	return n, err
}

func (s *spool) close() {
	for _, part := range s.parts {
		part.array.Close()
	}
}

// endSearch looks for the end of the archive at the start of a file, which may be growing.
type endSearch struct {
	file   io.ReaderAt
	next   int64 // Where to go on.
	window []byte
}

// upTo returns the archive's length, or 0 if it does not end within size bytes.
func (e *endSearch) upTo(size int64) (int64, error) {
	for size-e.next >= zipEndSize {
		count := int(min(size-e.next, 128<<10))
		e.window = slices.Grow(e.window[:0], count)[:count]
		if err := readAt(e.file, e.window, e.next); err != nil {
			return 0, err
		}
		starts := e.window[:count-zipEndSize+len(zipEnd)] // Of the records that lie whole in the window.
		for at := 0; ; at++ {
			distance := bytes.Index(starts[at:], []byte(zipEnd))
			if distance < 0 {
				break
			}
			if at += distance; !e.endsArchive(e.window[at:], e.next+int64(at)) {
				continue
			}
			e.next += int64(at)
			if length := e.next + zipEndSize + int64(binary.LittleEndian.Uint16(e.window[at+zipEndSize-2:])); length <= size {
				return length, nil
			}
			return 0, nil
		}
		e.next += int64(count - zipEndSize + 1)
	}
	return 0, nil
}

// endsArchive tells an archive's own last record from bytes in a member that look
// like one: it follows a directory whose first entry is for the start of the file.
func (e *endSearch) endsArchive(record []byte, at int64) bool {
	var end64 [56 + 20]byte // The zip64 record, and the one that locates it.
	var entry [46]byte
	if at == 0 {
		return true
	}
	size, offset := uint64(binary.LittleEndian.Uint32(record[12:])), uint64(binary.LittleEndian.Uint32(record[16:]))
	if before := at - int64(len(end64)); before >= 0 && readAt(e.file, end64[:], before) == nil && string(end64[:4]) == zipEnd64 {
		at, size, offset = before, binary.LittleEndian.Uint64(end64[40:]), binary.LittleEndian.Uint64(end64[48:])
	}
	if size < uint64(len(entry)) || size > uint64(at) || readAt(e.file, entry[:], at-int64(size)) != nil {
		return false
	}
	// Offsets count from the start of the whole stream, where other data may have come before the archive.
	return string(entry[:4]) == zipDirectory && offset-uint64(binary.LittleEndian.Uint32(entry[42:])) == uint64(at)-size
}
