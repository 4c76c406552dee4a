package emit

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ndbridge/ndbridge/cmd/ndbridge/internal/api"
)

// kindNames are the kinds in a description. A scalar's is the name of its Python type.
var kindNames = map[api.Kind]string{
	api.String: "str", api.Bytes: "bytes", api.List: "list", api.Map: "map", api.Struct: "struct",
	api.Pointer: "pointer", api.In: "in", api.Out: "out", api.Array: "array", api.Object: "object",
	api.Iterator: "iterator", api.Callback: "callback",
}

// dict is a Python dict that is being written.
type dict []string

func (d *dict) set(key, value string) { *d = append(*d, strconv.Quote(key)+": "+value) }

func (d dict) String() string { return "{" + strings.Join(d, ", ") + "}" }

// description returns the dict from which ndbridge makes f. python/ndbridge/_signature.py
// says what its entries mean.
func (p *pythonFile) description(f *api.Function, role, indent string) string {
	var d, typeParams dict
	d.set("role", strconv.Quote(role))
	lines := func(items []string) string {
		if len(items) < 2 {
			return "[" + strings.Join(items, "") + "]"
		}
		return "[\n" + prefixLines(indent+"        ", strings.Join(items, ",\n")) + ",\n" + indent + "    ]"
	}
	var params, results, instances []string
	for i, param := range f.Params {
		value := describeField(param, !param.IsRequired())
		if slices.ContainsFunc(f.Instances(), func(other *api.Function) bool { return other.Params[i].Type.Code() != param.Type.Code() }) {
			value.set("varies", "True")
		}
		if f.OnlyReads(param) {
			value.set("read_only", "True")
		}
		if param.Type.Innermost().IsTensor() && f.FollowsGPU(i) {
			value.set("on_gpu", "True")
		}
		params = append(params, value.String())
	}
	for _, result := range f.Results {
		results = append(results, describeField(result, false).String())
	}
	for _, instance := range f.Instances() {
		instances = append(instances, "("+p.keyAndClasses(instance)+")")
	}
	d.set("parameters", lines(params))
	d.set("results", lines(results))
	for _, param := range f.TypeParams {
		typeParams.set(param.Name, quoteAll(param.DTypes))
	}
	if typeParams != nil {
		d.set("type_parameters", typeParams.String())
	}
	d.set("instances", lines(instances))
	if remembers(f) {
		d.set("remembers", "True")
	}
	if p.choosesFramework(f) {
		d.set("framework", "True")
	}
	describeGPU(&d, f)
	if f.IsOperator {
		p.describeOperator(&d, f, indent)
	}
	return "{\n" + indent + "    " + strings.Join(d, ",\n"+indent+"    ") + ",\n" + indent + "}"
}

func describeField(f api.Field, hasDefault bool) dict {
	var d dict
	d.set("name", strconv.Quote(f.Name))
	d = append(d, describeType(f.Type)...)
	if f.Pattern != nil {
		d.set("pattern", quoteAll(f.Pattern))
	}
	if hasDefault {
		d.set("default", defaultOf(f))
	}
	if f.Optional || f.Default != nil && f.Type.Kind == api.Pointer {
		d.set("optional", "True")
	}
	if f.Source != "" {
		d.set("source", strconv.Quote(f.Source))
	}
	if f.IsGradient {
		d.set("gradient", "True")
	}
	var keywords []string
	for _, keyword := range f.Keywords {
		keywords = append(keywords, describeField(keyword, true).String())
	}
	if keywords != nil {
		d.set("keywords", "["+strings.Join(keywords, ", ")+"]")
	}
	return d
}

func describeType(t *api.Type) dict {
	var d dict
	kind, dtype := kindNames[t.Kind], t.DType()
	if t.Kind == api.Scalar {
		kind, dtype = t.Scalar.Python, t.Scalar.DType
	}
	d.set("kind", strconv.Quote(kind))
	if t.TypeParam != "" {
		d.set("type_parameter", strconv.Quote(t.TypeParam))
	} else if dtype != "" {
		d.set("dtype", strconv.Quote(strings.ToLower(dtype)))
	}
	switch t.Kind {
	case api.List, api.Pointer, api.Iterator:
		d.set("element", describeType(t.Elem).String())
	case api.Struct:
		var fields []string
		for _, field := range t.Fields {
			fields = append(fields, describeField(field, false).String())
		}
		d.set("fields", "["+strings.Join(fields, ", ")+"]")
	case api.Map:
		d.set("element", describeType(t.Fields[1].Type).String())
	}
	return d
}

// keyAndClasses returns what the extension needs to call f: its key, and a function
// that gives the class of each struct and handle in the key.
func (p *pythonFile) keyAndClasses(f *api.Function) string {
	var classes []string
	api.Walk(slices.Concat(f.Params, f.Results), func(t *api.Type) {
		switch {
		case t.Kind == api.Iterator:
			classes = append(classes, "_go.iterator("+p.keyAndClasses(t.Next)+")")
		case t.Kind == api.Object && t.Class == nil:
			classes = append(classes, "_calls.Iterator")
		case t.Kind == api.Object, t.Kind == api.Struct:
			classes = append(classes, p.className(t))
		}
	})
	return fmt.Sprintf("%q, lambda: [%s]", f.Key(), strings.Join(classes, ", "))
}
