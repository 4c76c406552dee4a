package api

import (
	"fmt"
	"go/types"
	"slices"
	"strings"
)

const ndarrayPath = "github.com/ndbridge/ndbridge/ndarray"

// place is where a type appears.
type place struct {
	function     *Function    // The exported one.
	within       []types.Type // The types that enclose it.
	fromPython   bool         // Whether the value goes to Go.
	inCallback   bool
	mustBeNamed  bool // Whether generated code has to spell the type.
	mayBePointer bool // To a plain value: only a parameter or a field may be.
}

func unsupported(t types.Type, remedy string) error {
	return fmt.Errorf("%s is not supported: %s", types.TypeString(t, (*types.Package).Name), remedy)
}

// typeOf finds how a value of a Go type crosses, or says why it cannot.
func (l *loader) typeOf(written types.Type, at place) (*Type, error) {
	t := types.Unalias(written)
	named, _ := t.(*types.Named)
	switch {
	case slices.Contains(at.within, t):
		return nil, unsupported(t, "it contains itself; use a flat slice with indices")
	case isNamed(t, ndarrayPath, "In"):
		return tensorOf(In, named), nil
	case isNamed(t, ndarrayPath, "Out") && at.inCallback && at.fromPython:
		return nil, unsupported(t, "a callback cannot return one; pass it to the callback, or return an ndarray.In")
	case isNamed(t, ndarrayPath, "Out"):
		return tensorOf(Out, named), nil
	case isNamed(t, cudaPath, "In"), isNamed(t, cudaPath, "Out"):
		return gpuTensorOf(named, at)
	case isStream(t):
		return nil, unsupported(t, "a stream can only be the first parameter of an exported function")
	case isNamed(t, ndarrayPath, "Array"):
		return nil, unsupported(t, "use *ndarray.Array")
	case isNamed(t, "context", "Context"):
		return nil, unsupported(t, "a context can only be the first parameter")
	case isError(t):
		return nil, unsupported(t, "an error can only be the last result")
	case isSequence(t):
		return nil, unsupported(t, "an iterator can only be the sole result, beside an error; use a slice")
	case isHalf(t) && typeParamOf(written) == "":
		return nil, unsupported(t, "outside a tensor, use float32")
	case isHalf(t):
		return &Type{Kind: Scalar, Go: t, Scalar: scalars[types.Float32], TypeParam: typeParamOf(written)}, nil
	case named != nil && !named.Obj().Exported() && at.mustBeNamed:
		return nil, unsupported(t, "the type is not exported; start its name with a capital")
	}
	inner := at
	inner.within, inner.mayBePointer = append(slices.Clip(at.within), t), false
	switch underlying := t.Underlying().(type) {
	case *types.Basic:
		if underlying.Kind() == types.String {
			return &Type{Kind: String, Go: t}, nil
		}
		if scalar, ok := scalars[underlying.Kind()]; ok {
			return &Type{Kind: Scalar, Go: t, Scalar: scalar, TypeParam: typeParamOf(written)}, nil
		}
	case *types.Slice:
		elem, err := l.typeOf(underlying.Elem(), inner)
		// A []T is a list in every instance.
		if err == nil && elem.Scalar.Code == "B" && elem.TypeParam == "" {
			return &Type{Kind: Bytes, Go: t, Elem: elem}, nil
		}
		return &Type{Kind: List, Go: t, Elem: elem}, err
	case *types.Map:
		return l.mapOf(t, underlying, inner)
	case *types.Struct:
		return l.structOf(t, underlying, inner)
	case *types.Pointer:
		if named == nil {
			inner.mayBePointer = at.mayBePointer
			return l.pointerOf(underlying, inner)
		}
	case *types.Signature:
		return l.callbackOf(t, underlying, inner)
	case *types.Array:
		return nil, unsupported(t, "use a slice")
	case *types.Chan:
		return nil, unsupported(t, "take a slice or a func, or return an iter.Seq")
	}
	return nil, unsupported(t, "use ndarray.In, ndarray.Out, *ndarray.Array, a number, bool, string, or a slice, map or struct of these")
}

func tensorOf(kind Kind, t *types.Named) *Type {
	element := t.TypeArgs().At(0)
	return &Type{Kind: kind, Go: t, Element: types.Unalias(element), TypeParam: typeParamOf(element)}
}

func (l *loader) mapOf(t types.Type, m *types.Map, at place) (*Type, error) {
	key, err := l.typeOf(m.Key(), at)
	if err != nil {
		return nil, err
	}
	entry := []Field{{Name: "key", GoName: "Key", Type: key}}
	if Contains(entry, (*Type).CanBeNil) {
		return nil, unsupported(t, "a key must be a string, a number, a bool, or a struct of these; use a slice of structs")
	}
	value, err := l.typeOf(m.Elem(), at)
	if err != nil {
		return nil, err
	}
	return &Type{Kind: Map, Go: t, Fields: layOut(append(entry, Field{Name: "value", GoName: "Value", Type: value}))}, nil
}

// pointerOf gives an array, an object, or else a value that may be absent.
func (l *loader) pointerOf(t *types.Pointer, at place) (*Type, error) {
	target := types.Unalias(t.Elem())
	if isNamed(target, ndarrayPath, "Array") {
		return &Type{Kind: Array, Go: t}, nil
	}
	remedy := "use the value, or a pointer to an exported type that is not generic"
	if named, ok := target.(*types.Named); ok && named.Obj().Exported() && named.TypeArgs().Len() == 0 {
		s := l.sourceOf(named.Obj().Pkg())
		switch {
		case s == nil:
			remedy = "its package exports nothing in this build; wrap it in a type of your own, or build that package too"
		case s.declaration(named.Obj().Name()).exported, hasExportedMethods(t):
			return l.classOf(s, named).object(), nil
		default:
			remedy = "it has no exported methods; use the value, or write " + exportDirective + " above the type"
		}
	}
	if !at.mayBePointer {
		return nil, unsupported(t, remedy)
	}
	_, isStruct := target.Underlying().(*types.Struct)
	if isStruct && hasExportedMethods(t) {
		return nil, unsupported(t, remedy) // Its methods would act on a copy.
	}
	at.mayBePointer = false
	elem, err := l.typeOf(t.Elem(), at)
	if err == nil && elem.CanBeNil() {
		err = unsupported(t, "use the value, which can be nil itself")
	}
	return &Type{Kind: Pointer, Go: t, Elem: elem}, err
}

func hasExportedMethods(t types.Type) bool {
	for method := range types.NewMethodSet(t).Methods() {
		if method.Obj().Exported() {
			return true
		}
	}
	return false
}

func (l *loader) callbackOf(t types.Type, signature *types.Signature, at place) (*Type, error) {
	if at.inCallback {
		return nil, unsupported(t, "a callback cannot take or return another; pass both to the exported function")
	}
	if !at.fromPython {
		return nil, unsupported(t, "a func can only be passed to Go; return a pointer to a type with methods, or an iter.Seq")
	}
	at.fromPython, at.inCallback = false, true
	callback := &Type{Kind: Callback, Go: t, Func: &Function{}}
	return callback, l.readSignature(callback.Func, signature, at)
}

func (l *loader) iteratorOf(t types.Type, at place) (*Type, error) {
	it := &Type{Kind: Iterator, Go: t, YieldsError: isNamed(t, "iter", "Seq2")}
	arguments := types.Unalias(t).(*types.Named).TypeArgs()
	if it.YieldsError && !isError(arguments.At(1)) {
		return nil, unsupported(t, "the second value must be an error; yield a struct to give two values")
	}
	var err error
	if it.Elem, err = l.typeOf(arguments.At(0), at); err != nil {
		return nil, err
	}
	f := at.function
	it.Next = &Function{
		Name: f.Name + ".next", Package: f.Package, Class: f.Class, TypeArgs: f.TypeArgs,
		Params:  []Field{{Name: "self", Type: &Type{Kind: Object}}},
		Results: layOut([]Field{{Name: "more", Type: &Type{Scalar: scalars[types.Int64]}}, {Name: "item", Type: it.Elem}}),
	}
	return it, nil
}

func isNamed(t types.Type, path, name string) bool {
	named, ok := types.Unalias(t).(*types.Named)
	return ok && named.Obj().Name() == name && named.Obj().Pkg() != nil && named.Obj().Pkg().Path() == path
}

func isError(t types.Type) bool { return types.Identical(t, types.Universe.Lookup("error").Type()) }

func isSequence(t types.Type) bool { return isNamed(t, "iter", "Seq") || isNamed(t, "iter", "Seq2") }

func isHalf(t types.Type) bool {
	return isNamed(t, "github.com/x448/float16", "Float16") || isNamed(t, ndarrayPath, "BFloat16")
}

// dtypeConstant returns the name that package dlpack has for an ndarray.Element.
func dtypeConstant(element types.Type) string {
	if named, ok := types.Unalias(element).(*types.Named); ok {
		return named.Obj().Name()
	}
	return scalars[element.Underlying().(*types.Basic).Kind()].DType
}

// dtypeNames returns the names that Python has for some ndarray.Elements.
func dtypeNames(elements []types.Type) []string {
	var names []string
	for _, element := range elements {
		names = append(names, strings.ToLower(dtypeConstant(element)))
	}
	return names
}
