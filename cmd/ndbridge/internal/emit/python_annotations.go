package emit

import (
	"slices"
	"strings"

	"github.com/ndbridge/ndbridge/cmd/ndbridge/internal/api"
)

// How a tensor is annotated.
const (
	anyTensor   = "_calls.Tensor"     // Of a library that a checker cannot know.
	tensorLike  = "_calls.TensorLike" // Whatever a parameter takes.
	firstTensor = "_T"                // The first tensor argument, and so the results.
	fieldTensor = "_T_co"             // The tensors in a named tuple.
)

// usage says which way a value goes, and what to call the tensors in it.
type usage struct {
	toGo   bool
	tensor string
	frozen bool // Whether its lists and dicts cannot be changed.
}

// builtin names one of Python's types, even if the module has taken the name.
func (p *pythonFile) builtin(name string) string {
	if slices.Contains(p.names, name) {
		return "_builtins." + name
	}
	return name
}

func (p *pythonFile) qualify(home *api.Package, name string) string {
	if home == p.Package {
		return name
	}
	if imported := home.Module + " as _module_" + home.Name; !slices.Contains(p.imports, imported) {
		p.imports = append(p.imports, imported)
	}
	return "_module_" + home.Name + "." + name
}

// className names the class of a struct or an object.
func (p *pythonFile) className(t *api.Type) string {
	if t.Kind == api.Object {
		return p.qualify(t.Class.Package, t.Class.Name)
	}
	return p.qualify(t.Home, t.Name)
}

// annotation returns the alternatives of a union.
func (p *pythonFile) annotation(t *api.Type, u usage) []string {
	choose := func(toGo, fromGo string) string {
		if u.toGo {
			return toGo
		}
		return fromGo
	}
	sequence, mapping := p.builtin("list"), p.builtin("dict")
	if u.frozen {
		sequence, mapping = "_typing.Sequence", "_typing.Mapping"
	}
	of := func(t *api.Type) string { return union(p.annotation(t, u)) }
	one := func(text string) []string { return []string{text} }
	switch t.Kind {
	case api.Scalar:
		return one(p.builtin(t.Scalar.Python))
	case api.String:
		return one(choose("_calls.Text", p.builtin("str")))
	case api.Bytes, api.List:
		list := choose("_calls.Bytes", p.builtin("bytes"))
		if t.Kind == api.List {
			list = choose("_typing.Iterable", sequence) + "[" + of(t.Elem) + "]"
		}
		if u.toGo && t.Elem.Kind == api.Scalar {
			return []string{list, tensorLike}
		}
		return one(list)
	case api.Map:
		// A Mapping takes only keys of the very type that it names.
		key := union(p.annotation(t.Fields[0].Type, usage{}))
		if u.toGo && t.Fields[0].Type.Kind == api.Struct {
			key = "_typing.Any"
		}
		return one(choose("_typing.Mapping", mapping) + "[" + key + ", " + of(t.Fields[1].Type) + "]")
	case api.Struct:
		name := p.className(t)
		if p.Stub && holdsTensors(t) {
			name += "[" + choose(anyTensor, u.tensor) + "]"
		}
		if u.toGo {
			return []string{name, "_typing.Mapping[" + p.builtin("str") + ", _typing.Any]"}
		}
		return one(name)
	case api.Pointer:
		return append(p.annotation(t.Elem, u), "None")
	case api.Object:
		return one(p.className(t))
	case api.Iterator:
		return one("_calls.Iterator[" + of(t.Elem) + "]")
	case api.Callback:
		return one(p.callable(t.Func))
	}
	return one(u.tensor)
}

func holdsTensors(t *api.Type) bool { return api.Contains(t.Fields, (*api.Type).IsTensor) }

// union joins the distinct alternatives, with None last.
func union(alternatives []string) string {
	var distinct []string
	for _, text := range alternatives {
		if text != "None" && !slices.Contains(distinct, text) {
			distinct = append(distinct, text)
		}
	}
	if slices.Contains(alternatives, "None") {
		distinct = append(distinct, "None")
	}
	return strings.Join(distinct, " | ")
}

func (p *pythonFile) callable(f *api.Function) string {
	var params []string
	for _, param := range f.Params {
		params = append(params, union(p.annotation(param.Type, usage{tensor: anyTensor})))
	}
	result := p.builtin("object") // It is ignored.
	if len(f.Results) > 0 {
		result = p.resultAnnotation(f, usage{toGo: true, tensor: tensorLike})
	}
	return "_typing.Callable[[" + strings.Join(params, ", ") + "], " + result + "]"
}

// across returns the union of what a field is in each of several functions or structs.
func across[T any](p *pythonFile, instances []T, field func(T) api.Field, u usage, orNone bool) string {
	var alternatives []string
	for _, instance := range instances {
		alternatives = append(alternatives, p.annotation(field(instance).Type, u)...)
	}
	if orNone {
		alternatives = append(alternatives, "None")
	}
	return union(alternatives)
}

func (p *pythonFile) resultAnnotation(f *api.Function, u usage) string {
	var all []string
	for i := range f.Results {
		all = append(all, across(p, f.Instances(), func(f *api.Function) api.Field { return f.Results[i] }, u, false))
	}
	switch len(all) {
	case 0:
		return "None"
	case 1:
		return all[0]
	}
	return p.builtin("tuple") + "[" + strings.Join(all, ", ") + "]"
}

// overload is one way to call a function.
type overload struct {
	// follows is the parameter whose tensor decides the type of the results, or -1.
	follows int
	// positional leaves out the defaults that a required parameter comes after.
	positional bool
}

// overloads returns the ways in which a stub shows f. The last is also the module's.
func overloads(f *api.Function) []overload {
	all := []overload{{follows: -1}}
	first := slices.IndexFunc(f.Params, func(p api.Field) bool {
		return p.Type.Kind != api.Callback && api.Contains([]api.Field{p}, (*api.Type).IsTensor)
	})
	if f.ReturnsTensors() && first >= 0 && f.Params[first].IsRequired() && f.Params[first].Type.Innermost().IsTensor() {
		all = slices.Insert(all, 0, overload{follows: first})
	}
	if keywordOnly(f) == len(f.Params) {
		return all
	}
	var both []overload
	for _, o := range all {
		both = append(both, overload{o.follows, true}, o)
	}
	return both
}

// keywordOnly returns the index of the first required parameter that comes after a
// default. Python can write a signature with such parameters only as keywords.
func keywordOnly(f *api.Function) int {
	for i := 1; i < len(f.Params); i++ {
		if f.Params[i].IsRequired() && !f.Params[i-1].IsRequired() {
			return i
		}
	}
	return len(f.Params)
}

// parameters returns the parameter list of a def.
func (p *pythonFile) parameters(f *api.Function, o overload) []string {
	var params []string
	inputs, star := f.Inputs(), keywordOnly(f)
	if o.positional {
		star = len(f.Params)
	}
	for i, input := range inputs {
		if i == star {
			params = append(params, "*")
		}
		if input.Name == "self" {
			params = append(params, input.Name)
			continue
		}
		u := usage{toGo: true, tensor: tensorLike}
		if i == o.follows {
			u.tensor = firstTensor
		}
		hasDefault := i >= len(f.Params) || !input.IsRequired()
		text := input.Name + ": " + across(p, f.Instances(), func(f *api.Function) api.Field { return *f.Inputs()[i] }, u, hasDefault && defaultOf(*input) == "None")
		if hasDefault && (!o.positional || i >= len(f.Params) || !slices.ContainsFunc(f.Params[i:], api.Field.IsRequired)) {
			text += " = " + defaultOf(*input)
		}
		params = append(params, text)
	}
	if !p.choosesFramework(f) {
		return params
	}
	if star == len(inputs) {
		params = append(params, "*")
	}
	if o.follows >= 0 {
		return append(params, "framework: None = None")
	}
	return append(params, "framework: _calls.Framework | None = None")
}
