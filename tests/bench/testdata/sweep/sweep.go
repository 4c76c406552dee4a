// Package sweep is the Go side of tests/bench/sweep.py.
package sweep

import (
	"bytes"
	"encoding/json"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/memory"
	"github.com/ndbridge/ndbridge/ndarray/ndfile"
)

type (
	array = *ndarray.Array
	input struct {
		a, b      array
		plane     array // a[0], whose elements are in rows too.
		rows      [][]float32
		values    []float32
		shape     []int64
		npy, safe []byte
	}
)

// Each operation returns the array that it makes, if any.
var operations = map[string]func(*input) (array, error){
	"empty":       func(in *input) (array, error) { return ndarray.Empty(in.shape, dlpack.Float32, dlpack.CPU()) },
	"zeros":       func(in *input) (array, error) { return ndarray.Zeros(in.shape, dlpack.Float32, dlpack.CPU()) },
	"fill":        func(in *input) (array, error) { return nil, in.b.Fill(2) },
	"index":       func(in *input) (array, error) { return in.a.Index(0, 1) },
	"slice":       func(in *input) (array, error) { return in.a.Slice(1, 1, in.shape[1], 1) },
	"element":     func(in *input) (array, error) { return dropped(ndarray.At[float32](in.a, 1, 1, 1)) },
	"reshape":     func(in *input) (array, error) { return in.a.Reshape(-1) },
	"transpose":   func(in *input) (array, error) { return in.a.Transpose(2, 0, 1) },
	"view":        func(in *input) (array, error) { return in.a.View(in.shape, dlpack.Int32, 0) },
	"broadcast":   func(in *input) (array, error) { return in.a.Broadcast(2, in.shape[0], in.shape[1], in.shape[2]) },
	"to":          func(in *input) (array, error) { return in.a.To(dlpack.CPU()) },
	"copy":        func(in *input) (array, error) { return nil, ndarray.Copy(in.b, in.a) },
	"clone":       func(in *input) (array, error) { return in.a.Clone() },
	"astype":      func(in *input) (array, error) { return in.a.AsType(dlpack.Float16) },
	"to bytes":    func(in *input) (array, error) { return dropped(ndarray.ToSlice[float32](in.a)) },
	"concat":      func(in *input) (array, error) { return ndarray.Concat(0, in.a, in.a) },
	"stack":       func(in *input) (array, error) { return ndarray.Stack(0, in.a, in.a) },
	"equal":       func(in *input) (array, error) { return dropped(ndarray.Equal(in.a, in.b)) },
	"repr":        func(in *input) (array, error) { return dropped(in.a.String(), nil) },
	"fill random": func(in *input) (array, error) { return nil, in.b.FillRandom(1) },
	"from slice":  func(in *input) (array, error) { return ndarray.FromSlice(in.values, in.shape...) },
	"from rows":   func(in *input) (array, error) { return ndarray.FromRows(in.rows) },
	"to rows":     func(in *input) (array, error) { return dropped(ndarray.ToRows[float32](in.plane)) },
	"set element": func(in *input) (array, error) { return nil, ndarray.SetAt(in.b, float32(2), 1, 1, 1) },
	"from bytes":  func(in *input) (array, error) { return nil, in.b.CopyFromBytes(in.npy[len(in.npy)-4*len(in.values):]) },
	"read-only":   func(in *input) (array, error) { return in.a.AsReadOnly() },
	"JSON": func(in *input) (a array, err error) {
		err = json.Unmarshal(must(json.Marshal(in.plane)), &a)
		return a, err
	},
	"save .npz": func(in *input) (array, error) {
		return nil, ndfile.Options{Format: "npz"}.Write(new(bytes.Buffer), named(in.a))
	},
	"rows": func(in *input) (array, error) {
		for _, err := range in.a.Rows() {
			if err != nil {
				return nil, err
			}
		}
		return nil, nil
	},
	"contiguous": func(in *input) (array, error) {
		turned := must(in.a.Transpose(2, 0, 1))
		defer turned.Close()
		return turned.Contiguous()
	},
	"pad": func(in *input) (array, error) {
		shorter := must(in.a.Slice(0, 1, in.shape[0], 1))
		defer shorter.Close()
		return ndarray.Pad(0, in.a, shorter)
	},
	"round trip": func(in *input) (array, error) { return ndarray.FromDLPackVersioned(must(in.a.ToDLPackVersioned())) },
	"to_shared": func(in *input) (array, error) {
		shared := must(memory.EmptyShared(in.shape, dlpack.Float32))
		return shared, ndarray.Copy(shared, in.a)
	},
	"save .npy":        func(in *input) (array, error) { return dropped(saved(&ndfile.File{Array: in.a}), nil) },
	"save safetensors": func(in *input) (array, error) { return dropped(saved(named(in.a)), nil) },
	"load .npy":        func(in *input) (array, error) { return must(ndfile.Read(bytes.NewReader(in.npy))).Array, nil },
	"load safetensors": func(in *input) (array, error) { return must(ndfile.Read(bytes.NewReader(in.safe))).Tensors["x"], nil },
}

// Has reports whether Go offers an operation.
//
//ndbridge:export
func Has(operation string) bool { return operations[operation] != nil }

// Inputs are those of one round.
//
//ndbridge:export
type Inputs struct{ all []input }

// NewInputs copies the arrays, so that they are this library's own.
func NewInputs(arrays []*ndarray.Array) *Inputs {
	all := make([]input, len(arrays))
	for i, a := range arrays {
		in := &all[i]
		in.a, in.b, in.shape = must(a.Clone()), must(a.Clone()), a.Shape()
		in.plane = must(in.a.Index(0, 0))
		in.rows, in.values = must(ndarray.ToRows[float32](in.plane)), must(ndarray.ToSlice[float32](a))
		in.npy, in.safe = saved(&ndfile.File{Array: a}), saved(named(a))
	}
	return &Inputs{all}
}

// Run applies an operation to each input, and frees the results at the end of each round.
func (s *Inputs) Run(operation string, rounds int) {
	apply, results := operations[operation], make([]array, len(s.all))
	for range rounds {
		for i := range s.all {
			results[i] = must(apply(&s.all[i]))
		}
		for _, a := range results {
			a.Close()
		}
	}
}

// Close frees the copies.
func (s *Inputs) Close() {
	for _, in := range s.all {
		in.a.Close()
		in.b.Close()
		in.plane.Close()
	}
}

func named(a array) *ndfile.File { return &ndfile.File{Tensors: map[string]array{"x": a}} }

func saved(f *ndfile.File) []byte {
	var file bytes.Buffer
	must(0, ndfile.Write(&file, f))
	return file.Bytes()
}

func dropped[T any](_ T, err error) (array, error) { return nil, err }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
