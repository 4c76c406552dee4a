package ndfile

import (
	"fmt"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/system"
	"github.com/ndbridge/ndbridge/ndarray"
)

// span is a run of a file's bytes that tensors will be views of.
type span struct {
	what         string // For errors.
	offset, size int64
	member       *member // Set if the span is one, which may be compressed and have a checksum.
	hostBytes
}

// take returns the next bytes, which have arrived once [source.fill] has returned, and last
// until [source.release]. Unless they are to be changed, they may be a part of s.memory.
func (s *source) take(size int64, what string, willChange bool) (*span, error) {
	p := &span{what: what, offset: s.offset, size: size}
	if s.file == nil {
		s.spans = append(s.spans, p)
		resize := p.resize
		if fitsSlab(size) && s.believable() >= slabSize { // Enough has arrived for a whole slab to be believed.
			resize = func(int64) (hostBytes, error) {
				err := s.slab.place(p, s.promised-p.offset)
				return p.hostBytes, err
			}
		}
		return p, s.readGrowing(size, what, resize)
	}
	if err := s.skip(size, what); err != nil {
		return nil, err
	}
	return p, s.order(p, willChange)
}

// order adds a span that lies within the file.
func (s *source) order(p *span, mustRead bool) error {
	s.spans = append(s.spans, p)
	if s.memory == nil || mustRead || p.offset%s.alignment != 0 {
		return nil
	}
	return p.carve(s.memory, p.offset, p.size)
}

// release lets go of all spans. Their memory lasts as long as there are views of it.
func (s *source) release() {
	for _, p := range s.spans {
		p.array.Close()
	}
	s.slab.array.Close()
	s.spans, s.slab = nil, slab{}
}

// readArray returns the next bytes as an array.
func (s *source) readArray(e entry, what string) (*ndarray.Array, error) {
	p, err := s.take(e.size, what, e.bigEndian)
	if err == nil {
		err = s.fill()
	}
	if err != nil {
		return nil, err
	}
	if e.bigEndian {
		swapBytes(p.bytes, e.dtype)
	}
	return p.array.View(e.shape, e.dtype, 0)
}

// Fresh memory costs several times less on huge pages, which only a large allocation
// gets. So spans of middling size share one, a slab. A small span stays alone, since
// whoever keeps only a counter or a bias should not keep megabytes.
const (
	minInSlab = 64 << 10
	maxInSlab = 2 * system.HugePageSize
	slabSize  = 6 * system.HugePageSize
)

func fitsSlab(size int64) bool { return minInSlab <= size && size < maxInSlab }

type slab struct {
	array      *ndarray.Array
	used, size int64
}

// place gives a span memory. A new slab is no larger than the spans that are expected need.
func (s *slab) place(p *span, expected int64) (err error) {
	size := roundUp(p.size, dataAlignment)
	if s.used+size > s.size {
		s.array.Close()
		*s = slab{size: min(max(expected, size), slabSize)}
		if s.array, err = ndarray.Empty([]int64{s.size}, dlpack.Uint8, dlpack.CPU()); err != nil {
			return err
		}
	}
	s.used += size
	return p.carve(s.array, s.used-size, p.size)
}

// allocate gives each span aligned memory.
func (s *source) allocate(spans []*span, total int64) (err error) {
	if total > 1<<30 { // The system would grant each span, and end the process later.
		if have, _, err := system.Memory(); err == nil && total > have {
			return fmt.Errorf("%w: the tensors need %d bytes, and the machine has %d: map the file, as with mmap=True in Python or Options.Map in Go, or %s",
				ndarray.ErrOutOfMemory, total, have, chooseAdvice)
		}
	}
	var expected int64
	for _, p := range spans {
		if fitsSlab(p.size) {
			expected += roundUp(p.size, dataAlignment)
		}
	}
	for _, p := range spans {
		if fitsSlab(p.size) {
			err = s.slab.place(p, expected)
			expected -= roundUp(p.size, dataAlignment)
		} else {
			_, err = p.resize(p.size)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func roundUp(size, unit int64) int64 { return (size + unit - 1) / unit * unit }

// hostBytes is memory, and the uint8 array that it lies in. Go's own memory has no array.
type hostBytes struct {
	array *ndarray.Array
	bytes []byte
}

func (h hostBytes) from(start int) hostBytes { return hostBytes{h.array, h.bytes[start:]} }

func (h hostBytes) atMost(size int) hostBytes {
	return hostBytes{h.array, h.bytes[:min(size, len(h.bytes))]}
}

// view returns a new array of just these bytes. Their capacity reaches to the end of h.array.
func (h hostBytes) view() (*ndarray.Array, error) {
	if h.array == nil {
		return ndarray.FromSlice(h.bytes)
	}
	return h.array.View([]int64{int64(len(h.bytes))}, dlpack.Uint8, h.array.NumBytes()-int64(cap(h.bytes)))
}

// resize makes a new array that starts with the old one's bytes.
func (h *hostBytes) resize(n int64) (hostBytes, error) {
	old := *h
	defer old.array.Close()
	err := h.set(ndarray.Empty([]int64{n}, dlpack.Uint8, dlpack.CPU()))
	copy(h.bytes, old.bytes)
	return *h, err
}

func (h *hostBytes) carve(whole *ndarray.Array, offset, size int64) error {
	return h.set(whole.View([]int64{size}, dlpack.Uint8, offset))
}

func (h *hostBytes) set(a *ndarray.Array, err error) error {
	if *h = (hostBytes{array: a}); err == nil {
		h.bytes, err = ndarray.Data[byte](a)
	}
	return err
}
