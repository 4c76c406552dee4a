// Package first is a user's package as the first release took it. Never edit it:
// ../../first_release holds what that release made of it.
package first

import (
	"context"
	"iter"
	"os"
	"slices"

	"github.com/ndbridge/ndbridge/ndarray"
)

//ndbridge:export
func EchoIDs(on bool, a int8, b int16, c int32, d int, e uint8, f uint16, g uint32, h uint64) (bool, int8, int16, int32, int, uint8, uint16, uint32, uint64) {
	return on, a, b, c, d, e, f, g, h
}

//ndbridge:export
func EchoFloats(a float32, b float64, c complex64, d complex128) (float32, float64, complex64, complex128) {
	return a, b, c, d
}

//ndbridge:export
func EchoText(from string, data []byte, words ...string) (string, []byte, []string) {
	return from, data, words
}

// CopyRows copies x to out, and returns like.
//
//ndbridge:export x=[n,2] out=[...,n,_] like=[]
func CopyRows(x ndarray.In[float32], out ndarray.Out[float32], like *ndarray.Array) *ndarray.Array {
	copy(out.Data(), x.Data())
	return like
}

//ndbridge:export
func ReadFile(_ context.Context, path string) ([]byte, error) { return os.ReadFile(path) }

// Entry is a word and its length.
type Entry struct {
	Word   string
	Length int16
}

// Shelf holds words.
//
//ndbridge:export
type Shelf struct{ entries []Entry }

func NewShelf(word string) *Shelf { return new(Shelf).Add(word) }

func (s *Shelf) Add(word string) *Shelf {
	s.entries = append(s.entries, Entry{word, int16(len(word))})
	return s
}

func (s *Shelf) Entries() iter.Seq[Entry] { return slices.Values(s.entries) }
