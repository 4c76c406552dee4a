package emit

import (
	"fmt"
	"go/format"
	"go/types"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/ndbridge/ndbridge/cmd/ndbridge/internal/api"
)

const module = "github.com/ndbridge/ndbridge"

// goFile is a file of package main that registers functions.
type goFile struct {
	text
	imports map[string]string // Names by path.
	locals  int
}

// Go returns a file of package main that registers the packages' functions.
// The declarations, if any, go between its imports and its code.
func Go(packages []*api.Package, declarations string) ([]byte, error) {
	g := &goFile{imports: map[string]string{module + "/cbridge/call": "call"}}
	for _, p := range packages {
		for _, f := range p.All() {
			g.function(f)
		}
	}
	var file text
	file.line("// %s\n\npackage main\n\nimport (", banner)
	for _, path := range slices.Sorted(maps.Keys(g.imports)) {
		file.line("%s %q", g.imports[path], path)
	}
	file.line(")\n\n%s\nfunc init() {\ncall.Register(\n%s)\n}", declarations, g.String())
	return format.Source([]byte(file.String()))
}

// use imports a package under a name that no local variable has.
func (g *goFile) use(path, name string) string {
	if g.imports[path] == "" {
		name = "_" + name
		for slices.Contains(slices.Collect(maps.Values(g.imports)), name) {
			name += "_"
		}
		g.imports[path] = name
	}
	return g.imports[path]
}

// typeName looks through aliases, which may be unexported.
func (g *goFile) typeName(t types.Type) string {
	switch t := types.Unalias(t).(type) {
	case *types.Slice:
		return "[]" + g.typeName(t.Elem())
	case *types.Pointer:
		return "*" + g.typeName(t.Elem())
	case *types.Named:
		name := g.use(t.Obj().Pkg().Path(), t.Obj().Pkg().Name()) + "." + t.Obj().Name()
		var arguments []string
		for argument := range t.TypeArgs().Types() {
			arguments = append(arguments, g.typeName(argument))
		}
		if len(arguments) > 0 {
			name += "[" + strings.Join(arguments, ", ") + "]"
		}
		return name
	default:
		return t.String()
	}
}

func (g *goFile) local(prefix string) string {
	g.locals++
	return prefix + strconv.Itoa(g.locals)
}

func (g *goFile) describe(f *api.Function, name string) {
	g.line("&call.Function{\nKey: %q,\nName: %q,\nSymbols: %d,\nResultSize: %d,", f.Key(), name, len(f.Symbols), api.Size(f.Results))
	g.line("Params: []call.Param{")
	for _, p := range f.Params {
		g.line("{Name: %q%s},", p.Name, goPattern(p.Pattern, f.Symbols))
	}
	g.line("},")
}

func goPattern(pattern, symbols []string) string {
	if pattern == nil {
		return ""
	}
	axes := make([]string, len(pattern))
	for i, axis := range pattern {
		if axes[i] = fmt.Sprintf("{Name: %q, Symbol: %d}", axis, slices.Index(symbols, axis)+1); '0' <= axis[0] && axis[0] <= '9' {
			axes[i] = "{Length: " + axis + "}"
		}
	}
	return ", Pattern: []call.Axis{" + strings.Join(axes, ", ") + "}"
}

func (g *goFile) function(f *api.Function) {
	g.locals = 0
	g.describe(f, f.Title())
	g.line("Body: func(c *call.Call) {")
	var arguments []string
	for i, p := range f.Params {
		arguments = append(arguments, g.read(p.Type, i, at("c.Arguments()", p.Offset)))
	}
	g.line("if !c.Ready() {\nreturn\n}")
	it := f.Iterator()
	switch {
	case it != nil:
		g.line("c.Iterate(func(ctx %s.Context, it *call.Iterator) {", g.use("context", "context"))
		results, err := g.call(f, arguments)
		g.iterate(it, results[0], err)
		g.line("})")
	case f.TakesContext:
		g.line("c.Run(func(ctx %s.Context, out *call.Results) {", g.use("context", "context"))
		g.callAndWrite(f, arguments)
		g.line("})")
	default:
		if f.ReturnsError || len(f.Results) > 0 {
			g.line("out := c.Results()")
		}
		g.callAndWrite(f, arguments)
	}
	g.line("},\n},")
	if it != nil {
		g.describe(it.Next, f.Title())
		g.line("Body: call.Next,\n},")
	}
}

func at(slot string, offset int) string {
	if offset == 0 {
		return slot
	}
	return fmt.Sprintf("%s.At(%d)", slot, offset)
}

// read declares a variable with the value in slot, and returns its name.
func (g *goFile) read(t *api.Type, param int, slot string) string {
	v := g.local("a")
	switch {
	case t.Kind == api.Scalar:
		g.line("%s := call.Get[%s](%s)", v, g.typeName(t.Go), slot)
	case t.Kind == api.String:
		g.line("%s := %s(c.String(%d, %s))", v, g.typeName(t.Go), param, slot)
	case t.Kind == api.Array:
		g.line("%s := c.Array(%d, %s)", v, param, slot)
	case t.Kind == api.Object:
		g.line("%s := call.Object[%s](c, %d, %s)", v, g.typeName(t.Class.Go), param, slot)
	case t.IsTensor():
		generic := t.Go.(*types.Named)
		g.line("%s := call.%s[%s](c, %d, %s, %s.%s)", v, generic.Obj().Name(), g.typeName(generic.TypeArgs().At(0)),
			param, slot, g.use(module+"/dlpack", "dlpack"), t.DType)
	case t.Elem.Kind == api.Scalar:
		g.line("%s := call.Numbers[%s](c, %d, %s)", v, g.typeName(t.Elem.Go), param, slot)
	default:
		first, count, i := g.local("first"), g.local("count"), g.local("i")
		g.line("%s, %s := c.List(%d, %s)", first, count, param, slot)
		g.line("%s := make(%s, %s)\nfor %s := range %[1]s {", v, g.typeName(t.Go), count, i)
		element := g.read(t.Elem, param, fmt.Sprintf("%s.At(%s*%d)", first, i, t.Elem.Size()))
		g.line("%s[%s] = %s\n}", v, i, element)
	}
	return v
}

// call writes the call of f, and returns the names of its results and its error.
func (g *goFile) call(f *api.Function, arguments []string) (results []string, err string) {
	var callee string
	switch {
	case f.GoName == "":
		callee, arguments = "new", []string{g.typeName(f.Results[0].Type.Class.Go)}
	case f.Class != nil:
		callee, arguments = arguments[0]+"."+f.GoName, arguments[1:]
	default:
		callee = g.use(f.Package.Path, f.Package.Name) + "." + f.GoName
	}
	if f.TakesContext {
		arguments = slices.Concat([]string{"ctx"}, arguments)
	}
	if f.Variadic {
		arguments[len(arguments)-1] += "..."
	}
	for range f.Results {
		results = append(results, g.local("r"))
	}
	declared, err := results, "nil"
	if f.ReturnsError {
		declared, err = append(declared, "err"), "err"
	}
	if len(declared) > 0 {
		g.WriteString(strings.Join(declared, ", ") + " := ")
	}
	g.line("%s(%s)", callee, strings.Join(arguments, ", "))
	return results, err
}

func (g *goFile) callAndWrite(f *api.Function, arguments []string) {
	results, err := g.call(f, arguments)
	if len(results) > 0 {
		g.line("slot := out.Begin(%s)", err)
	} else if f.ReturnsError {
		g.line("out.Begin(err)")
	}
	for i, result := range f.Results {
		g.write(result.Type, at("slot", result.Offset), results[i])
	}
}

func (g *goFile) iterate(it *api.Type, sequence, err string) {
	g.line("if it.Results().Begin(%s); !it.Yield() || %s == nil {\nreturn\n}", err, sequence)
	variables, err := "item", "nil"
	if it.YieldsError {
		variables, err = "item, err", "err"
	}
	g.line("for %s := range %s {\nout := it.Results()\nslot := out.BeginItem(%s)", variables, sequence, err)
	g.write(it.Elem, "slot", "item")
	g.line("if !it.Yield() {\nreturn\n}\n}")
}

// write puts value in slot.
func (g *goFile) write(t *api.Type, slot, value string) {
	switch {
	case t.Kind == api.Scalar:
		g.line("call.Put(%s, %s)", slot, value)
	case t.Kind == api.String:
		g.line("out.String(%s, string(%s))", slot, value)
	case t.Kind == api.Array:
		g.line("out.Array(%s, %s)", slot, value)
	case t.Kind == api.Object:
		g.line("call.PutObject(out, %s, %s)", slot, value)
	case t.IsTensor():
		g.line("out.Lent(%s, %s)", slot, value)
	case t.Kind == api.Struct:
		for _, field := range t.Fields {
			g.write(field.Type, at(slot, field.Offset), value+"."+field.GoName)
		}
	case t.Elem.Kind == api.Scalar:
		g.line("call.PutNumbers(out, %s, %s)", slot, value)
	default:
		first, step, i := g.local("first"), g.local("step"), g.local("i")
		g.line("%s, %s := out.List(%s, len(%s), %d)\nfor %s := range %[4]s {", first, step, slot, value, t.Elem.Size(), i)
		g.write(t.Elem, fmt.Sprintf("%s.At(%s*%s)", first, i, step), value+"["+i+"]")
		g.line("}")
	}
}
