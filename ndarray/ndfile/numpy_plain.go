package ndfile

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/ndbridge/ndbridge/ndarray/ndfile/internal/pickle"
)

// A NumPy array of strings or times is no tensor. Beside tensors it becomes a nested
// list, as from tolist(), and so metadata.

// plainDescr captures the byte order, the kind, the length, and the unit of a time.
var plainDescr = regexp.MustCompile(`^([<>=|]?)([SUMm])(\d{1,9})(?:\[(\w{1,30})\])?$`)

func isPlainDescr(descr string) bool {
	return strings.ContainsAny(descr, "SUMm") && plainDescr.MatchString(descr)
}

// plainArray takes a header for which isPlainDescr holds, and all of the data.
func (c *checkpoint) plainArray(h npyHeader, data []byte) (any, error) {
	fields := plainDescr.FindStringSubmatch(h.descr)
	kind, unit := fields[2], fields[4]
	size, _ := strconv.ParseInt(fields[3], 10, 64)
	var order binary.ByteOrder = binary.LittleEndian
	if fields[1] == ">" {
		order = binary.BigEndian
	}
	var class string
	var decode func(element []byte) any
	switch kind {
	case "S":
		decode = func(b []byte) any { return pickle.TextOrBytes(bytes.Clone(bytes.TrimRight(b, "\x00"))) }
	case "U":
		size, decode = 4*size, func(b []byte) any { return decodeUTF32(b, order) }
	case "M":
		size, class, decode = 8, "numpy.datetime64", func(b []byte) any { return dateText(int64(order.Uint64(b)), unit) }
	case "m":
		size, class, decode = 8, "numpy.timedelta64", func(b []byte) any { return int64(order.Uint64(b)) }
	}
	if err := c.pickles.Spend(int64(len(data) / 32)); err != nil {
		return nil, err
	}
	count := int64(len(data)) / max(size, 1)
	if size == 0 { // Then nothing tells how many there are.
		count = anyCount
	} else if count*size != int64(len(data)) {
		return nil, fmt.Errorf("truncated: %d bytes are not whole elements of %s", len(data), h.descr)
	}
	value, err := c.nest(h.shape, h.fortran, count, func(i int64) any { return decode(data[i*size:][:size]) })
	if class != "" {
		value = &pickle.Object{Class: class, Args: pickle.List{Items: []any{value, unit}}}
	}
	return value, err
}

const anyCount = -1

// nest returns the elements in one level of lists for each axis.
func (c *checkpoint) nest(shape []int64, fortran bool, count int64, element func(index int64) any) (any, error) {
	values := int64(1)
	for _, length := range shape {
		values *= min(length, pickle.MaxSteps+1)
		if err := c.pickles.Spend(values); err != nil {
			return nil, err
		}
	}
	if count != anyCount && count != values {
		return nil, fmt.Errorf("truncated or too long: shape %v does not have %d elements", shape, count)
	}
	strides := denseStrides(shape, fortran)
	var from func(axis int, index int64) any
	from = func(axis int, index int64) any {
		if axis == len(shape) {
			return element(index)
		}
		list := &pickle.List{Items: make([]any, shape[axis])}
		for i := range shape[axis] {
			list.Items[i] = from(axis+1, index+i*strides[axis])
		}
		return list
	}
	return from(0, 0), nil
}

// decodeUTF32 returns the bytes themselves if they are not valid Unicode.
func decodeUTF32(data []byte, order binary.ByteOrder) any {
	text := make([]byte, 0, len(data)/4)
	for unit := range slices.Chunk(data, 4) {
		character := rune(order.Uint32(unit))
		if !utf8.ValidRune(character) {
			return bytes.Clone(data)
		}
		text = utf8.AppendRune(text, character)
	}
	return string(bytes.TrimRight(text, "\x00"))
}

// timeUnits has the length of each of NumPy's usual units, and how it writes a time in it.
var timeUnits = map[string]struct {
	length time.Duration
	layout string
}{
	"D": {24 * time.Hour, "2006-01-02"}, "h": {time.Hour, "2006-01-02T15"}, "m": {time.Minute, "2006-01-02T15:04"},
	"s": {time.Second, "2006-01-02T15:04:05"}, "ms": {time.Millisecond, "2006-01-02T15:04:05.000"},
	"us": {time.Microsecond, "2006-01-02T15:04:05.000000"}, "ns": {time.Nanosecond, "2006-01-02T15:04:05.000000000"},
}

// dateText leaves a count of units since 1970 as it is, if the unit is unusual or the date
// is centuries away. numpy.datetime64 takes both.
func dateText(count int64, unit string) any {
	u, known := timeUnits[unit]
	if count == math.MinInt64 {
		return "NaT"
	} else if !known || max(count, -count) > math.MaxInt64/int64(u.length) {
		return count
	}
	return time.Unix(0, count*int64(u.length)).UTC().Format(u.layout)
}
