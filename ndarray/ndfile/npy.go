package ndfile

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
)

const (
	npyMagic     = "\x93NUMPY"
	maxNPYHeader = 1 << 20
)

// npyTypes gives each dtype the code that NumPy writes, and then the other
// spellings that it reads on 64-bit Linux, apart from the dtype's own name.
var npyTypes = map[dlpack.DType][]string{
	dlpack.Bool:       {"b1", "?", "bool_"},
	dlpack.Int8:       {"i1", "b", "byte"},
	dlpack.Int16:      {"i2", "h", "short"},
	dlpack.Int32:      {"i4", "i", "intc"},
	dlpack.Int64:      {"i8", "l", "q", "n", "p", "int", "int_", "intp", "long", "longlong"},
	dlpack.Uint8:      {"u1", "B", "ubyte"},
	dlpack.Uint16:     {"u2", "H", "ushort"},
	dlpack.Uint32:     {"u4", "I", "uintc"},
	dlpack.Uint64:     {"u8", "L", "Q", "N", "P", "uint", "uintp", "ulong", "ulonglong"},
	dlpack.Float16:    {"f2", "e", "half"},
	dlpack.Float32:    {"f4", "f", "single"},
	dlpack.Float64:    {"f8", "d", "double", "float"},
	dlpack.Complex64:  {"c8", "F", "csingle"},
	dlpack.Complex128: {"c16", "D", "cdouble", "complex"},
}

// npyKinds names the kinds of NumPy dtype that DLPack lacks.
var npyKinds = map[string]string{
	"O": "an object dtype, whose data is a pickle", "S": "a string dtype", "U": "a string dtype",
	"M": "a datetime dtype", "m": "a timedelta dtype", "V": "a void dtype, which does not say what its bytes mean",
}

// voidSize returns the bytes in an element that has no NumPy dtype, or 0. This is how
// the dtypes of ml_dtypes 0.7 are saved, among them float8_e5m2 as f1 and complex32 as c4.
func voidSize(code string) int {
	if !strings.HasPrefix(code, "V") && code != "f1" && code != "c4" {
		return 0
	}
	size, _ := strconv.ParseUint(code[1:], 10, 16)
	return int(size)
}

// parseDescr gives void data the voidType, if that is not 0.
func parseDescr(descr string, voidType dlpack.DType) (dtype dlpack.DType, bigEndian bool, err error) {
	code := descr
	if strings.IndexAny(descr, "<>=|") == 0 {
		code = descr[1:]
	}
	for dtype, spellings := range npyTypes {
		if slices.Contains(spellings, code) {
			return dtype, descr[0] == '>' && dtype.Bits() > 8, nil
		}
	}
	if dtype, err := dlpack.ParseDType(descr); err == nil && npyTypes[dtype] != nil {
		return dtype, false, nil
	}
	kind, known := npyKinds[code[:min(len(code), 1)]]
	switch size := voidSize(code); {
	case size > 0 && voidType == 0:
		kind = npyKinds["V"] + `. JAX saves bfloat16 as "<V2", and float8 as "<V1" or "<f1". ` +
			`Name the dtype, as with load(path, dtype="bfloat16") in Python or Options.DType in Go`
	case size > 0 && 8*size == voidType.Bits()*voidType.Lanes():
		return voidType, descr[0] == '>' && size > 1, nil
	case size > 0:
		kind = fmt.Sprintf("a void dtype of %d bits, and %v has %d", 8*size, voidType, voidType.Bits()*voidType.Lanes())
	case !known:
		kind = "not a dtype that DLPack has"
	}
	return 0, false, fmt.Errorf("%w: descr %.40q is %s", ndarray.ErrDType, descr, kind)
}

func (s *source) decodeNPY() (*File, error) {
	if !s.wants("") {
		return nil, badFile("it is a .npy file, whose one array has no name to be chosen by")
	}
	h, err := s.readNPYHeader()
	if err != nil {
		return nil, err
	}
	e, err := h.entry(s.DType)
	if err != nil {
		return nil, badFile(".npy header: %w", err)
	}
	a, err := s.readNPYData(e, h.fortran)
	return &File{Array: a}, err
}

func (s *source) readNPYHeader() (h npyHeader, err error) {
	prefix, err := s.readBytes(prefixSize, "the signature")
	if err != nil {
		return h, err
	}
	major, minor := prefix[6], prefix[7]
	if major < 1 || major > 3 || minor != 0 {
		return h, badFile(".npy version is %d.%d, want 1.0, 2.0 or 3.0", major, minor)
	}
	field, err := s.readBytes(2*int64(min(major, 2)), "the header length")
	if err != nil {
		return h, err
	}
	length := binary.LittleEndian.Uint32(append(field, 0, 0))
	if length > maxNPYHeader {
		return h, badFile("the .npy header has %d bytes, over the limit of %d", length, maxNPYHeader)
	}
	text, err := s.readBytes(int64(length), "the header")
	if err != nil {
		return h, err
	}
	if bytes.HasSuffix(text, []byte("\r")) { // The data would be read from the wrong place.
		return h, badFile("the .npy header ends in a carriage return: the file's line ends were converted, as if it were text")
	}
	if h, err = parseNPYHeader(string(text)); err != nil {
		return h, badFile(".npy header: %w", err)
	}
	return h, nil
}

func (h npyHeader) entry(voidType dlpack.DType) (entry, error) {
	dtype, bigEndian, err := parseDescr(h.descr, voidType)
	if err != nil {
		return entry{}, err
	}
	e, err := newEntry(dtype, h.shape)
	e.bigEndian = bigEndian
	return e, err
}

func (s *source) readNPYData(e entry, fortran bool) (*ndarray.Array, error) {
	if fortran {
		slices.Reverse(e.shape)
	}
	a, err := s.readArray(e, "the data")
	if err != nil || !fortran {
		return a, err
	}
	defer a.Close()
	return a.Transpose()
}

func encodeNPY(a *ndarray.Array) (c content, err error) {
	if a, err = a.Retain(); err != nil { // Its transpose must join no scope.
		return c, err
	}
	defer a.Close()
	spellings := npyTypes[a.DType()]
	if spellings == nil {
		return c, fmt.Errorf("%w: NumPy has no %v: use safetensors, or convert the array", ndarray.ErrDType, a.DType())
	}
	stored, err := a.Transpose()
	fortran := "True"
	if err == nil && (a.IsContiguous() || !stored.IsContiguous()) {
		stored.Close()
		stored, err = a.Retain()
		fortran = "False"
	}
	if err != nil {
		return c, err
	}
	order := "<"
	if a.DType().Bits() == 8 {
		order = "|"
	}
	text := fmt.Sprintf("{'descr': '%s%s', 'fortran_order': %s, 'shape': %s, }", order, spellings[0], fortran, pythonTuple(a.Shape()))
	// The longest shape fits the 16-bit length of version 1.0.
	header := padHeader([]byte(npyMagic + "\x01\x00LL" + text + " "))
	header[len(header)-1] = '\n'
	binary.LittleEndian.PutUint16(header[prefixSize:], uint16(len(header)-prefixSize-2))
	return plainContent(header, stored), nil
}

func pythonTuple(shape []int64) string {
	lengths := make([]string, len(shape))
	for i, length := range shape {
		lengths[i] = strconv.FormatInt(length, 10)
	}
	if len(shape) == 1 {
		lengths[0] += ","
	}
	return "(" + strings.Join(lengths, ", ") + ")"
}
