package archive

import (
	"fmt"
	"math"
)

// condition is something that the compiled code assumes of the inputs' lengths.
type condition struct {
	Input int    // The one to blame.
	Want  string // For the message.
	Holds any    // A number, ["length", input, axis], or an operation and its operands.

	evaluate formula
}

// formula computes from the inputs' shapes. True is 1. With floats, nothing wraps or panics.
type formula func(shapes [][]int64) float64

func truth(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

var unary = map[string]func(float64) float64{
	"floor": math.Floor, "ceil": math.Ceil, "trunc": math.Trunc, "not": func(a float64) float64 { return 1 - a },
}

// folds are applied from the left, to any number of operands.
var folds = map[string]func(a, b float64) float64{
	"min": math.Min, "max": math.Max, "and": math.Min, "or": math.Max, "pow": math.Pow,

	"+":  func(a, b float64) float64 { return a + b },
	"*":  func(a, b float64) float64 { return a * b },
	"/":  func(a, b float64) float64 { return a / b },
	"//": func(a, b float64) float64 { return math.Floor(a / b) },
	"%":  func(a, b float64) float64 { return a - b*math.Floor(a/b) },
	"==": func(a, b float64) float64 { return truth(a == b) },
	"!=": func(a, b float64) float64 { return truth(a < b || a > b) },
	"<":  func(a, b float64) float64 { return truth(a < b) },
	"<=": func(a, b float64) float64 { return truth(a <= b) },
	">":  func(a, b float64) float64 { return truth(a > b) },
	">=": func(a, b float64) float64 { return truth(a >= b) },
}

func (p *Program) compile(tree any) (formula, error) {
	if number, ok := tree.(float64); ok {
		return func([][]int64) float64 { return number }, nil
	}
	list, _ := tree.([]any)
	if len(list) < 2 {
		return nil, fmt.Errorf("%v is not a formula", tree)
	}
	name, _ := list[0].(string)
	if name == "length" {
		return p.length(list[1], list[len(list)-1])
	}
	result, err := p.compile(list[1])
	if apply, first := unary[name], result; apply != nil {
		return func(shapes [][]int64) float64 { return apply(first(shapes)) }, err
	}
	fold := folds[name]
	if fold == nil {
		return nil, fmt.Errorf("%v is not an operation", list[0])
	}
	for _, operand := range list[2:] {
		if err != nil {
			break
		}
		var right formula
		left := result
		right, err = p.compile(operand)
		result = func(shapes [][]int64) float64 { return fold(left(shapes), right(shapes)) }
	}
	return result, err
}

func (p *Program) length(input, axis any) (formula, error) {
	for i, in := range p.Inputs {
		for j := range in.Shape {
			if input == float64(i) && axis == float64(j) {
				return func(shapes [][]int64) float64 { return float64(shapes[i][j]) }, nil
			}
		}
	}
	return nil, fmt.Errorf("there is no axis %v of input %v", axis, input)
}
