package emit

import (
	"fmt"
	"strings"

	"github.com/ndbridge/ndbridge/cmd/ndbridge/internal/api"
)

// implied returns the Go function that does the job of f, and its arguments.
func (g *goFile) implied(f *api.Function, arguments []string) (string, []string) {
	member := arguments[0] + "." + f.GoName
	switch f.Implied {
	case api.Getter:
		return "call.Field", []string{"out", "&" + member}
	case api.Setter:
		return "call.SetField", []string{"&" + member, arguments[1]}
	case api.Snapshot:
		return "call.Snapshot", arguments
	case api.Restorer:
		return "call.Restore[" + g.typeName(f.Class.Go) + "]", arguments
	}
	return member, nil
}

// bases lists what a class derives from. python/ndbridge/_objects has their behaviour.
func bases(class *api.Class) string {
	var all []string
	if class.HasLen() {
		all = append(all, "_calls.Sized")
	}
	if class.HasString() {
		all = append(all, "_calls.Printable")
	}
	switch {
	case class.Save != nil:
		all = append(all, "_calls.Marshaled")
	case class.Immutable:
		all = append(all, "_calls.Immutable")
	case all == nil:
		return "_calls.Object"
	}
	return strings.Join(all, ", ")
}

// remembers reports whether f is a constructor whose arguments an object has to keep.
func remembers(f *api.Function) bool {
	if len(f.Results) != 1 || f.Results[0].Type.Kind != api.Object {
		return false
	}
	class := f.Results[0].Type.Class
	return class.Constructor == f && class.Immutable && class.Save == nil
}

func (p *pythonFile) class(class *api.Class) {
	const indent = "    "
	doc := class.Doc
	if doc == "" {
		doc = "The Go type " + class.Package.Name + "." + class.Name + "."
	}
	fmt.Fprintf(p, "\n\nclass %s(%s):\n%s", class.Name, bases(class), docstring(doc, indent))
	if class.Constructor != nil {
		p.line("")
		p.function(class.Constructor, "constructor", "__init__", indent)
	}
	for _, method := range class.Methods {
		p.line("")
		p.function(method, "method", method.Name, indent)
	}
	for _, property := range class.Properties {
		p.property(class, property, indent)
	}
	if class.Save != nil && !p.Stub {
		p.line("")
		p.function(class.Snapshot, "method", "_go_save", indent)
		p.line("\n%s@_builtins.staticmethod", indent)
		p.function(class.Restore, "function", "_go_restore", indent)
		p.line("\n%s_go_collect = _go.collector()", indent)
	}
}

func (p *pythonFile) property(class *api.Class, property api.Property, indent string) {
	name, get, set := property.Name, property.Get, property.Set
	if !p.Stub {
		setter := "None"
		if set != nil {
			setter = p.description(set, "method", indent)
		}
		p.line("\n%s%s = _go.field(%q, %s, %s)", indent, name, class.Name+"."+name, p.description(get, "method", indent), setter)
		return
	}
	p.line("\n%s@_builtins.property\n%[1]sdef %s(self) -> %s: ...", indent, name, p.resultAnnotation(get, usage{tensor: "_calls.Array", frozen: true}))
	if set != nil {
		value := p.annotation(set.Params[1].Type, usage{toGo: true, tensor: tensorLike})
		if set.Params[1].Optional {
			value = append(value, "None")
		}
		p.line("%s@%s.setter\n%[1]sdef %[2]s(self, value: %s) -> None: ...", indent, name, union(value))
	}
}
