package ndfile

import (
	"archive/zip"
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/klauspost/compress/flate" // It takes a quarter less time than the standard one.
)

// The signatures of a zip archive's records.
const (
	zipMember    = "PK\x03\x04"
	zipDirectory = "PK\x01\x02"
	zipEnd       = "PK\x05\x06"
	zipEnd64     = "PK\x06\x06"

	zipMemberHeader = 30 // Bytes before the name.
)

// A file may expand to the larger of these.
const (
	maxExpansion      = 2 << 30
	maxExpansionRatio = 100
)

const maxDeflateRatio = 1032 // No valid stream does better.

// archive is a zip archive whose members lie apart, and within its limits.
type archive struct {
	*source
	members  []*member // In the order of their places, without folders.
	byName   map[string]*member
	comment  string
	expanded expansion
}

type member struct {
	*zip.File
	start         int64
	lacksChecksum bool
}

func (m *member) size() int64 { return int64(m.UncompressedSize64) }

func isZip(prefix []byte) bool {
	// These four bytes and four zeros are also the length of a safetensors header.
	isSafetensors := bytes.HasPrefix(prefix, []byte(zipMember+"\x00\x00\x00\x00{"))
	return bytes.HasPrefix(prefix, []byte(zipMember)) && !isSafetensors || bytes.HasPrefix(prefix, []byte(zipEnd))
}

func (s *source) decodeZip() (f *File, err error) {
	whole := *s
	if s.file == nil {
		var memory spool
		defer memory.close()
		err = s.spoolZip(&memory)
		whole.file, whole.end = &memory, memory.size
	} else if s.mayGoOn {
		whole.end, err = measureZip(markedFile{s.file}, s.end)
	}
	if err != nil {
		return nil, err
	}
	s.offset, s.peeked = whole.end, nil
	whole.file = markedFile{io.NewSectionReader(whole.file, 0, whole.end)} // No bad offset reaches the file.
	z := &archive{source: &whole}
	defer z.release()
	if err := z.readDirectory(); err != nil {
		return nil, err
	}
	if folder, found := z.torchFolder(); found {
		return z.decodeTorch(folder)
	}
	return z.decodeNPZ()
}

// markedFile lets its own failures be told from the complaints of the packages that read it.
type markedFile struct{ io.ReaderAt }

type readFailure struct{ error }

func (e readFailure) Unwrap() error { return e.error }

func (f markedFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.ReaderAt.ReadAt(p, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		err = readFailure{err}
	}
	return n, err
}

// damaged turns an error of package zip or flate into a bad file, unless reading has failed.
func damaged(err error) error {
	if _, ok := errors.AsType[readFailure](err); ok {
		return err
	}
	return badFile("the zip archive is truncated or damaged: %s", err.Error())
}

// readAt fills p from an archive.
func readAt(file io.ReaderAt, p []byte, offset int64) error {
	if n, err := file.ReadAt(p, offset); n < len(p) {
		return damaged(err)
	}
	return nil
}

func (z *archive) readDirectory() error {
	reader, err := zip.NewReader(z.file, z.end)
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // No name is used as a path.
		return damaged(err)
	}
	z.comment, z.byName = reader.Comment, make(map[string]*member, len(reader.File))
	for _, file := range reader.File {
		m := &member{File: file}
		if m.start, err = file.DataOffset(); err != nil {
			return damaged(err)
		} else if err := z.checkMember(m); err != nil {
			return fmt.Errorf("member %.200q: %w", m.Name, err)
		}
		z.members, z.byName[m.Name] = append(z.members, m), m
	}
	slices.SortFunc(z.members, func(a, b *member) int { return cmp.Compare(a.start, b.start) })
	if err := z.checkPlaces(); err != nil {
		return err
	}
	z.members = slices.DeleteFunc(z.members, func(m *member) bool { return strings.HasSuffix(m.Name, "/") && m.size() == 0 })
	return nil
}

func (z *archive) checkMember(m *member) error {
	const encrypted = 1
	switch packed := m.CompressedSize64; {
	case z.byName[m.Name] != nil:
		return badFile("%w", errRepeated)
	case !utf8.ValidString(m.Name):
		return badFile("its name is not UTF-8")
	case m.Flags&encrypted != 0:
		return badFile("it is encrypted")
	case m.Method != zip.Store && m.Method != zip.Deflate:
		return badFile("its compression method is %d, want 0 (stored) or 8 (deflate)", m.Method)
	case m.start > z.end || packed > uint64(z.end-m.start):
		return badFile("truncated: its %d bytes at offset %d do not fit in the archive", packed, m.start)
	case m.Method == zip.Store && m.UncompressedSize64 != packed, m.UncompressedSize64 > packed*maxDeflateRatio:
		return badFile("its %d bytes cannot expand to %d", packed, m.UncompressedSize64)
	}
	return nil
}

// expansion counts bytes that take memory, although the file does not hold them as they are.
type expansion int64

func (e *expansion) add(size, fileSize int64) error {
	limit := max(maxExpansion, maxExpansionRatio*fileSize)
	if *e += expansion(size); int64(*e) > limit {
		return badFile("it expands past the limit of %d bytes, which is 2 GiB or %d times its size: save it without compression, or %s",
			limit, maxExpansionRatio, chooseAdvice)
	}
	return nil
}

// checkPlaces requires that the members lie apart, each behind a header that has its
// name, since no checksum covers that. The first must be at the start of the file:
// of two archives in one, package zip would see only the last.
func (z *archive) checkPlaces() error {
	errAnother := badFile("the zip archive is truncated, or another follows it: its directory does not list its first member")
	if len(z.members) == 0 && string(z.peeked[:len(zipEnd)]) != zipEnd {
		return errAnother
	}
	var end int64
	var before []byte
	for i, m := range z.members {
		if m.start-zipMemberHeader < end {
			return badFile("member %.200q overlaps another", m.Name)
		}
		count := int(min(m.start-end, zipMemberHeader+2*math.MaxUint16))
		before = slices.Grow(before[:0], count)[:count]
		if err := readAt(z.file, before, m.start-int64(count)); err != nil {
			return err
		}
		if size := headerSize(before, m.Name); size == 0 {
			return badFile("the zip archive is damaged: member %.200q has another name in its own header", m.Name)
		} else if i == 0 && int64(size) != m.start {
			return errAnother
		}
		end = m.start + int64(m.CompressedSize64)
	}
	return nil
}

// headerSize looks for a member's header at the end of the bytes before its data, and returns 0 if it is not there.
func headerSize(before []byte, name string) int {
	for size := zipMemberHeader + len(name); size <= len(before); size++ {
		header := before[len(before)-size:]
		nameSize, extraSize := int(binary.LittleEndian.Uint16(header[26:])), int(binary.LittleEndian.Uint16(header[28:]))
		if string(header[:4]) == zipMember && zipMemberHeader+nameSize+extraSize == size && string(header[zipMemberHeader:][:nameSize]) == name {
			return size
		}
	}
	return 0
}

// takeMember is [source.take] for all of a member. Only one that is mapped goes unverified.
func (z *archive) takeMember(m *member, mustRead bool) (*span, error) {
	p := &span{what: fmt.Sprintf("member %.200q", m.Name), offset: m.start, size: m.size(), member: m}
	if p.isCompressed() {
		if err := z.expanded.add(p.size, z.end); err != nil {
			return nil, err
		}
	}
	return p, z.order(p, mustRead || p.isCompressed())
}

// readSmall returns all the bytes of a member. They last until the archive is released.
func (z *archive) readSmall(m *member, limit int64) ([]byte, error) {
	if m.size() > limit {
		return nil, badFile("member %.200q has %d bytes, over the limit of %d", m.Name, m.size(), limit)
	}
	p, err := z.takeMember(m, true)
	if err != nil {
		return nil, err
	}
	err = z.fill()
	return p.bytes, err
}

// inflate fills data with all of a compressed member.
func (m *member) inflate(file io.ReaderAt, data []byte) error {
	packed := int64(m.CompressedSize64)
	reader := flate.NewReader(bufio.NewReaderSize(io.NewSectionReader(file, m.start, packed), int(min(packed, 256<<10))))
	if _, err := io.ReadFull(reader, data); err != nil {
		return damaged(err)
	}
	if _, err := io.ReadFull(reader, make([]byte, 1)); !errors.Is(err, io.EOF) {
		return damaged(cmp.Or(err, errors.New("it is longer than the directory says")))
	}
	return nil
}
