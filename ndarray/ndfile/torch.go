package ndfile

import (
	"fmt"
	"strings"

	"github.com/ndbridge/ndbridge/ndarray/ndfile/internal/pickle"
)

// Since 1.6, torch.save writes a zip archive. Its one folder has a pickle, data.pkl,
// that describes the saved object, and a member data/KEY for the bytes of each storage.

// marksTorch reports whether a member's name shows that torch wrote its archive.
func marksTorch(member string) bool {
	_, name, _ := strings.Cut(member, "/")
	return name == "data.pkl" || name == "archive_format"
}

// torchFolder returns the folder, with its slash, of an archive that torch wrote.
func (z *archive) torchFolder() (folder string, found bool) {
	for _, m := range z.members {
		if top, _, _ := strings.Cut(m.Name, "/"); marksTorch(m.Name) {
			return top + "/", true
		}
	}
	return "", false
}

func (z *archive) decodeTorch(folder string) (*File, error) {
	if z.byName[folder+"constants.pkl"] != nil {
		return nil, badFile("it is a TorchScript program, not plain data: take the model that it was made from, and write its state_dict() with torch.save")
	} else if z.byName[folder+"data.pkl"] == nil {
		return nil, badFile("it is a .pt2 program, not plain data: save torch.export.load(path).state_dict with torch.save")
	}
	for _, m := range z.members {
		m.lacksChecksum = m.CRC32 == 0 // torch can be told to compute none.
	}
	c := newCheckpoint()
	content, err := z.readContent(folder, c)
	if err != nil {
		return nil, err
	}
	for _, t := range content.tensors {
		if s := t.storage; s.member != nil && s.span == nil {
			if s.span, err = z.takeMember(s.member, false); err != nil {
				return nil, err
			}
		}
	}
	if err := z.fill(); err != nil {
		return nil, err
	}
	c.expanded = z.expanded
	return c.newFile(content, z.end)
}

func (z *archive) readContent(folder string, c *checkpoint) (_ *flattened, err error) {
	order := []byte("little")
	if m := z.byName[folder+"byteorder"]; m != nil {
		if order, err = z.readSmall(m, int64(len(order))); err != nil {
			return nil, err
		} else if string(order) != "big" && string(order) != "little" {
			return nil, badFile("the byte order is %q, want little or big", order)
		}
	}
	c.locate = func(key string, s *storage) error {
		if s.member = z.byName[folder+"data/"+key]; s.member == nil {
			return fmt.Errorf("the archive has no storage %.40q", key)
		}
		s.size, s.bigEndian = s.member.size(), string(order) == "big"
		return nil
	}
	data, err := z.readSmall(z.byName[folder+"data.pkl"], pickle.MaxSize)
	if err != nil {
		return nil, err
	}
	root, err := c.readPickle(inMemory(data), noMore)
	if err != nil {
		return nil, err
	}
	return flatten(root, z.wants)
}
