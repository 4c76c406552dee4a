package emit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ndbridge/ndbridge/cmd/ndbridge/internal/api"
)

// callVersion is NDB_CALL_VERSION. It covers ndbridge._calls as well.
const callVersion = 1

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
	structs := slices.DeleteFunc(structsOf(m.Packages), func(t *api.Type) bool { return t.Home != m.Package })
	var public []string
	for _, t := range structs {
		for _, field := range t.Fields {
			p.names = append(p.names, field.Name)
		}
	}
	for _, t := range structs {
		public = append(public, t.Name)
		p.namedTuple(t)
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

	var file text
	file.line("# %s\n# fmt: off\n# ruff: noqa\n# mypy: disable-error-code=\"empty-body,assignment\"", banner)
	file.line("%s\nfrom __future__ import annotations\n", docstring(m.Package.Doc, ""))
	file.line("import builtins as _builtins\nimport typing as _typing")
	for _, name := range p.imports {
		file.line("import %s as _module_%[1]s", name)
	}
	file.line("\nfrom ndbridge import _calls\n")
	file.line("__all__ = [%s]", quoteAll(public))
	switch {
	case m.Stub:
	case m.Library == "":
		file.line("\n_go = _calls.stock_library()")
	default:
		file.line("\n_go = _calls.library(__file__, %q, version=%d)", m.Library, callVersion)
	}
	return file.String() + p.String()
}

func quoteAll(names []string) string {
	if len(names) == 0 {
		return ""
	}
	return `"` + strings.Join(names, `", "`) + `"`
}

func docstring(doc, indent string) string {
	if doc == "" {
		return ""
	}
	doc = strings.NewReplacer(`\`, `\\`, `"""`, `\"\"\"`, "\t", "    ").Replace(doc)
	if strings.Contains(doc, "\n") || strings.HasSuffix(doc, `"`) {
		doc += "\n"
	}
	return prefixLines(indent, `"""`+doc+`"""`) + "\n"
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
	if !slices.Contains(p.imports, home.Name) {
		p.imports = append(p.imports, home.Name)
	}
	return "_module_" + home.Name + "." + name
}

func (p *pythonFile) annotation(t *api.Type, result bool) string {
	choose := func(ofParam, ofResult string) string {
		if result {
			return ofResult
		}
		return ofParam
	}
	switch t.Kind {
	case api.Scalar:
		return p.builtin(t.Scalar.Python)
	case api.String:
		return choose("_calls.Text", p.builtin("str"))
	case api.Bytes:
		return choose("_calls.Bytes", p.builtin("bytes"))
	case api.List:
		return choose("_typing.Iterable", p.builtin("list")) + "[" + p.annotation(t.Elem, result) + "]"
	case api.Struct:
		return p.qualify(t.Home, t.Name)
	case api.Object:
		return p.qualify(t.Class.Package, t.Class.Name)
	case api.Iterator:
		return "_calls.Iterator[" + p.annotation(t.Elem, result) + "]"
	}
	if result && p.Library == "" {
		return "_calls.Array"
	}
	return "_calls.Tensor"
}

func (p *pythonFile) resultAnnotation(f *api.Function) string {
	var all []string
	for _, r := range f.Results {
		all = append(all, p.annotation(r.Type, true))
	}
	switch len(all) {
	case 0:
		return "None"
	case 1:
		return all[0]
	}
	return p.builtin("tuple") + "[" + strings.Join(all, ", ") + "]"
}

// link returns the arguments by which _calls finds f: its key, and a function
// that gives the class of each struct and handle in the key.
func (p *pythonFile) link(f *api.Function) string {
	var classes strings.Builder
	api.Walk(slices.Concat(f.Params, f.Results), func(t *api.Type) {
		switch {
		case t.Kind == api.Iterator:
			classes.WriteString("_go.iterator(" + p.link(t.Next) + "), ")
		case t.Kind == api.Object && t.Class == nil:
			classes.WriteString("_calls.Iterator, ")
		case t.Kind == api.Object, t.Kind == api.Struct:
			classes.WriteString(p.annotation(t, true) + ", ")
		}
	})
	return fmt.Sprintf("%q, lambda: [%s]", f.Key(), strings.TrimSuffix(classes.String(), ", "))
}

func (p *pythonFile) namedTuple(t *api.Type) {
	p.line("\n\nclass %s(_typing.NamedTuple):\n%s", t.Name, docstring(t.Doc, "    "))
	for _, field := range t.Fields {
		p.line("    %s: %s", field.Name, p.annotation(field.Type, true))
	}
}

func (p *pythonFile) class(class *api.Class) {
	doc := class.Doc
	if doc == "" {
		doc = "The Go type " + class.Package.Name + "." + class.Name + "."
	}
	fmt.Fprintf(p, "\n\nclass %s(_calls.Object):\n%s", class.Name, docstring(doc, "    "))
	if class.Constructor != nil {
		p.line("")
		p.function(class.Constructor, "constructor", "__init__", "    ")
	}
	for _, method := range class.Methods {
		p.line("")
		p.function(method, "method", method.Name, "    ")
	}
}

// function writes a signature, which the decorator replaces with a call into Go.
func (p *pythonFile) function(f *api.Function, decorator, name, indent string) {
	var params []string
	result := p.resultAnnotation(f)
	if decorator == "constructor" {
		params, result = []string{"self"}, "None"
	}
	for _, param := range f.Params {
		if param.Name == "self" {
			params = append(params, param.Name)
		} else {
			params = append(params, param.Name+": "+p.annotation(param.Type, false))
		}
	}
	if f.ReturnsTensors() && p.Library != "" {
		params = append(params, "*", "framework: _calls.Framework | None = None")
	}
	if !p.Stub {
		p.line("%s@_go.%s(%s)", indent, decorator, p.link(f))
	}
	p.line("%sdef %s(%s) -> %s:", indent, name, strings.Join(params, ", "), result)
	if doc := docstring(documentation(f), indent+"    "); doc != "" {
		p.WriteString(doc)
	} else {
		p.line("%s    ...", indent)
	}
}
