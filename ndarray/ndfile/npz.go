package ndfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/ndfile/internal/pickle"
)

// A .npz file is a zip archive of .npy files. NumPy has no metadata, so this package
// keeps it in the archive's comment, as JSON, where NumPy does not look.

func (z *archive) decodeNPZ() (*File, error) {
	f := &File{Tensors: make(map[string]*ndarray.Array, len(z.members))}
	if comment, err := parseJSON([]byte(z.comment)); err == nil {
		if metadata, err := parseMetadata(comment); err == nil {
			f.Metadata = metadata
		}
	}
	spans, err := z.takeNPZMembers()
	if err != nil {
		return nil, err
	}
	// What is not a tensor is flattened, as if it were in a checkpoint.
	c, others := newCheckpoint(), &pickle.Dict{}
	for _, p := range spans {
		value, err := z.decodeMember(p, c)
		if a, ok := value.(*ndarray.Array); !ok {
			others.Items = append(others.Items, p.member.arrayName(), value)
		} else if a != nil {
			f.Tensors[p.member.arrayName()] = a
		}
		if errors.Is(err, ErrFormat) {
			return f, fmt.Errorf("%s: %w. To leave it out, %s", p.what, err, chooseAdvice)
		} else if err != nil {
			return f, fmt.Errorf("%s: %w", p.what, err)
		}
		p.array.Close()
	}
	content, err := flatten(others, func(string) bool { return true })
	if err != nil {
		return f, err
	}
	return f, c.addTo(f, content, z.end)
}

func (m *member) arrayName() string { return strings.TrimSuffix(m.Name, ".npy") }

var errNotNPY = badFile("it is not a .npy file, so the zip archive is neither .npz nor a torch checkpoint")

// takeNPZMembers reads the wanted members whole. A .npy header is padded, so their data is then aligned.
func (z *archive) takeNPZMembers() (spans []*span, err error) {
	names := map[string]bool{}
	for _, m := range z.members {
		name := m.arrayName()
		if !z.wants(name) {
			continue
		} else if names[name] {
			return nil, badFile("%.200q: %w", name, errRepeated)
		}
		if names[name] = true; name == m.Name { // Some other archive is refused before all of it is read.
			if err := m.requireNPY(); err != nil {
				return nil, fmt.Errorf("member %.200q: %w", m.Name, err)
			}
		}
		p, err := z.takeMember(m, false)
		if err != nil {
			return nil, err
		}
		spans = append(spans, p)
	}
	return spans, z.fill()
}

func (m *member) requireNPY() error {
	reader, err := m.Open()
	if err != nil {
		return damaged(err)
	}
	defer reader.Close()
	if magic, err := io.ReadAll(io.LimitReader(reader, int64(len(npyMagic)))); err != nil {
		return damaged(err)
	} else if string(magic) != npyMagic {
		return errNotNPY
	}
	return nil
}

// decodeMember returns an array, which is to be closed even with an error, or else a value as a pickle has them.
func (z *archive) decodeMember(p *span, c *checkpoint) (value any, err error) {
	if !bytes.HasPrefix(p.bytes, []byte(npyMagic)) {
		return nil, errNotNPY
	}
	s := &source{file: bytes.NewReader(p.bytes), end: p.size, memory: p.array, alignment: dataAlignment}
	defer s.release()
	if z.memory != nil && !p.isCompressed() {
		s.alignment = z.alignment
	}
	h, err := s.readNPYHeader()
	if err != nil {
		return nil, err
	}
	if isPlainDescr(h.descr) {
		if value, err = c.plainArray(h, p.bytes[s.offset:]); err != nil {
			return nil, badFile("%w", err)
		}
		return value, nil
	} else if strings.TrimLeft(h.descr, "<>=|") == "O" {
		value, err = c.readPickle(s, func() int { return firstPiece })
	} else if e, entryErr := h.entry(z.DType); entryErr != nil {
		return nil, badFile(".npy header: %w", entryErr)
	} else {
		value, err = s.readNPYData(e, h.fortran)
	}
	if left, _ := s.remaining(); err == nil && left != 0 {
		err = badFile("%d trailing bytes belong to no array", left)
	}
	return value, err
}

func encodeNPZ(f *File, method uint16) (c content, err error) {
	var comment []byte
	if len(f.Metadata) > 0 {
		if comment, _ = json.Marshal(f.Metadata); len(comment) > math.MaxUint16 { // No map of strings fails.
			return c, badFile("the metadata has %d bytes, over the limit of %d in .npz: use safetensors", len(comment), math.MaxUint16)
		}
	}
	names := slices.Sorted(maps.Keys(f.Tensors))
	members := make([]content, len(names))
	for i, name := range names {
		if !utf8.ValidString(name) || strings.Contains(name, "\x00") || len(name+".npy") > math.MaxUint16 {
			return c, badFile("an array in .npz cannot have the name %.200q", name)
		}
		if members[i], err = encodeNPY(f.Tensors[name]); err != nil {
			return c, fmt.Errorf("tensor %q: %w", name, err)
		}
		c.arrays = append(c.arrays, members[i].arrays...)
	}
	c.writeTo = func(w io.Writer) error {
		z := newAlignedZip(w)
		for i, name := range names {
			if err := z.add(name+".npy", method, members[i].writeTo); err != nil {
				return err
			}
		}
		return errors.Join(z.SetComment(string(comment)), z.Close())
	}
	return c, nil
}
