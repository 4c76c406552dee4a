package ndfile

import (
	"archive/zip"
	"cmp"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"sync/atomic"

	"github.com/ndbridge/ndbridge/internal/system"
	"github.com/ndbridge/ndbridge/ndarray"
)

const (
	pieceSize = system.HugePageSize // So that two threads do not fault on one page.
	minBatch  = 256 << 10           // The bytes that are worth starting a goroutine for.
	maxBatch  = 4 * pieceSize
)

// piece is the part of a span that one goroutine reads.
type piece struct {
	*span
	from, to int64
	checksum uint32
	err      error
}

// fill reads all the spans that have been taken, in parallel, and verifies their checksums.
func (s *source) fill() error {
	var spans []*span
	var total int64
	for _, p := range s.spans {
		if p.array == nil {
			spans, total = append(spans, p), total+p.size
		}
	}
	slices.SortFunc(spans, func(a, b *span) int {
		// What cannot be shared out goes first, lest one goroutine be left with it at the end.
		if sizeA, sizeB := a.indivisible(), b.indivisible(); sizeA != sizeB && !s.inOrder {
			return cmp.Compare(sizeB, sizeA)
		}
		return cmp.Compare(a.offset, b.offset)
	})
	if err := s.allocate(spans, total); err != nil {
		return err
	}
	pieces := split(spans)
	batchSize := min(max(total/32, minBatch), maxBatch)
	if s.inOrder {
		batchSize = math.MaxInt64
	}
	batches := batch(pieces, batchSize)
	var next atomic.Int64
	ndarray.ParallelFor(len(batches), 1, func(_, _ int) { // Batches differ too much in cost for fixed ranges.
		for i := next.Add(1) - 1; i < int64(len(batches)); i = next.Add(1) - 1 {
			if !s.readBatch(batches[i]) {
				next.Store(int64(len(batches)))
			}
		}
	})
	for _, p := range pieces {
		if p.err != nil {
			return fmt.Errorf("%s: %w", p.what, p.err)
		}
	}
	return verify(pieces)
}

// split gives each span at least one piece. What is compressed can only be read whole.
func split(spans []*span) (pieces []piece) {
	for _, p := range spans {
		var from int64
		for ; p.size-from > pieceSize && !p.isCompressed(); from += pieceSize {
			pieces = append(pieces, piece{span: p, from: from, to: from + pieceSize})
		}
		pieces = append(pieces, piece{span: p, from: from, to: p.size})
	}
	return pieces
}

// batch groups pieces into runs of at least size bytes.
func batch(pieces []piece, size int64) (batches [][]piece) {
	for len(pieces) > 0 {
		count := 0
		for sum := int64(0); count < len(pieces) && sum < size; count++ {
			sum += pieces[count].to - pieces[count].from
		}
		batches, pieces = append(batches, pieces[:count]), pieces[count:]
	}
	return batches
}

// indivisible returns the size of a compressed span, and otherwise 0.
func (p *span) indivisible() int64 {
	if p.isCompressed() {
		return p.size
	}
	return 0
}

func (p *span) isCompressed() bool { return p.member != nil && p.member.Method != zip.Store }

func (p *span) hasChecksum() bool { return p.member != nil && !p.member.lacksChecksum }

func (s *source) readBatch(pieces []piece) (ok bool) {
	for i := range pieces {
		if pieces[i].err = s.readPiece(&pieces[i]); pieces[i].err != nil {
			return false
		}
	}
	return true
}

func (s *source) readPiece(p *piece) error {
	data := p.bytes[p.from:p.to]
	if p.isCompressed() {
		if err := p.member.inflate(s.file, data); err != nil {
			return err
		}
	} else if n, err := s.file.ReadAt(data, p.offset+p.from); n < len(data) {
		if isEnd(err) { // It has shrunk since it was opened.
			return truncated("it", p.size, p.from+int64(n))
		}
		return err
	}
	if p.hasChecksum() { // Now, while the bytes are in the cache.
		p.checksum = crc32.ChecksumIEEE(data)
	}
	return nil
}

func verify(pieces []piece) error {
	var checksum uint32
	for _, p := range pieces {
		if !p.hasChecksum() {
			continue
		} else if p.from == 0 {
			checksum = p.checksum
		} else {
			checksum = joinChecksums(checksum, p.checksum, p.to-p.from)
		}
		if p.to == p.size && checksum != p.member.CRC32 {
			return fmt.Errorf("%s: %w", p.what, damaged(zip.ErrChecksum))
		}
	}
	return nil
}

// joinChecksums returns the CRC-32 of two runs of bytes, from theirs and the size of the second.
// A CRC is a remainder of polynomials, and each byte that follows multiplies it by x^8.
func joinChecksums(first, second uint32, size int64) uint32 {
	for factor := uint32(1) << (31 - 8); size > 0; size >>= 1 {
		if size&1 != 0 {
			first = multiplyRemainders(first, factor)
		}
		factor = multiplyRemainders(factor, factor)
	}
	return first ^ second
}

// multiplyRemainders takes polynomials whose highest bit stands for x^0.
func multiplyRemainders(a, b uint32) (product uint32) {
	for ; a != 0; a <<= 1 {
		product ^= b * (a >> 31)
		b = b>>1 ^ crc32.IEEE*(b&1)
	}
	return product
}
