package call

import (
	"errors"
	"fmt"
	"strings"
	"unsafe"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
)

const pointerSize = int(unsafe.Sizeof(uintptr(0)))

// parameterCodes splits the types of a key's parameters, which hold no struct, map or callback.
func parameterCodes(key string) (codes []string) {
	_, rest, _ := strings.Cut(key, "(")
	for rest != "" && rest[0] != ')' {
		inner := strings.TrimLeft(rest, "*[")
		length := len(rest) - len(strings.TrimLeft(inner[1:], "]"))
		codes, rest = append(codes, rest[:length]), rest[length:]
	}
	return codes
}

// layoutOf returns the size and the alignment of a type.
func layoutOf(code string) (size, alignment int) {
	switch code[0] {
	case '?', 'b', 'B':
		return 1, 1
	case 'h', 'H':
		return 2, 2
	case 'i', 'I', 'f':
		return 4, 4
	case 'F':
		return 8, 4
	case 'D', 's', 'y', '[':
		return 16, 8
	}
	return 8, 8
}

// packer lays out a function's arguments as a caller in C would. It can be used again.
type packer struct {
	room [][]uint64 // The arguments, and then what they point to, which this keeps alive.
	used int        // Bytes of the arguments.
}

func (p *packer) begin(parameters int) {
	if len(p.room) == 0 {
		p.room = append(p.room, make([]uint64, 2*parameters+1))
	}
	clear(p.room[0])
	p.room, p.used = p.room[:1], 0
}

func (p *packer) arguments() Slot { return Slot{unsafe.Pointer(&p.room[0][0])} }

// next returns the slot of the next argument, which starts as nil.
func (p *packer) next(code string) Slot {
	size, alignment := layoutOf(code)
	offset := (p.used + alignment - 1) / alignment * alignment
	p.used = offset + size
	return p.arguments().At(offset)
}

// point makes a slot point to new room.
func (p *packer) point(slot Slot, bytes int) Slot {
	words := make([]uint64, bytes/8+1)
	p.room = append(p.room, words)
	Put(slot, uintptr(unsafe.Pointer(&words[0])))
	return Slot{unsafe.Pointer(&words[0])}
}

// list makes a slot a span, and returns its first element.
func (p *packer) list(slot Slot, count, size int) Slot {
	Put(slot.At(pointerSize), uint64(count))
	return p.point(slot, count*size)
}

// putPlain writes a value that is no tensor to Go, from the tensor that holds it.
func (p *packer) putPlain(code string, slot Slot, t *dlpack.Tensor) error {
	count := int(t.NumElements())
	switch code[0] {
	case '*':
		size, _ := layoutOf(code[1:])
		return p.putPlain(code[1:], p.point(slot, size), t)
	case 's', 'y':
		if t.DType != dlpack.Uint8 {
			return fmt.Errorf("%w: want bytes, got %v", ndarray.ErrDType, t.DType)
		}
		copy(unsafe.Slice((*byte)(p.list(slot, count, 1).at), count), unsafe.Slice((*byte)(t.Data), count))
		return nil
	}
	kind, isList := code[0], code[0] == '['
	if isList {
		kind = code[1]
	}
	size, _ := layoutOf(string(kind))
	parts := 1
	if kind == 'F' || kind == 'D' {
		kind, size, parts = kind-'A'+'a', size/2, 2
	}
	if count%parts != 0 || !isList && count != parts {
		return fmt.Errorf("%w: want a number, got %s", ndarray.ErrShape, bracket(t.Shape))
	}
	if isList {
		slot = p.list(slot, count/parts, size*parts)
	}
	for i := range count {
		if err := putNumber(kind, slot.At(i*size), t, i); err != nil {
			return err
		}
	}
	return nil
}

func putNumber(kind byte, slot Slot, t *dlpack.Tensor, index int) error {
	switch {
	case kind == '?' && t.DType == dlpack.Bool:
		Put(slot, Get[byte](Slot{t.Data}.At(index)) != 0)
	case kind == 'f' && t.DType == dlpack.Float64:
		Put(slot, float32(Get[float64](Slot{t.Data}.At(8*index))))
	case kind == 'd' && t.DType == dlpack.Float64:
		Put(slot, Get[float64](Slot{t.Data}.At(8*index)))
	case integers[kind] != nil && t.DType == dlpack.Int64:
		if n := Get[int64](Slot{t.Data}.At(8 * index)); !integers[kind](slot, n) {
			return fmt.Errorf("%d does not fit its type", n)
		}
	default:
		return fmt.Errorf("%w: a value of type %q from %v", errors.ErrUnsupported, kind, t.DType)
	}
	return nil
}

var integers = map[byte]func(Slot, int64) (fits bool){
	'b': putInteger[int8], 'h': putInteger[int16], 'i': putInteger[int32], 'q': putInteger[int64],
	'B': putInteger[uint8], 'H': putInteger[uint16], 'I': putInteger[uint32], 'Q': putInteger[uint64],
}

func putInteger[T int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64](slot Slot, n int64) bool {
	Put(slot, T(n))
	return int64(T(n)) == n && T(n) < 0 == (n < 0)
}
