package model

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
)

// FromStrings returns a tensor of strings, of the given shape or else with one axis.
//
// DLPack has no strings, so the array holds bytes and has one more axis, along which
// each string is padded with zeros to the length of the longest. A string that itself
// ends in a zero byte is therefore refused.
func FromStrings(texts []string, shape ...int64) (*ndarray.Array, error) {
	width := 1
	for i, text := range texts {
		if strings.HasSuffix(text, "\x00") {
			return nil, fmt.Errorf("%w: string %d ends in a zero byte, which would be lost as padding", ndarray.ErrDType, i)
		}
		width = max(width, len(text))
	}
	if shape == nil {
		shape = []int64{int64(len(texts))}
	}
	rows, err := ndarray.Zeros([]int64{int64(len(texts)), int64(width)}, dlpack.Uint8, dlpack.CPU())
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	data, err := ndarray.Data[byte](rows)
	if err != nil {
		return nil, err
	}
	for i, text := range texts {
		copy(data[i*width:], text)
	}
	return rows.Reshape(append(slices.Clip(shape), int64(width))...)
}

// ToStrings returns, in row-major order, the strings of an array that is as [FromStrings] makes them.
func ToStrings(a *ndarray.Array) ([]string, error) {
	data, err := ndarray.ToSlice[byte](a)
	if err != nil {
		return nil, err
	}
	shape := a.Shape()
	if len(shape) == 0 || shape[len(shape)-1] == 0 {
		return nil, fmt.Errorf("%w: want a last axis with at least one byte for each string, got %v", ndarray.ErrShape, shape)
	}
	texts := []string{}
	for padded := range slices.Chunk(data, int(shape[len(shape)-1])) {
		texts = append(texts, string(bytes.TrimRight(padded, "\x00")))
	}
	return texts, nil
}
