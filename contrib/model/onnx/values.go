//go:build cgo && unix

package onnx

// #include "api.h"
import "C"

import (
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/ndbridge/ndbridge/contrib/model"
	"github.com/ndbridge/ndbridge/ndarray"
)

// This file converts the values that are not plain tensors: strings, and sequences of maps.

// describe fills in t from its value, which is a tensor.
func describe(t *C.ndb_ort_tensor) error {
	if err := statusError(C.ndb_ort_describe(t)); err != nil {
		return err
	}
	return checkAxes(t)
}

func checkAxes(t *C.ndb_ort_tensor) error {
	if t.ndim > C.NDB_ORT_MAX_DIMS {
		return fmt.Errorf("%w: want at most %d axes, got %d", ndarray.ErrShape, C.NDB_ORT_MAX_DIMS, t.ndim)
	}
	return nil
}

func shapeOf(t *C.ndb_ort_tensor) []int64 {
	return unsafe.Slice((*int64)(&t.shape[0]), len(t.shape))[:t.ndim]
}

func countOf(t *C.ndb_ort_tensor) int {
	count := int64(1)
	for _, length := range shapeOf(t) {
		count *= length
	}
	return int(count)
}

// newStrings gives t a value with the strings in a. The caller releases it, even after an error.
func newStrings(t *C.ndb_ort_tensor, a *ndarray.Array) error {
	texts, err := model.ToStrings(a)
	if err != nil {
		return err
	}
	t.ndim = C.size_t(len(a.Shape()) - 1)
	copy(shapeOf(t), a.Shape())
	var s steps
	if !s.do(C.ortCreateTensorAsOrtValue(C.ndb_ort_default_allocator, &t.shape[0], t.ndim, stringType, &t.value)) {
		return s.err
	}
	var room *C.char
	for i, text := range texts {
		if !s.do(C.ortGetResizedStringTensorElementBuffer(t.value, C.size_t(i), C.size_t(len(text)), &room)) {
			break
		}
		copy(unsafe.Slice((*byte)(unsafe.Pointer(room)), len(text)), text)
	}
	return s.err
}

// stringsOf returns the strings of a described tensor.
func stringsOf(t *C.ndb_ort_tensor) ([]string, error) {
	var s steps
	var size C.size_t
	texts := make([]string, countOf(t))
	if len(texts) == 0 || !s.do(C.ortGetStringTensorDataLength(t.value, &size)) {
		return texts, s.err
	}
	data, starts := make([]byte, size+1), make([]C.size_t, len(texts)+1)
	if !s.do(C.ortGetStringTensorContent(t.value, unsafe.Pointer(&data[0]), size, &starts[0], C.size_t(len(texts)))) {
		return nil, s.err
	}
	starts[len(texts)] = size
	all := string(data)
	for i := range texts {
		texts[i] = all[starts[i]:starts[i+1]]
	}
	return texts, nil
}

// mapRow is one map of a sequence. Its keys, which are sorted, are all numbers or all strings.
type mapRow struct {
	numbers []int64
	texts   []string
	values  []float32
}

// matrixOf turns a sequence of maps, as ZipMap gives, into a row for each map and the labels of the columns.
func matrixOf(sequence *C.OrtValue, labelsAreStrings bool) (matrix, labels *ndarray.Array, err error) {
	var rows C.size_t
	if err := statusError(C.ortGetValueCount(sequence, &rows)); err != nil {
		return nil, nil, err
	}
	var first, row mapRow
	var all []float32
	part := new(C.ndb_ort_tensor)
	for i := range C.int(rows) {
		if err := row.read(sequence, i, part); err != nil {
			return nil, nil, err
		}
		if i == 0 {
			first = mapRow{numbers: slices.Clone(row.numbers), texts: row.texts, values: slices.Clone(row.values)}
		}
		if !slices.Equal(row.numbers, first.numbers) || !slices.Equal(row.texts, first.texts) {
			return nil, nil, errors.New("its maps have different keys, and so make no matrix")
		}
		all = append(all, row.values...)
	}
	if matrix, err = copyOf(all, int64(rows), int64(len(first.values))); err != nil {
		return nil, nil, err
	}
	if labelsAreStrings {
		labels, err = model.FromStrings(first.texts)
	} else {
		labels, err = copyOf(first.numbers, int64(len(first.numbers)))
	}
	return matrix, labels, err
}

func copyOf[T ndarray.Element](elements []T, shape ...int64) (*ndarray.Array, error) {
	a, data, err := ndarray.Make[T](shape...)
	copy(data, elements)
	return a, err
}

// read replaces r with one map of a sequence. part is scratch space.
func (r *mapRow) read(sequence *C.OrtValue, index C.int, part *C.ndb_ort_tensor) error {
	var pairs *C.OrtValue
	if err := statusError(C.ortGetValue(sequence, index, C.ndb_ort_default_allocator, &pairs)); err != nil {
		return err
	}
	defer C.ortReleaseValue(pairs)
	for half := range C.int(2) { // The keys, and then the values.
		if err := statusError(C.ortGetValue(pairs, half, C.ndb_ort_default_allocator, &part.value)); err != nil {
			return err
		}
		err := describe(part)
		switch {
		case err != nil:
		case part.dtype == stringType:
			r.texts, err = stringsOf(part)
		case part.dtype == C.ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64:
			r.numbers = append(r.numbers[:0], unsafe.Slice((*int64)(part.data), countOf(part))...)
		case part.dtype == C.ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT:
			r.values = append(r.values[:0], unsafe.Slice((*float32)(part.data), countOf(part))...)
		}
		if C.ortReleaseValue(part.value); err != nil {
			return err
		}
	}
	return nil
}
