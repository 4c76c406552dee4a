package ndfile

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/ndbridge/ndbridge/ndarray/ndfile/internal/pickle"
)

// Before 1.6, torch.save wrote five pickles in a row: a magic number, a version, facts
// about the machine, the saved object, and the keys of its storages. Each storage follows
// in that order, as its length in elements and then its data, both always little-endian.

const (
	legacyMagic   = pickle.BigInt("119547037146038801333356")
	legacyVersion = int64(1001)
)

// legacyPrefixes are how the pickle of the magic number starts, in each protocol.
var legacyPrefixes = []string{
	"L11954703",
	"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9", "\x80\x03\x8a\x0a\x6c\xfc\x9c\x46\xf9",
	"\x80\x04\x95\x0d\x00\x00\x00\x00\x00", "\x80\x05\x95\x0d\x00\x00\x00\x00\x00",
}

func isLegacyTorch(prefix []byte) bool {
	return slices.ContainsFunc(legacyPrefixes, func(start string) bool { return bytes.HasPrefix(prefix, []byte(start)) })
}

func (s *source) decodeLegacyTorch() (*File, error) {
	c := newCheckpoint()
	root, keys, err := s.readLegacyPickles(c)
	if err != nil {
		return nil, err
	}
	content, err := flatten(root, s.wants)
	if err != nil {
		return nil, err
	}
	if err := s.takeStorages(c, keys, content); err != nil {
		return nil, err
	}
	if extra := int64(len(s.peeked)); s.file == nil && extra > 0 && !s.seek(-extra) {
		return nil, fmt.Errorf("cannot seek back over the %d bytes that follow the checkpoint", extra)
	}
	return c.newFile(content, s.offset)
}

func (s *source) readLegacyPickles(c *checkpoint) (root any, keys []any, err error) {
	// A pickle is read in many small steps. Where reading too far cannot be undone, it
	// is still safe to read as far ahead as the storages that have been named are long.
	const farEnough = 16 << 10
	var ahead int64
	if s.canUnread() {
		ahead = farEnough
	}
	c.locate = func(_ string, named *storage) error {
		ahead = min(ahead+min(named.size, farEnough), farEnough)
		return nil
	}
	var values [5]any
	for i := range values {
		if values[i], err = c.readPickle(s, func() int { return int(ahead) }); err != nil {
			return nil, nil, err
		} else if i == 0 && values[i] != legacyMagic {
			return nil, nil, badFile("it looks like %s", aPickle)
		} else if i == 1 && values[i] != legacyVersion {
			return nil, nil, badFile("the version of torch's legacy format is not %d", legacyVersion)
		}
	}
	list, ok := values[4].(*pickle.List)
	if !ok || len(list.Items) != len(c.storages) {
		return nil, nil, badFile("want a list of the keys of its %d storages", len(c.storages))
	}
	return values[3], slices.Clone(list.Items), nil
}

// takeStorages reads those that the content needs, and passes over the rest.
func (s *source) takeStorages(c *checkpoint, keys []any, content *flattened) error {
	needed := map[*storage]bool{}
	for _, t := range content.tensors {
		needed[t.storage] = true
	}
	s.promised = s.offset
	for _, named := range c.storages {
		s.promised += min(named.size, math.MaxInt64-s.promised)
	}
	for _, item := range keys {
		key, _ := item.(string)
		what, next := fmt.Sprintf("storage %.40q", key), c.storages[key]
		if delete(c.storages, key); next == nil {
			return badFile("%s is listed twice, or belongs to nothing", what)
		}
		field, err := s.readBytes(8, what)
		if err != nil {
			return err
		} else if length := int64(binary.LittleEndian.Uint64(field)); length != next.length {
			return badFile("%s has %d elements, and the pickle says %d", what, length, next.length)
		}
		if needed[next] {
			next.span, err = s.take(next.size, what, false)
		} else {
			err = s.skip(next.size, what)
		}
		if err != nil {
			return err
		}
	}
	return s.fill()
}
