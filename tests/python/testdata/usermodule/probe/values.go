// Package probe exports one of everything.
package probe

import (
	"context"
	"errors"
	"fmt"
	"image"
	"os"
	"strings"
	"time"

	"github.com/ndbridge/ndbridge/ndarray"
)

// Scalars returns its arguments.
//
// A doc comment may hold """, a \ and */. So too images/*/*.png and ???/.
//
//ndbridge:export
func Scalars(on bool, i8 int8, u16 uint16, f32 float32, i int, c64 complex64, u64 uint64, i32 int32, f64 float64, c128 complex128) (bool, int8, uint16, float32, int, complex64, uint64, int32, float64, complex128) {
	return on, i8, u16, f32, i, c64, u64, i32, f64, c128
}

// Word is a named string.
type Word string

//ndbridge:export
func Texts(text Word, data []byte, words []string, blobs [][]byte) (Word, []byte, []string, [][]byte) {
	return text, data, words, blobs
}

//ndbridge:export
func Lists(flags []bool, rows [][]float32, delays ...time.Duration) ([]bool, [][]float32, []time.Duration) {
	return flags, rows, delays
}

// JoinHTTPWords has names that Python and C reserve.
//
//ndbridge:export
func JoinHTTPWords(from, class, sepChar string) string {
	return strings.Join([]string{from, class}, sepChar)
}

// List takes the name of a Python type.
//
//ndbridge:export
func List() []int { return nil }

// Report is a struct with padding.
type Report struct {
	OK      bool
	Corners []image.Point
	Inner   struct {
		Small int8
		Large float64
	}
	Data   *ndarray.Array
	hidden chan int
}

//ndbridge:export
func Reports(n int) ([]Report, error) {
	reports := make([]Report, n)
	for i := range reports {
		r := &reports[i]
		r.OK, r.Corners, r.Inner.Small, r.Inner.Large = true, []image.Point{{i, -i}}, -3, 0.5
		if i > 0 {
			r.Data, _ = ndarray.FromSlice([]int64{int64(i)})
		}
	}
	if n > 3 {
		return reports, errors.New("too many reports")
	}
	return reports, nil
}

//ndbridge:export
func Fail(kind string) error {
	return fmt.Errorf("failed: %w", map[string]error{
		"shape": ndarray.ErrShape, "dtype": ndarray.ErrDType, "closed": ndarray.ErrClosed,
		"memory": ndarray.ErrOutOfMemory, "malformed": ndarray.ErrMalformed,
		"exists": os.ErrExist, "permission": os.ErrPermission, "other": errors.New("other"),
		"timeout": context.DeadlineExceeded, "two": errors.Join(os.ErrPermission, os.ErrExist),
	}[kind])
}

//ndbridge:export
func ReadFile(path string) ([]byte, error) { return os.ReadFile(path) }

//ndbridge:export
func Explode() { panic("boom") }

var nowhere *int

//ndbridge:export
func Dereference() int { return *nowhere }

type identity struct{ ID, Default int }

// Option has fields that C reserves. Its Default hides the one that it embeds.
type Option[T any] struct {
	identity
	Default, Case T
}

//ndbridge:export
func Options(sizeT, ndbResults, staticCast int, _ []int) (Option[int], Option[string]) {
	return Option[int]{identity{sizeT, -1}, ndbResults, staticCast}, Option[string]{}
}

// Nothing returns zero values.
//
//ndbridge:export
func Nothing() (x ndarray.In[float32], a *ndarray.Array, rows [][]int, text string) { return }

var stamp string // Set by the linker.

//ndbridge:export
func Stamp() string { return stamp }
