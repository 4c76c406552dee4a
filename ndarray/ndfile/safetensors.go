package ndfile

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
)

const (
	maxSafetensorsHeader = 100_000_000 // As in the reference implementation.
	metadataKey          = "__metadata__"
)

var safetensorsTypes = map[string]dlpack.DType{
	"BOOL": dlpack.Bool, "C64": dlpack.Complex64,
	"I8": dlpack.Int8, "I16": dlpack.Int16, "I32": dlpack.Int32, "I64": dlpack.Int64,
	"U8": dlpack.Uint8, "U16": dlpack.Uint16, "U32": dlpack.Uint32, "U64": dlpack.Uint64,
	"F16": dlpack.Float16, "BF16": dlpack.BFloat16, "F32": dlpack.Float32, "F64": dlpack.Float64,
	"F8_E4M3": dlpack.Float8E4M3FN, "F8_E4M3FNUZ": dlpack.Float8E4M3FNUZ, "F8_E8M0": dlpack.Float8E8M0FNU,
	"F8_E5M2": dlpack.Float8E5M2, "F8_E5M2FNUZ": dlpack.Float8E5M2FNUZ,
	"F6_E2M3": dlpack.Float6E2M3FN, "F6_E3M2": dlpack.Float6E3M2FN, "F4": dlpack.Float4E2M1FN,
}

// tensorInfo is one value of the JSON header.
type tensorInfo struct {
	DType   *string `json:"dtype"`
	Shape   []int64 `json:"shape"`
	Offsets []int64 `json:"data_offsets"`
}

// checkTiling sorts the tensors by place, and requires that they cover the data
// with no gap or overlap, as the format does.
func (s *source) checkTiling(entries []namedEntry) error {
	slices.SortFunc(entries, func(a, b namedEntry) int {
		return cmp.Or(cmp.Compare(a.begin, b.begin), cmp.Compare(a.size, b.size))
	})
	var end int64
	for _, e := range entries {
		if e.begin != end {
			return badFile("tensor %.200q has offset %d, want %d: tensors must neither overlap nor leave gaps", e.name, e.begin, end)
		}
		end += e.size
	}
	if left, known := s.remaining(); known && left > end && !s.mayGoOn {
		return badFile("%d trailing bytes belong to no tensor", left-end)
	}
	s.promised = s.offset + end
	return s.require(end, "the data")
}

func (s *source) decodeSafetensors() (*File, error) {
	length, err := s.readBytes(prefixSize, "the header length")
	if err != nil {
		return nil, err
	}
	text, err := s.readBytes(int64(binary.LittleEndian.Uint64(length)), "the safetensors header")
	if err != nil {
		return nil, err
	}
	entries, metadata, err := parseSafetensorsHeader(text)
	if err != nil {
		return nil, badFile("safetensors header: %w", err)
	}
	if err := s.checkTiling(entries); err != nil {
		return nil, err
	}
	spans, err := s.takeTensors(entries)
	if err != nil {
		return nil, err
	}
	f := &File{Tensors: make(map[string]*ndarray.Array, len(spans)), Metadata: metadata}
	for e, p := range spans {
		if f.Tensors[e.name], err = p.array.View(e.shape, e.dtype, 0); err != nil {
			return f, fmt.Errorf("%s: %w", p.what, err)
		}
	}
	return f, nil
}

// takeTensors reads the wanted ones of the entries, which tile the data.
func (s *source) takeTensors(entries []namedEntry) (spans map[*namedEntry]*span, err error) {
	for _, e := range entries {
		if e.refusal != nil && s.wants(e.name) {
			return nil, unloadable(e.name, e.refusal)
		}
	}
	spans = make(map[*namedEntry]*span, len(entries))
	for i, e := range entries {
		if what := fmt.Sprintf("tensor %.200q", e.name); s.wants(e.name) {
			spans[&entries[i]], err = s.take(e.size, what, false)
		} else {
			err = s.skip(e.size, what)
		}
		if err != nil {
			return nil, err
		}
	}
	return spans, s.fill()
}

func encodeSafetensors(tensors map[string]*ndarray.Array, metadata map[string]string) (c content, err error) {
	fields := map[string]any{}
	if len(metadata) > 0 {
		fields[metadataKey] = metadata
	}
	for name, a := range tensors {
		if name == metadataKey || !utf8.ValidString(name) {
			return c, badFile("a tensor cannot have the name %q", name)
		} else if a.IsClosed() {
			return c, fmt.Errorf("tensor %q: %w", name, ndarray.ErrClosed)
		}
	}
	// The format allows no padding, so the widest elements go first.
	names := slices.SortedFunc(maps.Keys(tensors), func(a, b string) int {
		return cmp.Or(tensors[b].DType().Bits()-tensors[a].DType().Bits(), cmp.Compare(a, b))
	})
	var end int64
	for _, name := range names {
		info, err := describe(tensors[name], end)
		if err != nil {
			return c, fmt.Errorf("tensor %q: %w", name, err)
		}
		shared, err := tensors[name].Retain()
		if err != nil {
			return c, fmt.Errorf("tensor %q: %w", name, err)
		}
		c.arrays, fields[name], end = append(c.arrays, shared), info, info.Offsets[1]
	}
	text, err := json.Marshal(fields)
	header := padHeader(append(make([]byte, prefixSize), text...))
	length := len(header) - prefixSize
	if length > maxSafetensorsHeader {
		return c, badFile("the header would have %d bytes, over the limit of %d", length, maxSafetensorsHeader)
	}
	binary.LittleEndian.PutUint64(header, uint64(length))
	return plainContent(header, c.arrays...), err
}

// float4Pairs is how PyTorch describes F4 data.
var float4Pairs = dlpack.NewDType(dlpack.CodeFloat4E2M1FN, 4, 2)

func describe(a *ndarray.Array, begin int64) (tensorInfo, error) {
	dtype, shape := a.DType(), append([]int64{}, a.Shape()...)
	if dtype == float4Pairs && len(shape) > 0 {
		dtype = dlpack.Float4E2M1FN
		shape[len(shape)-1] *= 2
	}
	for name, known := range safetensorsTypes {
		if known != dtype {
			continue
		}
		e, err := newEntry(dtype, shape)
		if err != nil {
			return tensorInfo{}, fmt.Errorf("%w: %w", ndarray.ErrShape, err)
		}
		return tensorInfo{&name, shape, []int64{begin, begin + e.size}}, nil
	}
	return tensorInfo{}, fmt.Errorf("%w: safetensors has no %v", ndarray.ErrDType, dtype)
}
