// Package pickle reads plain data from Python's pickle format, protocols 0 to 5.
//
// A pickle is a program for a stack machine, and may name any Python class or
// function. Here a name runs only the Go function that the caller has for it, and
// calling any other gives an [Object]. Time and memory are bounded by [MaxSize] and
// [MaxSteps]. The result may refer to one value many times, or to itself.
package pickle

import (
	"fmt"
	"reflect"
)

const (
	// MaxSize limits the bytes of one pickle.
	MaxSize = 100_000_000
	// MaxSteps limits the work of one [Reader]. A step is an instruction, or an item or
	// 32 bytes of text that it passes to a function.
	MaxSteps = 10_000_000
)

// A value is nil, a bool, an int64, a float64, a string, a []byte, one of the
// types below, or whatever a [Func] has returned.
type (
	// BigInt is the decimal form of an integer that int64 cannot hold.
	BigInt string
	// List is a list, a tuple or a set.
	List struct{ Items []any }
	// Dict is a dict, or one of its kin in Python's module collections.
	Dict struct {
		Items      []any // Each key is followed by its value.
		Attributes *Dict
	}
	// Global is a class, function or constant, such as "builtins.set".
	Global struct {
		Name string
		Call Func // Nil unless we know what it does.
	}
	// Object is what a class or function that we do not know was given.
	Object struct {
		Class string
		Args  List  // Followed by the items that were appended to it.
		Items []any // As in a Dict.
		State any
	}
)

// Func stands in for a Python class or function.
type Func func(args []any) (any, error)

// Stateful is a value that a pickle may complete after making it, as with __setstate__.
type Stateful interface{ SetState(state any) error }

// SetState takes the attributes of d.
func (d *Dict) SetState(state any) error { return Scan([]any{state}, &d.Attributes) }

// SetState keeps the state as it is.
func (o *Object) SetState(state any) error {
	o.State = state
	return nil
}

// Reader gives a meaning to what pickles refer to, beyond Python's own types.
type Reader struct {
	// Find returns the function for a name, or nil.
	Find func(name string) Func
	// Persistent returns the value for an ID: the items of a tuple, or else the one
	// value, such as the string that protocol 0 makes of a tuple.
	Persistent Func

	steps int
}

// Spend counts work against [MaxSteps].
func (r *Reader) Spend(steps int64) error {
	if r.steps += int(min(steps, MaxSteps+1)); r.steps > MaxSteps {
		r.steps = MaxSteps + 1
		return fmt.Errorf("it takes more than the limit of %d steps", MaxSteps)
	}
	return nil
}

// Input is where a pickle comes from, since only running it shows how long it is. It
// returns all the bytes so far, and one more at least. The pickle has need more at least.
type Input func(need int) ([]byte, error)

// Read returns the value and the size of the pickle that starts with data. The value
// may share memory with the bytes.
func (r *Reader) Read(data []byte, more Input) (value any, size int, err error) {
	m := machine{Reader: r, data: data, more: more, memo: map[int64]any{}}
	for {
		at := m.at
		m.spend(1)
		op := byte(m.unsigned(1))
		if op == '.' {
			value = m.pop()
		} else {
			m.execute(op)
		}
		if m.err != nil {
			return nil, 0, fmt.Errorf("at byte %d: %w", at, m.err)
		} else if op == '.' {
			return value, m.at, nil
		}
	}
}

// Scan stores the first values through the pointers in into, whose types they
// must have. A nil pointer skips a value.
func Scan(values []any, into ...any) error {
	if len(values) < len(into) {
		return fmt.Errorf("want %d values, got %d", len(into), len(values))
	}
	for i, pointer := range into {
		if pointer == nil {
			continue
		}
		target, value := reflect.ValueOf(pointer).Elem(), reflect.ValueOf(values[i])
		if !value.IsValid() || !value.Type().AssignableTo(target.Type()) {
			return fmt.Errorf("value %d is a %T, want a %v", i, values[i], target.Type())
		}
		target.Set(value)
	}
	return nil
}
