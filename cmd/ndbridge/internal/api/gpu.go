package api

import (
	"errors"
	"fmt"
	"go/token"
	"go/types"
	"slices"
	"strings"
)

const (
	cudaPath        = ndarrayPath + "/cuda"
	gpuDirective    = "//ndbridge:cuda"
	stagedDirective = "//ndbridge:staged"
)

func isStream(t types.Type) bool {
	pointer, ok := types.Unalias(t).(*types.Pointer)
	return ok && isNamed(pointer.Elem(), cudaPath, "Stream")
}

// takeStream returns the parameters that follow a stream, which the caller does not pass.
func (f *Function) takeStream(params []*types.Var, at place) ([]*types.Var, error) {
	if f.TakesStream = len(params) > 0 && isStream(params[0].Type()) && !at.inCallback; !f.TakesStream {
		return params, nil
	}
	if f.TakesContext || f.Iterator() != nil {
		return nil, errors.New("a function that takes a stream only queues work: take no context, and return no iterator")
	}
	return params[1:], nil
}

// gpuTensorOf gives a cuda.In or a cuda.Out.
func gpuTensorOf(t *types.Named, at place) (*Type, error) {
	isListed := len(at.within) == 1 && isSlice(at.within[0])
	switch {
	case at.inCallback || !at.fromPython || len(at.within) > 0 && !isListed:
		return nil, unsupported(t, "it can only be a parameter, or an element of a slice that is one")
	case !at.function.TakesStream:
		return nil, unsupported(t, "it is ready only on the caller's stream; make a *cuda.Stream the first parameter")
	}
	tensor := tensorOf(map[string]Kind{"In": In, "Out": Out}[t.Obj().Name()], t)
	tensor.OnGPU = true
	return tensor, nil
}

func isSlice(t types.Type) bool {
	_, ok := t.Underlying().(*types.Slice)
	return ok
}

// readGPUBodies joins each function of s that has the cuda directive to the one that it names.
func (l *loader) readGPUBodies(s *sourcePackage) {
	hadProblems := len(l.problems) > 0
	for _, d := range s.declarations {
		if !d.isGPUBody {
			continue
		}
		name, found := strings.TrimSpace(d.gpuBodyOf), false
		var err error
		for _, f := range s.Functions {
			for ; f != nil && err == nil; f = f.Backward {
				if f.GoName == name {
					found, err = true, l.readGPUBody(s, d, f)
				}
			}
		}
		if !found && (!hadProblems || s.declaration(name) == nil) {
			err = fmt.Errorf("this package has no exported or backward function %q: write one Go name, as in %s Cube", name, gpuDirective)
		}
		if err != nil {
			l.report(d.position, fmt.Errorf("%s: %w", d.name, err))
		}
	}
}

func (l *loader) readGPUBody(s *sourcePackage, d *declaration, host *Function) error {
	object, ok := s.types.Scope().Lookup(d.name).(*types.Func)
	switch {
	case !ok || !token.IsExported(d.name):
		return errors.New("only a function whose name starts with a capital can be a GPU body: move the directive to one")
	case host.TakesStream:
		return fmt.Errorf("%s runs on a GPU already: remove the directive", host.GoName)
	case host.TakesContext || host.Iterator() != nil:
		return fmt.Errorf("%s takes a context or returns an iterator, which a GPU body cannot: export this function by itself", host.GoName)
	}
	body, err := l.function(s.Package, nil, object, &declaration{doc: d.doc, position: d.position, settings: pointerDefaults(object)})
	if err != nil {
		return err
	}
	if !body.TakesStream {
		return errors.New("a GPU body runs on its caller's stream: make a *cuda.Stream the first parameter")
	}
	for _, instance := range host.Instances() {
		instance.HasGPUBodies = true
	}
	for _, instance := range body.Instances() {
		instance.IsRepeat = d.exported || host.IsRepeat
		if err := host.addGPUBody(instance); err != nil {
			return err
		}
	}
	return nil
}

// addGPUBody gives one instance of a body to the instance of f that has its types. Failing that,
// a body for 16-bit floats goes to the instance for float32, which is the one that gets them.
func (f *Function) addGPUBody(body *Function) (first error) {
	for _, mayNarrow := range []bool{false, true} {
		for _, host := range f.Instances() {
			twin, err := host.twin(body, mayNarrow)
			if err == nil {
				return host.attach(twin, mayNarrow)
			}
			if first == nil || slices.Equal(host.DTypes(), body.DTypes()) {
				first = err
			}
		}
	}
	return first
}

func (f *Function) attach(twin *Function, isNarrow bool) error {
	for _, other := range f.GPUBodies {
		if slices.EqualFunc(other.Params, twin.Params, func(a, b Field) bool { return a.Type.Innermost().DType() == b.Type.Innermost().DType() }) {
			return fmt.Errorf("%s has the GPU body %s for these dtypes already: remove one", f.GoName, other.GoName)
		}
	}
	if isNarrow {
		f.GPUBodies = slices.Insert(f.GPUBodies, 0, twin)
	} else {
		f.GPUBodies = append(f.GPUBodies, twin)
	}
	return nil
}

// twin returns body with all that is declared of f, so that it reads the same arguments.
func (f *Function) twin(body *Function, mayNarrow bool) (*Function, error) {
	names := func(g *Function) (names []string) {
		for _, p := range g.Params {
			names = append(names, p.GoName)
		}
		return names
	}
	if !slices.Equal(names(f), names(body)) || f.Variadic != body.Variadic {
		return nil, fmt.Errorf("after the stream, want the parameters of %s: %s", f.GoName, strings.Join(names(f), ", "))
	}
	if !slices.EqualFunc(f.Results, body.Results, func(a, b Field) bool { return types.Identical(a.Type.Go, b.Type.Go) }) {
		return nil, fmt.Errorf("it must return what %s does, but for an error", f.GoName)
	}
	twin := *f
	twin.Name, twin.GoName, twin.Doc, twin.Position = body.Name, body.GoName, body.Doc, body.Position
	twin.TypeArgs, twin.ReturnsError, twin.IsRepeat = body.TypeArgs, body.ReturnsError, body.IsRepeat
	twin.Host, twin.TakesStream, twin.GPUBodies, twin.instances, twin.Params = f, true, nil, nil, slices.Clone(f.Params)
	for i, p := range f.Params {
		t := standIn(p.Type, body.Params[i].Type, mayNarrow && f.IsOperator)
		switch {
		case t == nil:
			return nil, fmt.Errorf("%s is %s, but in %s it is %s: give them one type, with cuda.In for ndarray.In and cuda.Out for ndarray.Out",
				p.GoName, goName(body.Params[i].Type), f.GoName, goName(p.Type))
		case p.Type.Innermost().Kind == Array && t.Innermost().Kind != Array && (t.Innermost().Kind == Out) == f.OnlyReads(p):
			return nil, fmt.Errorf("%s must be a cuda.In if %s only reads it, and otherwise a cuda.Out", p.GoName, f.GoName)
		}
		twin.Params[i].Type = t
	}
	return &twin, nil
}

func goName(t *Type) string {
	if t.Element != nil {
		return fmt.Sprintf("%s.%s[%s]", t.Go.(*types.Named).Obj().Pkg().Name(), t.Go.(*types.Named).Obj().Name(), strings.ToLower(t.DType()))
	}
	return goType(t)
}

// standIn returns the body's type if it can read an argument of the host's type, or else nil.
func standIn(host, body *Type, mayNarrow bool) *Type {
	t := *body
	t.TypeParam = host.TypeParam
	mayNarrow = mayNarrow && host.TypeParam != ""
	switch {
	case host.Kind == List && body.Kind == List:
		if t.Elem = standIn(host.Elem, body.Elem, mayNarrow); t.Elem == nil {
			return nil
		}
	case body.OnGPU && host.Kind == Array:
	case body.OnGPU && host.Kind == body.Kind:
		isNarrowed := mayNarrow && host.DType() == "Float32" && isHalf(body.Element)
		if !types.Identical(host.Element, body.Element) && !isNarrowed {
			return nil
		}
	case mayNarrow && body.IsHalf() && host.Code() == body.Code():
	case !types.Identical(host.Go, body.Go):
		return nil
	}
	return &t
}

// stage has an operator and its derivatives get host copies of tensors that are on a GPU.
func (f *Function) stage(words []string) error {
	switch {
	case len(words) > 0:
		return errors.New("it takes no words: remove them")
	case f.TakesStream || f.HasGPUBodies:
		return errors.New("it runs on a GPU already: remove the directive")
	}
	f.IsStaged = true
	return nil
}

// OnGPUs returns what runs when f is called on a GPU, for all of its instances.
func (f *Function) OnGPUs() (all []*Function) {
	for _, instance := range f.Instances() {
		if all = append(all, instance.GPUBodies...); instance.TakesStream {
			all = append(all, instance)
		}
	}
	return all
}

// Borrows reports whether f runs on a GPU, and all its tensors there are in the stream's order alone.
func (f *Function) Borrows() bool {
	bodies := f.OnGPUs()
	return bodies != nil && !slices.ContainsFunc(bodies, func(body *Function) bool {
		return Contains(slices.Concat(body.Params, body.Results), func(t *Type) bool { return t.Kind == Array || t.Kind == Callback })
	})
}

// FollowsGPU reports whether the parameter at an index is on the GPU when a call of f is.
func (f *Function) FollowsGPU(index int) bool {
	return f.IsStaged || slices.ContainsFunc(f.OnGPUs(), func(body *Function) bool { return body.Params[index].Type.Innermost().OnGPU })
}
