package ndarray

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"unsafe"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/hooks"
)

// jsonArray is an array in JSON.
type jsonArray struct {
	DType string          `json:"dtype"`
	Shape []int64         `json:"shape"`
	Data  json.RawMessage `json:"data"`
}

// MarshalJSON writes the dtype, the shape, and the elements as one row-major list:
//
//	{"dtype":"float32","shape":[2,2],"data":[1,2,3,4]}
//
// JSON has no complex numbers, NaN or infinity, so those give [ErrDType].
func (a *Array) MarshalJSON() ([]byte, error) {
	if err := a.hold(); err != nil {
		return nil, opError("marshal", err)
	}
	defer a.drop()
	codec, err := jsonCodecFor(a.dtype)
	if err != nil {
		return nil, opError("marshal", err)
	}
	data, err := codec.encode(a)
	if err != nil {
		return nil, opError("marshal", err)
	}
	return json.Marshal(jsonArray{a.dtype.String(), a.shape(), data})
}

// UnmarshalJSON makes a zero Array a new one on the CPU. It reads what [Array.MarshalJSON]
// writes, and refuses a number that the dtype cannot hold.
//
// The elements lie in Go's own memory, which no statistic or limit counts. So nothing
// leaks if the decoder goes on to fail, and leaves nobody to close the array.
func (a *Array) UnmarshalJSON(text []byte) error {
	if string(text) == "null" {
		return nil
	}
	if a == nil || a.buf != nil {
		return opError("unmarshal", errorf(ErrReadOnly, "an array's layout never changes: decode into a nil pointer"))
	}
	parsed, err := parseJSON(text)
	if err != nil {
		return opError("unmarshal", err)
	}
	a.setShape(parsed.shape())
	a.buf, a.offset, a.dtype, a.device = parsed.buf, parsed.offset, parsed.dtype, parsed.device
	a.joinScopeOf(nil)
	return nil
}

// MarshalJSON is [Array.MarshalJSON]. A zero In gives null.
func (in In[T]) MarshalJSON() ([]byte, error) { return Out[T](in).MarshalJSON() }

// MarshalJSON is [Array.MarshalJSON]. A zero Out gives null.
func (out Out[T]) MarshalJSON() ([]byte, error) {
	if out == (Out[T]{}) {
		return []byte("null"), nil
	}
	a, err := out.Share()
	if err != nil {
		return nil, err
	}
	defer a.Close()
	return a.MarshalJSON()
}

// UnmarshalJSON reads what [In.MarshalJSON] writes, into Go memory. The dtype must be T's.
func (in *In[T]) UnmarshalJSON(text []byte) error { return (*Out[T])(in).UnmarshalJSON(text) }

// UnmarshalJSON is [In.UnmarshalJSON] for an Out.
func (out *Out[T]) UnmarshalJSON(text []byte) error {
	var a Array
	if err := a.UnmarshalJSON(text); err != nil || a.IsClosed() {
		return err
	}
	defer a.Close()
	data, err := Data[T](&a)
	if err == nil {
		*out, err = NewOut(slices.Clone(data), a.shape()...)
	}
	return err
}

func parseJSON(text []byte) (*Array, error) {
	var parsed jsonArray
	if err := json.Unmarshal(text, &parsed); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	if parsed.Shape == nil || parsed.Data == nil {
		return nil, errorf(ErrMalformed, "want an object with a dtype, a shape and data")
	}
	dtype, err := dlpack.ParseDType(parsed.DType)
	if err != nil {
		return nil, err
	}
	codec, err := jsonCodecFor(dtype)
	if err != nil {
		return nil, err
	}
	return codec.decode(parsed.Data, parsed.Shape, dtype)
}

// jsonCodec converts between a held array and the list of its elements.
type jsonCodec interface {
	encode(a *Array) ([]byte, error)
	decode(list []byte, shape []int64, dtype dlpack.DType) (*Array, error)
}

func jsonCodecFor(dtype dlpack.DType) (jsonCodec, error) {
	switch code := dtype.Code(); {
	case code == dlpack.CodeComplex || code == dlpack.CodeBComplex || checkCast(dlpack.Float32, dtype) != nil:
		return nil, errorf(ErrDType, "JSON has no value for an element of %v", dtype)
	case code == dlpack.CodeBool:
		return jsonBy[bool]{}, nil
	case code == dlpack.CodeInt:
		return jsonBy[int64]{}, nil
	case code == dlpack.CodeUint:
		return jsonBy[uint64]{}, nil
	case dtype == dlpack.Float64:
		return jsonBy[float64]{}, nil
	}
	return jsonBy[float32]{}, nil
}

// jsonBy is the jsonCodec of the dtypes whose every value T can hold.
type jsonBy[T Element] struct{}

// withValues lends the elements of a held array.
func (jsonBy[T]) withValues(a *Array, use func([]T) error) error {
	wide, err := a.cloneTo(DTypeOf[T](), dlpack.CPU())
	if err != nil {
		return err
	}
	defer wide.drop()
	values, err := Data[T](wide)
	if err != nil {
		return err
	}
	return use(values)
}

func (j jsonBy[T]) encode(a *Array) (list []byte, err error) {
	if a.NumElements() == 0 {
		return []byte("[]"), nil
	}
	err = j.withValues(a, func(values []T) (err error) {
		if list, err = json.Marshal(values); err != nil {
			return fmt.Errorf("%w: %w", ErrDType, err)
		}
		return nil
	})
	return list, err
}

func (j jsonBy[T]) decode(list []byte, shape []int64, dtype dlpack.DType) (*Array, error) {
	if bytes.Contains(list, []byte("null")) { // It would be read as 0.
		return nil, errorf(ErrMalformed, "the data has a null")
	}
	var values []T
	if err := json.Unmarshal(list, &values); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	if err := checkHolds(shape, DTypeOf[T](), len(values)); err != nil {
		return nil, err
	}
	a, err := allocate(collectedAlloc{}, shape, dtype, dlpack.CPU())
	if err == nil {
		err = copyHeld(a, scratch(unsafe.Pointer(unsafe.SliceData(values)), shape, DTypeOf[T]()))
	}
	if err != nil || dtype == DTypeOf[T]() {
		return a, err
	}
	err = j.withValues(a, func(stored []T) error {
		for i, value := range values {
			if !isRoundingOf(stored[i], value) {
				return errorf(ErrDType, "data[%d] is %v, which is out of range for %v", i, value, dtype)
			}
		}
		return nil
	})
	return a, err
}

// collectedAlloc gives zeroed memory that the collector frees, so its arrays cannot leak.
type collectedAlloc struct{ hooks.Borrowed }

func (collectedAlloc) AllocData(t *dlpack.Tensor) error {
	t.Data = alignUp(unsafe.Pointer(&make([]byte, t.NumBytes()+cpuAlignment)[0]), cpuAlignment)
	return nil
}

func (collectedAlloc) FreeData(*dlpack.Tensor) {}

// isRoundingOf lets a float lose precision but not overflow, and any other value lose nothing.
func isRoundingOf[T Element](stored, value T) bool {
	if x, isFloat := any(stored).(float32); isFloat {
		return !math.IsInf(float64(x), 0) && !math.IsNaN(float64(x))
	}
	return stored == value
}
