package ndfile

import (
	"errors"
	"fmt"

	"github.com/ndbridge/ndbridge/ndarray"
)

// namedEntry is a tensor, with its place in the data that follows the header.
type namedEntry struct {
	entry
	name    string
	begin   int64
	refusal error // Set if the dtype is unknown. Then only the size counts.
}

// parseSafetensorsHeader returns the tensors in the header's order.
func parseSafetensorsHeader(text []byte) (entries []namedEntry, metadata map[string]string, err error) {
	header, err := parseJSON(text)
	if err != nil {
		return nil, nil, err
	}
	seen := map[string]bool{}
	err = header.members(func(name string, value jsonValue) (err error) {
		if seen[name] {
			return errRepeated
		}
		if seen[name] = true; name == metadataKey {
			metadata, err = parseMetadata(value)
			return err
		}
		e, err := parseTensor(name, value)
		entries = append(entries, e)
		return err
	})
	return entries, metadata, err
}

var errRepeated = errors.New("the name appears twice")

func parseMetadata(object jsonValue) (map[string]string, error) {
	if object == "null" {
		return nil, nil
	}
	metadata := map[string]string{}
	return metadata, object.members(func(key string, value jsonValue) (err error) {
		metadata[key], err = value.text()
		return err
	})
}

func parseTensor(name string, object jsonValue) (namedEntry, error) {
	var info tensorInfo
	err := object.members(func(field string, value jsonValue) (err error) {
		repeated := false
		switch field {
		case "dtype":
			repeated = info.DType != nil
			info.DType = new(string)
			*info.DType, err = value.text()
		case "shape":
			repeated = info.Shape != nil
			info.Shape, err = value.lengths()
		case "data_offsets":
			repeated = info.Offsets != nil
			info.Offsets, err = value.lengths()
		}
		if repeated {
			return errRepeated
		}
		return err
	})
	if err != nil {
		return namedEntry{}, err
	}
	if info.DType == nil || info.Shape == nil || len(info.Offsets) != 2 {
		return namedEntry{}, errors.New("want a dtype, a shape and two data_offsets")
	}
	dtype, known := safetensorsTypes[*info.DType]
	if !known {
		refusal := fmt.Errorf("%w: unknown dtype %.40q", ndarray.ErrDType, *info.DType)
		return namedEntry{entry{size: max(info.Offsets[1]-info.Offsets[0], 0)}, name, info.Offsets[0], refusal}, nil
	}
	e, err := newEntry(dtype, info.Shape)
	if err == nil && info.Offsets[1]-info.Offsets[0] != e.size {
		err = fmt.Errorf("%v%v has %d bytes, but its data_offsets are %v", dtype, info.Shape, e.size, info.Offsets)
	}
	return namedEntry{e, name, info.Offsets[0], nil}, err
}
