// Package api reads Go packages, and describes what they export to other languages.
//
// kinds.go lists the kinds of value that can cross, and types.go finds the kind
// of a Go type.
package api

import (
	"go/constant"
	"go/token"
	"go/types"
	"slices"
	"strings"
)

// Package is a Go package, and so a Python module.
type Package struct {
	Name, Path, Dir, Doc string
	Module               string // Its full name in Python.
	Constants            []Constant
	Functions            []*Function
	Classes              []*Class
}

// Constant is an exported constant.
type Constant struct {
	Name     string // In capitals, as in MAX_LEN.
	Doc      string
	Position token.Position
	Value    constant.Value
}

// Class is a Go type that callers hold by a handle.
type Class struct {
	Name, Doc   string
	Position    token.Position
	Go          *types.Named
	Package     *Package
	Constructor *Function // Nil if only other functions make one.
	Methods     []*Function
	Properties  []Property
	// Save and Restore carry its state. They are nil unless it can marshal itself.
	// Snapshot is Save for Python, which takes the bytes without a copy.
	Save, Snapshot, Restore *Function
	Immutable               bool // Whether the directive says that no method changes it.
}

// Function is a function, a method, or the type of a callback. A method's first
// parameter is its receiver.
type Function struct {
	Name     string // In snake case.
	GoName   string // Empty for a constructor that returns the zero value.
	Doc      string
	Position token.Position
	Package  *Package
	Class    *Class // The receiver.
	Implied  Implied
	Params   []Field
	Results  []Field
	Lengths  []string // The named lengths in the patterns.

	TakesContext, TakesStream, Variadic, ReturnsError bool

	// GPUBodies serve the calls of this instance on a GPU. Each has its Host's key and directive.
	GPUBodies    []*Function
	HasGPUBodies bool // Whether any instance has one.
	Host         *Function
	IsStaged     bool // Whether it gets host copies of tensors that are on a GPU.

	// A generic function is described by its first instance. See [Function.Instances].
	TypeParams []TypeParam
	TypeArgs   []types.Type
	instances  []*Function

	// An operator has "->" in its directive, or is the Backward of one that has.
	IsOperator        bool
	Declared          []DeclaredResult
	Backward, Forward *Function
	IsRepeat          bool     // Whether this backward function is also described in another role.
	Batched           []string // The parameters through which one call takes a batch, if it can.
	Digest            string   // It changes with anything that is declared of the operator.
}

// TypeParam is a type parameter, which the dtype of a tensor argument decides.
type TypeParam struct {
	Name   string
	DTypes []string // As Python spells them.
}

// Field is a parameter, a result, or a field of a struct.
type Field struct {
	Name   string // In snake case.
	GoName string
	Type   *Type
	Offset int

	// What the directive says of a parameter.
	Pattern  []string       // Nil allows every shape.
	Default  constant.Value // Nil if there is none, or if it is nil.
	Optional bool           // Whether the default is nil.
	ReadOnly bool           // Whether Go cannot write to the arrays in it. See [Function.OnlyReads].

	// Keywords are the fields of a struct parameter that Python may also pass one by
	// one: those whose names mean nothing else in the function.
	Keywords []Field

	// In a backward function: the forward's parameter or result that this is, or is the gradient of.
	Source     string
	IsGradient bool
}

// IsRequired reports whether Python must pass the parameter.
func (f Field) IsRequired() bool { return f.Default == nil && !f.Optional && len(f.Keywords) == 0 }

// OnlyReads reports whether each *ndarray.Array that comes to Go through p is read-only.
func (f *Function) OnlyReads(p Field) bool {
	return Contains([]Field{p}, (*Type).isArray) && (p.ReadOnly || f.IsOperator && !f.IsResult(p))
}

// Inputs returns the parameters of f, and then their keywords.
func (f *Function) Inputs() []*Field {
	var params, keywords []*Field
	for i := range f.Params {
		p := &f.Params[i]
		params = append(params, p)
		for j := range p.Keywords {
			keywords = append(keywords, &p.Keywords[j])
		}
	}
	return append(params, keywords...)
}

// Instances returns f itself or, if it is generic, one function for each choice of
// dtypes. The last type parameter varies fastest.
func (f *Function) Instances() []*Function {
	if f.instances == nil {
		return []*Function{f}
	}
	return f.instances
}

// DTypes names the type arguments of an instance.
func (f *Function) DTypes() []string { return dtypeNames(f.TypeArgs) }

// Title names f within its package, as in "Loader.batches".
func (f *Function) Title() string {
	if f.Class != nil {
		return f.Class.Name + "." + f.Name
	}
	return f.Name
}

// Key is the name by which a caller finds f in the library.
func (f *Function) Key() string {
	if f.Host != nil {
		return f.Host.Key()
	}
	key := f.Package.Name + "." + f.Title()
	if f.Implied != Declared {
		key += ".implied" // A method may have the same name.
	}
	for forward := f.Forward; forward != nil; forward = forward.Forward {
		key += ".backward"
	}
	if f.TypeArgs != nil {
		key += "[" + strings.Join(f.DTypes(), ",") + "]"
	}
	return key + f.code()
}

// Iterator returns the type of f's result if that is an iterator, or else nil.
func (f *Function) Iterator() *Type {
	if len(f.Results) == 1 && f.Results[0].Type.Kind == Iterator {
		return f.Results[0].Type
	}
	return nil
}

// ReturnsTensors reports whether f's results, or the items that it yields, hold any.
func (f *Function) ReturnsTensors() bool {
	if it := f.Iterator(); it != nil {
		return it.Next.ReturnsTensors()
	}
	return Contains(f.Results, (*Type).IsTensor)
}

// GivesTensors reports whether Python gets any from f, as results or in a callback.
func (f *Function) GivesTensors() bool {
	return f.IsOperator || f.ReturnsTensors() || Contains(f.Params, func(t *Type) bool {
		return t.Kind == Callback && Contains(t.Func.Params, (*Type).IsTensor)
	})
}

// All returns the functions, backward functions, constructors and methods of p, those that
// are implied too, with every instance of those that are generic.
func (p *Package) All() []*Function {
	declared := slices.Clone(p.Functions)
	for _, c := range p.Classes {
		if c.Constructor != nil && c.Constructor.GoName == "" {
			declared = append(declared, c.Constructor)
		}
		declared = slices.Concat(declared, c.Methods, c.Implied())
	}
	var all []*Function
	for _, f := range declared {
		for ; f != nil; f = f.Backward {
			all = append(all, f.Instances()...)
		}
	}
	return all
}
