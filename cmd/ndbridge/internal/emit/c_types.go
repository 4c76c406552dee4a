package emit

import (
	"fmt"
	"strings"

	"github.com/ndbridge/ndbridge/cmd/ndbridge/internal/api"
)

// define adds a struct to the header, guarded in case another library's has it too.
func (c *cFiles) define(name string, owner any, doc string, members ...string) string {
	if c.reserve(name, owner) {
		c.types.line("\n#ifndef NDB_HAS_%s\n#define NDB_HAS_%[1]s\n%stypedef struct %[1]s {", name, cComment(doc))
		for _, member := range members {
			c.types.line("  %s;", member)
		}
		c.types.line("} %s;\n#endif", name)
	}
	return name
}

// typeName defines t, which appears in the signature of f, and returns its name.
func (c *cFiles) typeName(t *api.Type, f *api.Function) string {
	switch t.Kind {
	case api.Scalar:
		if part, ok := map[string]string{"F": "float", "D": "double"}[t.Scalar.Code]; ok {
			c.define(t.Scalar.C, nil, "", part+" real", part+" imag")
		}
		return t.Scalar.C
	case api.String:
		return c.define("ndb_string", nil, "UTF-8 text.", "char *data", "size_t count")
	case api.Bytes, api.List:
		return c.listOf(c.typeName(t.Elem, f))
	case api.Map:
		return c.listOf(c.elementName(t))
	case api.Pointer:
		return c.typeName(t.Elem, f) + " *"
	case api.Struct:
		var members, taken []string
		for _, field := range t.Fields {
			members = append(members, declare(c.typeName(field.Type, f), cVariable(field.Name, &taken)))
		}
		variant := ""
		if t.Variant != "" {
			variant = "_" + t.Variant
		}
		return c.define(t.Home.Name+"_"+api.SnakeCase(t.Name)+variant+"_t", t, t.Doc, members...)
	case api.Object:
		return c.define(t.Class.Package.Name+"_"+api.SnakeCase(t.Class.Name)+"_t", t.Class, t.Class.Doc, "uint64_t handle")
	case api.Iterator:
		return c.define(cName(f)+"_iterator_t", t, "", "uint64_t handle")
	}
	return "ndb_array *"
}

// stem shortens the name of a type, for use in another's.
func stem(typeName string) string {
	return strings.TrimSuffix(strings.TrimPrefix(strings.TrimRight(typeName, " *"), "ndb_"), "_t")
}

func (c *cFiles) listOf(element string) string {
	return c.define("ndb_"+stem(element)+"_list", nil, "", declare(element, "*data"), "size_t count")
}

// elementName is typeName for the elements of a list, or the entries of a map.
func (c *cFiles) elementName(t *api.Type) string {
	if t.Kind != api.Map {
		return c.typeName(t.Elem, nil)
	}
	key, value := c.typeName(t.Fields[0].Type, nil), c.typeName(t.Fields[1].Type, nil)
	return c.define("ndb_"+stem(key)+"_"+stem(value)+"_entry", nil, "", declare(key, "key"), declare(value, "value"))
}

func pointerToConst(typeName string) string {
	if strings.HasSuffix(typeName, "*") {
		return typeName + "const *"
	}
	return "const " + typeName + " *"
}

// argument adds a parameter to w, in the form that is handiest for a caller.
func (c *cFiles) argument(w *wrapper, p api.Field) {
	switch t := p.Type; {
	case t.Kind == api.String:
		name := w.param("const char *", p.Name)
		w.required = append(w.required, name)
		w.argument("ndb_span", fmt.Sprintf("{(void *)%s, strlen(%[1]s)}", name))
	case t.Kind == api.Bytes, t.Kind == api.List, t.Kind == api.Map:
		name := w.param(pointerToConst(c.elementName(t)), p.Name)
		w.argument("ndb_span", fmt.Sprintf("{(void *)%s, %s}", name, w.param("size_t", p.Name+"_count")))
	case t.Kind == api.Pointer && t.Elem.Kind == api.String:
		name := w.param("const char *", p.Name)
		w.argument("ndb_span *", fmt.Sprintf("%s ? &(ndb_span){(void *)%[1]s, strlen(%[1]s)} : NULL", name))
	case t.Kind == api.Pointer:
		typeName := pointerToConst(c.typeName(t.Elem, nil))
		w.argument(typeName, w.param(typeName, p.Name))
	case t.Kind == api.Callback:
		c.callback(w, p)
	default:
		typeName := c.typeName(t, nil)
		w.argument(typeName, w.param(typeName, p.Name))
	}
}

// callback adds a function pointer and its context to w, and defines the function
// through which Go calls that pointer.
func (c *cFiles) callback(w *wrapper, p api.Field) {
	// The callback has the parameters that an exported function would have.
	callee := &wrapper{}
	callee.param("void *", "context")
	values := []string{"(void *)callback->context"}
	var arguments []string
	for i, param := range p.Type.Func.Params {
		member, t := fmt.Sprint("a", i), param.Type
		c.argument(callee, param)
		arguments = append(arguments, declare(c.typeName(t, nil), member))
		switch value := "arguments->" + member; {
		case t.Kind == api.String:
			values = append(values, value+".data")
		case t.Kind == api.Bytes, t.Kind == api.List, t.Kind == api.Map:
			values = append(values, value+".data", value+".count")
		case t.Kind == api.Pointer && t.Elem.Kind == api.String:
			values = append(values, fmt.Sprintf("%s ? %[1]s->data : NULL", value))
		default:
			values = append(values, value)
		}
	}
	for i, result := range p.Type.Func.Results {
		typeName := c.typeName(result.Type, nil)
		callee.result(typeName, typeName, result.Name)
		values = append(values, fmt.Sprint("&results->r", i))
	}
	pointer := "ndb_status (*%s)(" + strings.Join(callee.params, ", ") + ")"
	invoke := fmt.Sprintf("ndb_invoke_%s_%d", w.name, len(w.arguments))
	d := &c.definitions
	d.line("static ndb_status %s(const ndb_callback *callback, const void *in, void *out, ndb_callback_reply *reply) {", invoke)
	d.line("  const struct { %s } *arguments = in;\n  struct { %s } *results = out;", members(arguments), members(callee.results))
	d.line("  (void)arguments, (void)results, (void)reply;")
	d.line("  return ((%s)callback->function)(%s);\n}", fmt.Sprintf(pointer, ""), strings.Join(values, ", "))

	name := cVariable(p.Name, &w.taken)
	w.params = append(w.params, fmt.Sprintf(pointer, name))
	context := w.param("void *", p.Name+"_context")
	w.argument("ndb_callback", fmt.Sprintf("{%s ? %s : NULL, (uintptr_t)%[1]s, (uintptr_t)%[3]s}", name, invoke, context))
}

// members writes the body of a struct. A spare member keeps it from being empty.
func members(declarations []string) string {
	return strings.Join(append(declarations, "char end;"), "; ")
}

// constants defines a macro for each constant, unless the program has one of that name.
func (c *cFiles) constants(p *api.Package) {
	for i, constant := range p.Constants {
		name, literal := strings.ToUpper(p.Name)+"_"+constant.Name, cLiteral(constant.Value)
		if literal != "" && c.reserve(name, &p.Constants[i]) {
			c.types.line("\n%s#ifndef %s\n#define %[2]s %s\n#endif", cComment(constant.Doc), name, literal)
		}
	}
}
