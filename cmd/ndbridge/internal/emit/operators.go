package emit

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ndbridge/ndbridge/cmd/ndbridge/internal/api"
)

// describeOperator adds an operator's entries to its description.
func (p *pythonFile) describeOperator(d *dict, f *api.Function, indent string) {
	var declared []string
	for _, result := range f.Declared {
		var entry dict
		for _, text := range [][2]string{{"name", result.Name}, {"dtype", result.DType}, {"type_parameter", result.TypeParam}, {"like", result.Like}} {
			if text[1] != "" {
				entry.set(text[0], strconv.Quote(text[1]))
			}
		}
		if result.Like == "" {
			entry.set("axes", "["+strings.Join(pythonFormulas(result.Axes), ", ")+"]")
		}
		if result.Returned {
			entry.set("returned", "True")
		}
		if result.Saved {
			entry.set("saved", "True")
		}
		declared = append(declared, entry.String())
	}
	d.set("declared", "["+strings.Join(declared, ", ")+"]")
	d.set("digest", strconv.Quote(f.Digest))
	if f.Backward != nil {
		d.set("backward", p.description(f.Backward, "function", indent+"    "))
	}
}

func pythonFormulas(formulas []api.Formula) (texts []string) {
	for _, f := range formulas {
		switch {
		case f.Op != "":
			texts = append(texts, fmt.Sprintf("(%q, %s)", f.Op, strings.Join(pythonFormulas(f.Operands), ", ")))
		case f.IsParam:
			texts = append(texts, fmt.Sprintf(`("parameter", %q)`, f.Name))
		case f.Name != "":
			texts = append(texts, strconv.Quote(f.Name))
		default:
			texts = append(texts, fmt.Sprint(f.Number))
		}
	}
	return texts
}

// operatorParam returns the fields of a call.Param that only an operator's has.
func operatorParam(f *api.Function, p api.Field) (fields string) {
	if i := slices.IndexFunc(f.Declared, func(d api.DeclaredResult) bool { return !d.Returned && d.Name == p.Name }); i >= 0 {
		fields += fmt.Sprintf(", Result: %d", i+1)
	}
	if slices.Contains(f.Batched, p.Name) {
		fields += ", Batched: true"
	}
	return fields
}

// operator writes the Operator of a call.Function.
func (g *goFile) operator(f *api.Function) {
	g.line("Operator: &call.Operator{\nDigest: %q,\nIsBackward: %t,\nTakesBatch: %t,\nWritesArguments: %t,\nHasGPUBody: %t,\nIsStaged: %t,\nResults: []call.Result{",
		f.Digest, f.Forward != nil, f.Batched != nil, f.WritesArguments(), f.TakesStream || f.HasGPUBodies, f.IsStaged)
	for _, result := range f.Declared {
		g.line("{Name: %q, DType: %s, Returned: %t, Overwritten: %t},", result.Name, g.dtypeOrAny(f.ComputedDType(result)), result.Returned, result.Overwritten)
	}
	g.line("},\nShapes: func(s *call.Shapes) {")
	for i, p := range f.Params {
		if p.Type.IsTensor() && !f.IsResult(p) {
			g.ifPresent(p, fmt.Sprintf("s.Match(%d, %s, %s)", i, slotOf(p), g.dtypeOrAny(p.Type.DType())))
		}
	}
	g.line("if !s.OK() {\nreturn\n}")
	for i, result := range f.Declared {
		g.resultShape(f, i, result)
	}
	g.line("},\n},")
}

func slotOf(p api.Field) string { return at("s.Arguments()", p.Offset) }

func (g *goFile) ifPresent(p api.Field, statements string) {
	if p.Optional {
		statements = fmt.Sprintf("if !%s.IsNull() {\n%s\n}", slotOf(p), statements)
	}
	g.line("%s", statements)
}

func (g *goFile) resultShape(f *api.Function, index int, result api.DeclaredResult) {
	if result.Like != "" {
		// Go is only given the argument if the backward function names it.
		if i := slices.IndexFunc(f.Params, func(p api.Field) bool { return p.Source == result.Like && !p.IsGradient }); i >= 0 {
			g.ifPresent(f.Params[i], fmt.Sprintf("s.Begin(%d)\ns.Like(%s)", index, slotOf(f.Params[i])))
		}
		return
	}
	g.line("s.Begin(%d)", index)
	for _, axis := range result.Axes {
		switch {
		case axis.Name == "_":
			g.line("s.AnyAxis()")
		case strings.HasSuffix(axis.Name, "..."):
			giver := f.FirstWith(axis.Name)
			g.line("s.Ellipsis(%d, %s)", giver, slotOf(f.Params[giver]))
		default:
			g.line("s.Axis(%s)", g.length(f, axis))
		}
	}
}

// length returns the Go expression for a formula.
func (g *goFile) length(f *api.Function, axis api.Formula) string {
	switch {
	case axis.Op != "":
		return fmt.Sprintf("s.Compute(%s, %q, %s)", g.length(f, axis.Operands[0]), axis.Op, g.length(f, axis.Operands[1]))
	case axis.IsParam:
		p := f.Params[slices.IndexFunc(f.Params, func(p api.Field) bool { return p.Name == axis.Name })]
		return fmt.Sprintf("int64(call.Get[%s](%s))", g.typeName(p.Type.Go), slotOf(p))
	case axis.Name != "":
		return fmt.Sprintf("s.Length(%d)", slices.Index(f.Lengths, axis.Name)+1)
	}
	return fmt.Sprint(axis.Number)
}

// operand returns the slot from which an operator reads a tensor.
func (g *goFile) operand(t *api.Type, from source) string {
	role := "call.Read"
	if t.Kind == api.Out || from.isResult {
		role = "call.Written"
	}
	if t.TypeParam != "" {
		role += " | call.Generic"
	}
	if t.OnGPU {
		role += " | call.OnGPU"
	}
	return fmt.Sprintf("c.Operand(%d, %s, %s, %s)", from.param, from.slot, g.dtypeOrAny(t.DType()), role)
}

func (g *goFile) dtypeOrAny(name string) string {
	if name == "" {
		return "0"
	}
	return g.dtype(name)
}
