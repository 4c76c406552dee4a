// Package things has objects with fields, and objects that travel.
package things

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"log"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ndbridge/ndbridge/ndarray"
)

var made, closed atomic.Int64

// Counts says how many Recipes this process has made and closed.
//
//ndbridge:export
func Counts() (int64, int64) { return made.Load(), closed.Load() }

// Diary carries its state.
//
//ndbridge:export
type Diary struct {
	mu      sync.Mutex
	entries []string
}

func (d *Diary) Write(entry string) { d.entries = append(d.entries, entry) }
func (d *Diary) Len() int           { return len(d.entries) }
func (d *Diary) String() string     { return fmt.Sprint("Diary", d.entries) }
func (d *Diary) Twin() *Diary       { return &Diary{entries: d.entries} }

// Locked holds the lock between its items.
func (d *Diary) Locked() iter.Seq[int] {
	return func(yield func(int) bool) {
		d.mu.Lock()
		defer d.mu.Unlock()
		yield(0)
	}
}

func (d *Diary) MarshalBinary() ([]byte, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	text := strings.Join(d.entries, " ")
	if strings.Contains(text, "secret") {
		return nil, errors.New("too private")
	}
	return []byte(text), nil
}

func (d *Diary) UnmarshalBinary(data []byte) error {
	if d.entries = strings.Fields(string(data)); strings.Contains(string(data), "smudge") {
		return errors.New("unreadable")
	}
	return nil
}

// Size is part of a Recipe.
type Size struct {
	Width int
	Steps []int
}

// Recipe is made again from its arguments. Stir shows that it is a new one.
//
//ndbridge:export immutable
type Recipe struct {
	Size
	Name  string
	given string
	stirs int
}

// NewRecipe remembers what it got.
//
//ndbridge:export words=nil weights=nil notes=nil diary=nil data=nil
func NewRecipe(name string, words []string, weights ndarray.In[float32], notes map[string][]int, size Size, diary *Diary, data []byte) (*Recipe, error) {
	if name == "once" && made.Load() == 0 {
		return nil, errors.New("not the first")
	}
	made.Add(1)
	return &Recipe{Size: size, Name: name, given: fmt.Sprint(name, words, weights.Data(), notes, size, diary, data)}, nil
}

func (r *Recipe) Given() string  { return r.given }
func (r *Recipe) Stir() int      { r.stirs++; return r.stirs }
func (r *Recipe) Clone() *Recipe { return &Recipe{given: r.given} }
func (r *Recipe) Close()         { closed.Add(1) }

// Fitted learns from what its methods get, and has no way to travel.
//
//ndbridge:export
type Fitted struct{ Offset int }

func NewFitted(offset int) *Fitted { return &Fitted{offset} }
func (f *Fitted) Fit(offset int)   { f.Offset = offset }

// Table is immutable, and has an array in a field.
//
//ndbridge:export immutable
type Table struct{ Values *ndarray.Array }

func NewTable() (*Table, error) {
	values, err := ndarray.FromSlice([]int8{1})
	return &Table{values}, err
}

func (t *Table) Close() error { return t.Values.Close() }

// Slow does not finish closing until LetOneClose is called.
//
//ndbridge:export
type Slow struct{}

func (*Slow) Wait()  { <-mayReturn }
func (*Slow) Close() { <-mayClose; closed.Add(1) }

var mayReturn, mayClose = make(chan struct{}, 1), make(chan struct{}, 8)

//ndbridge:export
func LetWaitReturn() { mayReturn <- struct{}{} }

//ndbridge:export
func LetOneClose() { mayClose <- struct{}{} }

// Items stops as slowly as a Slow closes.
func (s *Slow) Items() iter.Seq[int] {
	return func(yield func(int) bool) {
		defer s.Close()
		for yield(0) {
		}
	}
}

// Heavy has much state.
//
//ndbridge:export
type Heavy struct{ state []byte }

func NewHeavy(size int) *Heavy                     { return &Heavy{bytes.Repeat([]byte{1}, size)} }
func (h *Heavy) Len() int                          { return bytes.Count(h.state, []byte{1}) }
func (h *Heavy) MarshalBinary() ([]byte, error)    { return bytes.Clone(h.state), nil }
func (h *Heavy) UnmarshalBinary(data []byte) error { h.state = bytes.Clone(data); return nil }

// Dated has the MarshalBinary of one field, which would lose the other.
//
//ndbridge:export immutable
type Dated struct {
	time.Time
	Label string
}

type (
	mood   int
	hidden struct{ Depth int }
	// Chain contains itself.
	Chain struct{ Next []Chain }
	// Stranger could not be a class.
	Stranger struct{}
)

func (*Stranger) Talk(chan int) {}

// Panel has fields of every kind.
//
//ndbridge:export
type Panel struct {
	hidden
	Lower    bool
	Level    int8
	From     string
	Tags     []string
	Scores   map[string]float64
	Limit    *int
	Property time.Duration
	List     struct{ X int }
	Groups   map[string][]Size

	// These can only be read.
	Mood    mood
	Weights *ndarray.Array
	Recipe  *Recipe

	// Python cannot hold these.
	sync.Mutex
	Done     chan int
	Hook     func()
	Any      any
	When     time.Time
	Chain    Chain
	Logger   *log.Logger
	Stranger *Stranger
}

func NewPanel() (*Panel, error) {
	weights, err := ndarray.FromSlice([]float32{1, 2})
	return &Panel{Mood: 3, Weights: weights, Recipe: &Recipe{Name: "inner"}}, err
}

func (p *Panel) Len(axis int) int         { return axis }
func (p *Panel) String(verbose bool) bool { return verbose }
func (p *Panel) Close() error             { return p.Weights.Close() }

func (p *Panel) Seen() string {
	return fmt.Sprintln(p.Depth, p.Lower, p.Level, p.From, p.Tags, p.Scores, p.Limit != nil && *p.Limit == 7, p.Property, p.List)
}
