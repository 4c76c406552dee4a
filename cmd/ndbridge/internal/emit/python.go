package emit

import (
	"fmt"
	"go/constant"
	"slices"
	"strings"

	"github.com/ndbridge/ndbridge/cmd/ndbridge/internal/api"
)

// callVersion is NDB_CALL_VERSION. It covers ndbridge._calls as well.
const callVersion = 3

// Module says how to write the Python module of one package.
type Module struct {
	Package  *api.Package
	Packages []*api.Package // All in the library.
	// Library is the path of the shared library from the module's folder. If it
	// is empty the module is part of ndbridge itself: it calls the stock library,
	// and returns every tensor as an Array.
	Library string
	Stub    bool
}

// pythonFile is the body of a module.
type pythonFile struct {
	text
	Module
	names   []string // Defined anywhere in the module.
	imports []string
}

// Python returns the text of a module, or of its stub.
func Python(m Module) string {
	p := &pythonFile{Module: m}
	for _, f := range m.Package.All() {
		p.names = append(p.names, f.Name)
	}
	for _, class := range m.Package.Classes {
		for _, property := range class.Properties {
			p.names = append(p.names, property.Name)
		}
	}
	structs := slices.DeleteFunc(structsOf(m.Packages), func(t *api.Type) bool { return t.Home != m.Package })
	for _, t := range structs {
		for _, field := range t.Fields {
			p.names = append(p.names, field.Name)
		}
	}
	var public []string
	for _, c := range m.Package.Constants {
		public = append(public, c.Name)
		p.constant(c)
	}
	for _, t := range structs {
		if !slices.Contains(public, t.Name) {
			public = append(public, t.Name)
			p.namedTuple(slices.DeleteFunc(slices.Clone(structs), func(other *api.Type) bool { return other.Name != t.Name }))
		}
	}
	for _, class := range m.Package.Classes {
		public = append(public, class.Name)
		p.class(class)
	}
	for _, f := range m.Package.Functions {
		public = append(public, f.Name)
		p.line("\n")
		p.function(f, "function", f.Name, "")
	}
	return p.preamble(public) + p.String()
}

func (p *pythonFile) preamble(public []string) string {
	var file text
	file.line("# %s\n# fmt: off\n# ruff: noqa", banner)
	file.line(`# mypy: disable-error-code="empty-body,assignment,override,overload-overlap,overload-cannot-match"`)
	file.line("%s\nfrom __future__ import annotations\n", docstring(p.Package.Doc, ""))
	file.line("import builtins as _builtins\nimport typing as _typing")
	if p.Stub {
		file.line("import typing_extensions as _extensions") // Every checker has it.
	}
	for _, name := range p.imports {
		file.line("import %s", name)
	}
	file.line("\nfrom ndbridge import _calls\n")
	file.line("__all__ = %s", quoteAll(public))
	switch {
	case p.Stub:
		file.line("\n%s = _typing.TypeVar(%[1]q, bound=_calls.DLPackTensor)", firstTensor)
		file.line("%s = _extensions.TypeVar(%[1]q, covariant=True, default=%s)", fieldTensor, anyTensor)
	case p.Library == "":
		file.line("\n_go = _calls.stock_library()")
	default:
		file.line("\n_go = _calls.library(__file__, %q, version=%d)", p.Library, callVersion)
	}
	return file.String()
}

func (p *pythonFile) constant(c api.Constant) {
	kind := map[constant.Kind]string{
		constant.Bool: "bool", constant.String: "str", constant.Int: "int", constant.Float: "float", constant.Complex: "complex",
	}[c.Value.Kind()]
	fmt.Fprintf(p, "\n%s: _typing.Final[%s] = %s\n%s", c.Name, p.builtin(kind), pythonLiteral(c.Value), docstring(c.Doc, ""))
}

// namedTuple writes the one class of a struct and its variants.
func (p *pythonFile) namedTuple(variants []*api.Type) {
	t := variants[0]
	isInput := slices.ContainsFunc(variants, func(t *api.Type) bool { return t.IsInput })
	u := usage{toGo: !slices.ContainsFunc(variants, func(t *api.Type) bool { return t.IsOutput }), tensor: p.resultTensor()}
	bases := "_typing.NamedTuple"
	p.line("\n")
	switch {
	case !p.Stub:
		p.line("@_calls.record")
	case holdsTensors(t):
		bases, u.tensor = bases+", _typing.Generic["+fieldTensor+"]", fieldTensor
	}
	p.line("class %s(%s):\n%s", t.Name, bases, docstring(t.Doc, "    "))
	for i, field := range t.Fields {
		text := across(p, variants, func(t *api.Type) api.Field { return t.Fields[i] }, u, u.toGo && defaultOf(field) == "None")
		if isInput {
			text += " = " + defaultOf(field)
		}
		p.line("    %s: %s", field.Name, text)
	}
	// What _calls.record adds.
	if p.Stub && !slices.ContainsFunc(t.Fields, func(f api.Field) bool { return f.Name == "keys" }) {
		p.line("    def keys(self) -> %s[%s, ...]: ...", p.builtin("tuple"), p.builtin("str"))
		p.line("    def __getitem__(self, key: %s | _typing.SupportsIndex | _builtins.slice, /) -> _typing.Any: ...", p.builtin("str"))
	}
}

// choosesFramework reports whether f has the keyword framework.
func (p *pythonFile) choosesFramework(f *api.Function) bool {
	return f.GivesTensors() && p.Library != "" && f.Implied == api.Declared
}

// resultTensor annotates a result that follows no argument.
func (p *pythonFile) resultTensor() string {
	if p.Library == "" {
		return "_calls.Array"
	}
	return anyTensor
}

// function writes a def. In a module, its decorator replaces it with a call into Go.
func (p *pythonFile) function(f *api.Function, role, name, indent string) {
	all := overloads(f.AsCalled())
	if !p.Stub {
		all = all[len(all)-1:]
		p.line("%s@_go.define(%s)", indent, p.description(f, role, indent))
	}
	for _, o := range all {
		if len(all) > 1 {
			p.line("%s@_typing.overload", indent)
		}
		u := usage{tensor: p.resultTensor()}
		if o.follows >= 0 {
			u.tensor = firstTensor
		}
		params, result := p.parameters(f.AsCalled(), o), p.resultAnnotation(f.AsCalled(), u)
		if role == "constructor" {
			params, result = slices.Insert(params, 0, "self"), "None"
		}
		p.line("%sdef %s(%s) -> %s:", indent, name, strings.Join(params, ", "), result)
		if doc := docstring(documentation(f, f.TypeParams), indent+"    "); doc != "" {
			p.WriteString(doc)
		} else {
			p.line("%s    ...", indent)
		}
	}
}
