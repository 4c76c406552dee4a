package emit

import (
	"fmt"
	"go/types"
	"strconv"

	"github.com/ndbridge/ndbridge/cmd/ndbridge/internal/api"
)

// source is where generated Go finds a value.
type source struct {
	slot     string
	param    int  // The index in call.Function.Params, for patterns and messages.
	optional bool // Whether null stands for nil.
	owned    bool // Whether it is a callback's result, which Go must free.
	readOnly bool // Whether the arrays in it are.

	isOperand, isResult bool // Whether it is a parameter of an operator, and one of its results.
}

// within returns the source of a part of the value.
func (s source) within(slot string) source {
	s.slot, s.optional = slot, false
	return s
}

func at(slot string, offset int) string {
	if offset == 0 {
		return slot
	}
	return fmt.Sprintf("%s.At(%d)", slot, offset)
}

// read declares a variable with the value, and returns its name.
func (g *goFile) read(t *api.Type, from source) string {
	v, param, slot := g.local("a"), from.param, from.slot
	if t.Kind == api.Pointer || from.optional && t.CanBeNil() {
		g.line("var %s %s\nif !%s.IsNull() {", v, g.typeName(t.Go), slot)
		g.readPresent(v, t, from)
		g.line("}")
		return v
	}
	if from.owned {
		g.own(t, slot)
	}
	if from.isOperand && t.IsTensor() {
		slot = g.operand(t, from)
	}
	switch t.Kind {
	case api.Scalar:
		if t.IsHalf() {
			g.line("%s := call.Half(c, %d, call.Get[float32](%s), %s)", v, param, slot, g.halfFrom(t))
		} else {
			g.line("%s := call.Get[%s](%s)", v, g.typeName(t.Go), slot)
		}
	case api.String:
		g.line("%s := %s(c.String(%d, %s))", v, g.typeName(t.Go), param, slot)
	case api.Array:
		g.line("%s := c.Array(%d, %s)", v, param, slot)
		if from.readOnly {
			g.line("%s = c.ReadOnly(%[1]s)", v)
		}
	case api.In, api.Out:
		function := t.Go.(*types.Named).Obj().Name()
		if from.owned {
			function = "CopyIn"
		}
		dtype := g.dtype(t.DType())
		if t.OnGPU {
			function, dtype = "GPU"+function, fmt.Sprintf("%s, %t", dtype, from.isOperand && t.TypeParam != "")
		}
		g.line("%s := call.%s[%s](c, %d, %s, %s)", v, function, g.typeName(t.Element), param, slot, dtype)
	case api.Object:
		g.line("%s := call.Object[%s](c, %d, %s)", v, g.typeName(t.Class.Go), param, slot)
	case api.Struct:
		g.readStruct(v, t, from)
	case api.Bytes, api.List:
		g.readList(v, t, from)
	case api.Map:
		g.readMap(v, t, from)
	case api.Callback:
		g.readCallback(v, t, from)
	}
	return v
}

// own has the call free what a callback's result points to.
func (g *goFile) own(t *api.Type, slot string) {
	switch t.Kind {
	case api.String, api.Bytes, api.List, api.Map:
		g.line("c.OwnList(%s)", slot)
	case api.Pointer:
		g.line("c.OwnPointer(%s)", slot)
	case api.In, api.Array:
		g.line("c.OwnTensor(%s)", slot)
	}
}

// readPresent sets v, which is nil, to a value that is not.
func (g *goFile) readPresent(v string, t *api.Type, from source) {
	if t.Kind == api.Pointer {
		if from.owned {
			g.own(t, from.slot)
		}
		g.line("%s = &%s", v, g.read(t.Elem, from.within(from.slot+".Target()")))
		return
	}
	g.line("%s = %s", v, g.read(t, from.within(from.slot)))
}

// readPart is read for a part of a value. If the part is refused, the arguments for
// call.Call.Locate say where it is.
func (g *goFile) readPart(t *api.Type, from source, where string) string {
	if t.Kind == api.Scalar && !t.IsHalf() {
		return g.read(t, from)
	}
	before := g.local("ok")
	g.line("%s := c.OK()", before)
	v := g.read(t, from)
	g.line("if %s && !c.OK() {\nc.Locate(%s)\n}", before, where)
	return v
}

func (g *goFile) readStruct(v string, t *api.Type, from source) {
	g.line("var %s %s", v, g.typeName(t.Go))
	for _, field := range t.Fields {
		part := from.within(at(from.slot, field.Offset))
		part.optional = true
		if param, ok := g.keywords[keyword{from.param, t, field.Name}]; ok {
			part.param = param
		}
		g.line("%s.%s = %s", v, field.GoName, g.readPart(field.Type, part, strconv.Quote("."+field.Name)))
	}
}

func (g *goFile) readList(v string, t *api.Type, from source) {
	numbers := func(element string) string {
		return fmt.Sprintf("call.Numbers[%s](c, %d, %s, %s)", element, from.param, from.slot, g.dtype(t.Elem.Scalar.DType))
	}
	switch {
	case t.Elem.IsHalf():
		g.line("%s := call.Halves(c, %d, %s, %s)", v, from.param, numbers("float32"), g.halfFrom(t.Elem))
	case t.Elem.Kind == api.Scalar:
		g.line("%s := %s", v, numbers(g.typeName(t.Elem.Go)))
	default:
		i, slot := g.beginLoop(v, t, from, t.Elem.Size())
		g.line("%s[%s] = %s\n}", v, i, g.readPart(t.Elem, from.within(slot), `"[%d]", `+i))
	}
}

func (g *goFile) readMap(v string, t *api.Type, from source) {
	_, slot := g.beginLoop(v, t, from, api.Size(t.Fields))
	key := g.read(t.Fields[0].Type, from.within(slot))
	where := `"[%v]", `
	if t.Fields[0].Type.Kind == api.String {
		where = `"[%q]", `
	}
	g.line("%s[%s] = %s\n}", v, key, g.readPart(t.Fields[1].Type, from.within(at(slot, t.Fields[1].Offset)), where+key))
}

// beginLoop makes v, a slice or a map, and returns the index and the slot of each element.
func (g *goFile) beginLoop(v string, t *api.Type, from source, size int) (i, slot string) {
	first, count, i := g.local("first"), g.local("count"), g.local("i")
	g.line("%s, %s := c.List(%d, %s)", first, count, from.param, from.slot)
	g.line("%s := make(%s, %s)\nfor %s := range %[3]s {", v, g.typeName(t.Go), count, i)
	return i, fmt.Sprintf("%s.At(%s*%d)", first, i, size)
}

// readCallback makes v a func that writes its arguments as an exported function writes
// results, and reads its results as one reads arguments.
func (g *goFile) readCallback(v string, t *api.Type, from source) {
	f, callback := t.Func, g.local("callback")
	g.line("%s := c.Callback(%d, %s, %d, %d, %t)", callback, from.param, from.slot, api.Size(f.Params), api.Size(f.Results), f.ReturnsError)
	var params, results []string
	for range f.Params {
		params = append(params, g.local("p"))
	}
	for range f.Results {
		results = append(results, g.local("r"))
	}
	allParams, allResults, outcome := params, results, "_"
	if f.TakesContext {
		allParams = append([]string{"_"}, params...)
	}
	if f.ReturnsError {
		allResults, outcome = append(results, "err"), "err"
	}
	g.line("%s := func%s {", v, g.signature(t.Go.Underlying().(*types.Signature), allParams, allResults))
	g.line("%s = %s.Invoke(func(out *call.Results, slot call.Slot) {", outcome, callback)
	for i, p := range f.Params {
		g.write(p.Type, at("slot", p.Offset), params[i])
	}
	g.line("}, func(c *call.Call, slot call.Slot) {")
	var values []string
	for _, r := range f.Results {
		values = append(values, g.read(r.Type, source{slot: at("slot", r.Offset), param: from.param, owned: true, readOnly: from.readOnly}))
	}
	for i, value := range values {
		g.line("if c.OK() {\n%s = %s\n}", results[i], value)
	}
	g.line("})\nreturn\n}")
}

// write puts value in slot.
func (g *goFile) write(t *api.Type, slot, value string) {
	switch t.Kind {
	case api.Scalar:
		if t.IsHalf() {
			value += ".Float32()"
		}
		g.line("call.Put(%s, %s)", slot, value)
	case api.String:
		g.line("out.String(%s, string(%s))", slot, value)
	case api.Array:
		g.line("out.Array(%s, %s)", slot, value)
	case api.In, api.Out:
		g.line("out.Lent(%s, %s)", slot, value)
	case api.Object:
		g.line("call.PutObject(out, %s, %s)", slot, value)
	case api.Struct:
		for _, field := range t.Fields {
			g.write(field.Type, at(slot, field.Offset), value+"."+field.GoName)
		}
	case api.Pointer:
		target := g.local("target")
		g.line("if %s != nil {\n%s := out.Pointer(%s, %d)", value, target, slot, t.Elem.Size())
		g.write(t.Elem, target, "(*"+value+")")
		g.line("}")
	case api.Bytes, api.List:
		g.writeList(t.Elem, slot, value)
	case api.Map:
		entries, list := g.local("entries"), "Entries"
		if key, ok := t.Fields[0].Type.Go.Underlying().(*types.Basic); ok && key.Info()&types.IsOrdered != 0 {
			list = "SortedEntries"
		}
		g.line("%s := call.%s(%s)", entries, list, value)
		g.writeList(&api.Type{Kind: api.Struct, Fields: t.Fields}, slot, entries)
	}
}

func (g *goFile) writeList(element *api.Type, slot, value string) {
	if element.Kind == api.Scalar && !element.IsHalf() {
		g.line("call.PutNumbers(out, %s, %s)", slot, value)
		return
	}
	first, step, i := g.local("first"), g.local("step"), g.local("i")
	g.line("%s, %s := out.List(%s, len(%s), %d)\nfor %s := range %[4]s {", first, step, slot, value, element.Size(), i)
	g.write(element, fmt.Sprintf("%s.At(%s*%s)", first, i, step), value+"["+i+"]")
	g.line("}")
}

func (g *goFile) dtype(name string) string { return g.use(module+"/dlpack", "dlpack") + "." + name }

// halfFrom names the function that rounds a float32 to t.
func (g *goFile) halfFrom(t *api.Type) string {
	half := t.Go.(*types.Named).Obj()
	from := map[string]string{"Float16": "Fromfloat32", "BFloat16": "BFloat16From"}[half.Name()]
	return g.use(half.Pkg().Path(), half.Pkg().Name()) + "." + from
}
