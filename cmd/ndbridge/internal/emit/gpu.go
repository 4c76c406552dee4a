package emit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ndbridge/ndbridge/cmd/ndbridge/internal/api"
)

// gpuBodies writes the part of f's Body that serves a call on a GPU. The first body that has the
// tensors' dtypes runs. Failing that the last does, which widens them or words the refusal.
func (g *goFile) gpuBodies(f *api.Function) {
	g.line("if c.IsOnGPU() {")
	for i, body := range f.GPUBodies {
		if i == len(f.GPUBodies)-1 {
			g.body(body)
			break
		}
		var conditions []string
		for j, p := range body.Params {
			switch t, slot := p.Type.Innermost(), at("c.Arguments()", p.Offset); {
			case !t.OnGPU:
			case p.Type.Kind == api.List:
				conditions = append(conditions, fmt.Sprintf("c.HoldsEach(%d, %s, %s)", j, slot, g.dtype(t.DType())))
			default:
				conditions = append(conditions, fmt.Sprintf("c.Holds(%s, %s)", slot, g.dtype(t.DType())))
			}
		}
		g.line("if %s {", cmp.Or(strings.Join(conditions, " && "), "true"))
		g.body(body)
		g.line("return\n}")
	}
	if f.GPUBodies == nil {
		g.line("c.LacksGPUBody(%q)", strings.Join(f.DTypes(), ", "))
	}
	g.line("return\n}")
}

// describeGPU adds the entries of a function that can be called on a GPU to its description.
func describeGPU(d *dict, f *api.Function) {
	switch {
	case f.TakesStream:
		d.set("gpu", `"always"`)
	case f.IsStaged || f.OnGPUs() != nil:
		d.set("gpu", `"also"`)
	}
	if f.Borrows() {
		d.set("borrows", "True")
	}
	var halves []string
	for _, body := range f.OnGPUs() {
		for _, p := range body.Params {
			t := p.Type.Innermost()
			if name := strings.ToLower(t.DType()); t.TypeParam != "" && strings.HasSuffix(name, "float16") && !slices.Contains(halves, name) {
				halves = append(halves, name)
			}
		}
	}
	if halves != nil {
		d.set("gpu_halves", quoteAll(halves))
	}
}
