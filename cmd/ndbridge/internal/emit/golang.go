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
	// keywords has the index in call.Function.Params of each field with a pattern of its own.
	keywords map[keyword]int
}

// keyword is a field of the struct that a parameter holds.
type keyword struct {
	param  int
	within *api.Type
	name   string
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
	case *types.Map:
		return "map[" + g.typeName(t.Key()) + "]" + g.typeName(t.Elem())
	case *types.Signature:
		return "func" + g.signature(t, nil, nil)
	case *types.Struct:
		var fields []string
		for i := range t.NumFields() {
			field := g.typeName(t.Field(i).Type())
			if !t.Field(i).Embedded() {
				field = t.Field(i).Name() + " " + field
			}
			if t.Tag(i) != "" {
				field += " " + strconv.Quote(t.Tag(i))
			}
			fields = append(fields, field)
		}
		return "struct{" + strings.Join(fields, "; ") + "}"
	case *types.Named:
		if t.Obj().Pkg() == nil {
			return t.String() // error
		}
		return g.use(t.Obj().Pkg().Path(), t.Obj().Pkg().Name()) + "." + t.Obj().Name() + g.typeArgs(slices.Collect(t.TypeArgs().Types()))
	default:
		return t.String()
	}
}

func (g *goFile) typeArgs(arguments []types.Type) string {
	if len(arguments) == 0 {
		return ""
	}
	var names []string
	for _, argument := range arguments {
		names = append(names, g.typeName(argument))
	}
	return "[" + strings.Join(names, ", ") + "]"
}

// signature writes a function's parameters and results, with names if any are given.
func (g *goFile) signature(t *types.Signature, params, results []string) string {
	list := func(variables *types.Tuple, names []string, variadic bool) string {
		var all []string
		for i := range variables.Len() {
			text := g.typeName(variables.At(i).Type())
			if variadic && i == variables.Len()-1 {
				text = "..." + strings.TrimPrefix(text, "[]")
			}
			if names != nil {
				text = names[i] + " " + text
			}
			all = append(all, text)
		}
		return "(" + strings.Join(all, ", ") + ")"
	}
	return list(t.Params(), params, t.Variadic()) + " " + list(t.Results(), results, false)
}

func (g *goFile) local(prefix string) string {
	g.locals++
	return prefix + strconv.Itoa(g.locals)
}

// describe writes the fields of a call.Function that come before its Body.
func (g *goFile) describe(f *api.Function, name string) {
	g.line("&call.Function{\nKey: %q,\nName: %q,\nSymbols: %d,\nResultSize: %d,", f.Key(), name, len(f.Lengths), api.Size(f.Results))
	g.line("Params: []call.Param{")
	for _, p := range f.Params {
		list := ""
		if p.Type.Kind == api.List && p.Type.Elem.Kind == api.Out {
			list = ", IsList: true"
		}
		g.line("{Name: %q%s%s},", p.Name, goPattern(p.Pattern, f.Lengths), list+operatorParam(f, p))
	}
	g.keywords = map[keyword]int{}
	for i, p := range f.Params {
		for _, field := range p.Keywords {
			if field.Pattern != nil {
				g.keywords[keyword{i, p.Type.Target(), field.Name}] = len(f.Params) + len(g.keywords)
				g.line("{Name: %q%s},", p.Name, goPattern(field.Pattern, f.Lengths))
			}
		}
	}
	g.line("},")
}

func goPattern(pattern, lengths []string) string {
	if pattern == nil {
		return ""
	}
	axes := make([]string, len(pattern))
	for i, axis := range pattern {
		if axes[i] = fmt.Sprintf("{Name: %q, Symbol: %d}", axis, slices.Index(lengths, axis)+1); api.IsNumber(axis) {
			axes[i] = "{Length: " + axis + "}"
		}
	}
	return ", Pattern: []call.Axis{" + strings.Join(axes, ", ") + "}"
}

func (g *goFile) function(f *api.Function) {
	g.locals = 0
	g.describe(f, f.Title())
	if f.IsOperator {
		g.operator(f)
	}
	g.line("Body: func(c *call.Call) {")
	if f.HasGPUBodies {
		g.gpuBodies(f)
	}
	g.body(f)
	g.line("},\n},")
	if it := f.Iterator(); it != nil {
		g.describe(it.Next, f.Title())
		g.line("Body: call.Next,\n},")
	}
}

// body reads the arguments, calls f and writes its results.
func (g *goFile) body(f *api.Function) {
	var arguments []string
	for i, p := range f.Params {
		arguments = append(arguments, g.read(p.Type, source{
			slot: at("c.Arguments()", p.Offset), param: i, optional: p.Optional, readOnly: f.OnlyReads(p),
			isOperand: f.IsOperator, isResult: f.IsResult(p),
		}))
	}
	if f.TakesStream {
		g.line("stream := c.Stream()")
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
}

// call writes the call of f, and returns the names of its results and its error.
func (g *goFile) call(f *api.Function, arguments []string) (results []string, err string) {
	var callee string
	switch {
	case f.Implied != api.Declared:
		callee, arguments = g.implied(f, arguments)
	case f.GoName == "":
		callee, arguments = "new", []string{g.typeName(f.Results[0].Type.Class.Go)}
	case f.Class != nil:
		callee, arguments = arguments[0]+"."+f.GoName, arguments[1:]
	default:
		callee = g.use(f.Package.Path, f.Package.Name) + "." + f.GoName + g.typeArgs(f.TypeArgs)
	}
	if f.TakesContext {
		arguments = slices.Concat([]string{"ctx"}, arguments)
	}
	if f.TakesStream {
		arguments = slices.Concat([]string{"stream"}, arguments)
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
