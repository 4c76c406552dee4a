package api

import (
	"go/types"
	"slices"
	"strings"
)

// Kind says how a value crosses.
type Kind int

// The kinds of [Type].
const (
	Scalar Kind = iota // A number or a bool.
	String
	Bytes
	List
	Map
	Struct
	Pointer // To a value that is not an object. It may be nil.
	In
	Out
	Array
	Object
	Iterator
	Callback
)

// Type is a Go type that can cross.
type Type struct {
	Kind Kind
	Go   types.Type

	Scalar    ScalarType // Of a Scalar.
	Element   types.Type // Of an In or an Out.
	OnGPU     bool       // Whether an In or an Out is that of package cuda.
	TypeParam string     // The type parameter that a Scalar, or the Element, stands for.
	Elem      *Type      // Of Bytes, a List, a Pointer or an Iterator.
	Fields    []Field    // Of a Struct. A Map has two: a key and its value.
	Class     *Class     // Of an Object.
	Func      *Function  // Of a Callback.

	// Of a Struct. The Type is the same wherever the struct is used. The instances of
	// a generic function share one Name, and differ in Variant.
	Name, Variant, Doc string
	Home               *Package
	IsInput, IsOutput  bool // Whether Python ever passes one, and gets one.

	// Of an Iterator.
	Next        *Function // Returns an int64 that is 0 at the end, and the item.
	YieldsError bool
}

// ScalarType names a number or a bool in each language.
type ScalarType struct {
	Code        string
	C, Python   string
	DType       string // The constant in package dlpack.
	size, align int
}

// Every supported machine has 64-bit pointers and ints.
const word = 8

var scalars = map[types.BasicKind]ScalarType{
	types.Bool:       {"?", "bool", "bool", "Bool", 1, 1},
	types.Int8:       {"b", "int8_t", "int", "Int8", 1, 1},
	types.Int16:      {"h", "int16_t", "int", "Int16", 2, 2},
	types.Int32:      {"i", "int32_t", "int", "Int32", 4, 4},
	types.Int64:      {"q", "int64_t", "int", "Int64", 8, 8},
	types.Int:        {"q", "int64_t", "int", "Int64", word, word},
	types.Uint8:      {"B", "uint8_t", "int", "Uint8", 1, 1},
	types.Uint16:     {"H", "uint16_t", "int", "Uint16", 2, 2},
	types.Uint32:     {"I", "uint32_t", "int", "Uint32", 4, 4},
	types.Uint64:     {"Q", "uint64_t", "int", "Uint64", 8, 8},
	types.Uint:       {"Q", "uint64_t", "int", "Uint64", word, word},
	types.Uintptr:    {"Q", "uint64_t", "int", "Uint64", word, word},
	types.Float32:    {"f", "float", "float", "Float32", 4, 4},
	types.Float64:    {"d", "double", "float", "Float64", 8, 8},
	types.Complex64:  {"F", "ndb_complex64", "complex", "Complex64", 8, 4},
	types.Complex128: {"D", "ndb_complex128", "complex", "Complex128", 16, 8},
}

// IsTensor reports whether t is an In, an Out or an Array.
func (t *Type) IsTensor() bool { return t.Kind == In || t.Kind == Out || t.Kind == Array }

func (t *Type) isArray() bool { return t.Kind == Array }

// IsHalf reports whether t is a 16-bit float, which crosses as a float32.
func (t *Type) IsHalf() bool { return t.Kind == Scalar && isHalf(t.Go) }

// CanBeNil reports whether t has a value that stands for None.
func (t *Type) CanBeNil() bool { return t.Kind != Scalar && t.Kind != String && t.Kind != Struct }

// DType returns the constant in package dlpack for the elements of an In or an Out.
func (t *Type) DType() string {
	if t.Element == nil {
		return ""
	}
	return dtypeConstant(t.Element)
}

// Innermost looks through lists and maps, to the values that they hold.
func (t *Type) Innermost() *Type {
	switch t.Kind {
	case List:
		return t.Elem.Innermost()
	case Map:
		return t.Fields[1].Type.Innermost()
	}
	return t
}

// Target looks through a Pointer.
func (t *Type) Target() *Type {
	if t.Kind == Pointer {
		return t.Elem
	}
	return t
}

// Size returns the bytes that t takes in a call.
func (t *Type) Size() int {
	switch t.Kind {
	case Scalar:
		return t.Scalar.size
	case String, Bytes, List, Map:
		return 2 * word
	case Struct:
		return Size(t.Fields)
	case Callback:
		return 3 * word
	}
	return word
}

func (t *Type) align() int {
	switch t.Kind {
	case Scalar:
		return t.Scalar.align
	case Struct:
		return alignOf(t.Fields)
	}
	return word
}

func alignOf(fields []Field) int {
	align := 1
	for _, f := range fields {
		align = max(align, f.Type.align())
	}
	return align
}

func roundUp(n, multiple int) int { return (n + multiple - 1) / multiple * multiple }

// layOut sets the offsets that C would give the fields.
func layOut(fields []Field) []Field {
	end := 0
	for i := range fields {
		f := &fields[i]
		f.Offset = roundUp(end, f.Type.align())
		end = f.Offset + f.Type.Size()
	}
	return fields
}

// Size returns the size of a C struct of the fields.
func Size(fields []Field) int {
	if len(fields) == 0 {
		return 0
	}
	last := fields[len(fields)-1]
	return roundUp(last.Offset+last.Type.Size(), alignOf(fields))
}

// Code writes t as include/private/call.h does.
func (t *Type) Code() string {
	switch t.Kind {
	case Scalar:
		return t.Scalar.Code
	case String:
		return "s"
	case Bytes:
		return "y"
	case List:
		return "[" + t.Elem.Code() + "]"
	case Map:
		return "{" + codes(t.Fields) + "}"
	case Struct:
		return "(" + codes(t.Fields) + ")"
	case Pointer:
		return "*" + t.Elem.Code()
	case Object, Iterator:
		return "o"
	case Callback:
		return "c" + t.Func.code()
	case Out:
		return "W"
	case Array:
		return "M"
	}
	return "A"
}

func (f *Function) code() string { return "(" + codes(f.Params) + ")(" + codes(f.Results) + ")" }

func codes(fields []Field) string {
	var all strings.Builder
	for _, f := range fields {
		all.WriteString(f.Type.Code())
	}
	return all.String()
}

// Walk visits the types of the fields and the types within them, in the order of
// their codes. It does not enter iterators.
func Walk(fields []Field, visit func(*Type)) {
	for _, f := range fields {
		for t := f.Type; t != nil; t = t.Elem {
			visit(t)
			Walk(t.Fields, visit)
			if t.Kind == Callback {
				Walk(slices.Concat(t.Func.Params, t.Func.Results), visit)
			}
			if t.Kind == Iterator {
				break
			}
		}
	}
}

// Contains reports whether [Walk] finds a type that passes the test.
func Contains(fields []Field, test func(*Type) bool) (found bool) {
	Walk(fields, func(t *Type) { found = found || test(t) })
	return found
}
