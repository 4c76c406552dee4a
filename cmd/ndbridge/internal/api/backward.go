package api

import (
	"cmp"
	"errors"
	"fmt"
	"go/token"
	"go/types"
	"slices"
	"strings"
)

const backwardDirective = "//ndbridge:backward"

// readBackwards joins each backward function of s to its forward one. That may itself be a
// backward function, whose own gives the second derivative.
func (l *loader) readBackwards(s *sourcePackage) {
	hadProblems, read := len(l.problems) > 0, map[*declaration]error{}
	var extend func(forward *Function, chain []*declaration)
	extend = func(forward *Function, chain []*declaration) {
		for _, d := range s.declarations {
			earlier, isRepeat := read[d]
			if !d.isBackward || strings.TrimSpace(d.forward) != forward.GoName || earlier != nil {
				continue
			}
			if read[d] = errors.New("it would be its own derivative: write one more function, which may call it"); !slices.Contains(chain, d) {
				read[d] = l.readBackward(s, d, forward, isRepeat)
			}
			if read[d] == nil {
				extend(forward.Backward, append(slices.Clip(chain), d))
			}
		}
	}
	for _, f := range s.Functions {
		// One that is exported as a plain function is differentiated only as a backward function.
		if f.IsOperator || !s.declaration(f.GoName).isBackward {
			extend(f, nil)
		}
	}
	for _, d := range s.declarations {
		err, found := read[d]
		if name := strings.TrimSpace(d.forward); d.isBackward && !found {
			// Otherwise what is wrong with the forward function is reported.
			forward := s.declaration(name)
			if isReported := forward != nil && (forward.exported && hadProblems || read[forward] != nil); !isReported {
				err = fmt.Errorf("this package exports no function %q: write one Go name, as in %s RMSNorm", name, backwardDirective)
			}
		}
		if err != nil {
			l.report(d.position, fmt.Errorf("%s: %w", d.name, err))
		}
	}
}

func (l *loader) readBackward(s *sourcePackage, d *declaration, forward *Function, isRepeat bool) error {
	object, ok := s.types.Scope().Lookup(d.name).(*types.Func)
	if !ok || !token.IsExported(d.name) {
		return errors.New("only a function whose name starts with a capital can be a backward function: move the directive to one")
	}
	if err := forward.checkDifferentiable(); err != nil {
		return err
	}
	backward, err := l.function(s.Package, nil, object, &declaration{doc: d.doc, position: d.position, settings: pointerDefaults(object)})
	if err != nil {
		return err
	}
	if len(backward.Results) > 0 {
		return errors.New("a backward function returns only an error: fill a parameter named <argument>Grad")
	}
	for _, instance := range backward.Instances() {
		if err := instance.follow(forward); err != nil {
			return err
		}
		instance.IsRepeat = d.exported || isRepeat
	}
	for _, instance := range forward.Instances() {
		if err := backward.checkServes(instance); err != nil {
			return err
		}
	}
	forward.Backward = backward
	return nil
}

// pointerDefaults stands in for the directive of a function that follows another. A pointer is
// only allowed with a default, which is that other function's business.
func pointerDefaults(object *types.Func) (defaults string) {
	for param := range object.Signature().Params().Variables() {
		if _, isPointer := param.Type().Underlying().(*types.Pointer); isPointer && param.Name() != "" && !isStream(param.Type()) {
			defaults += " " + param.Name() + "=nil"
		}
	}
	return defaults
}

func (f *Function) checkDifferentiable() error {
	switch {
	case len(f.Declared) == 0:
		return fmt.Errorf("%s declares no result: add one to its directive, as in -> y=[n]", f.GoName)
	case f.Backward != nil:
		return fmt.Errorf("%s has the backward function %s already: remove one", f.GoName, f.Backward.GoName)
	}
	for _, p := range f.Params {
		t := p.Type
		if t.Kind == List || t.Kind == Pointer {
			t = t.Elem
		}
		if t.Kind != Scalar && t.Kind != String && !t.IsTensor() {
			return fmt.Errorf("a framework cannot record the parameter %s of %s: take only tensors, numbers, bools, strings and slices of these", p.GoName, f.GoName)
		}
	}
	return nil
}

// role is what a parameter of a backward function is to the forward one.
type role struct {
	of         Field
	isResult   bool
	isGradient bool
}

func (f *Function) roleOf(p Field) (r role, ok bool) {
	find := func(name string) bool {
		for _, field := range slices.Concat(f.Params, f.Results) {
			// A keyword of Python gains an underscore, which its gradient lacks.
			if strings.TrimSuffix(field.Name, "_") == strings.TrimSuffix(name, "_") {
				r.of, r.isResult = field, slices.ContainsFunc(f.Declared, func(d DeclaredResult) bool { return d.Name == field.Name })
				return true
			}
		}
		return false
	}
	name, isGradient := strings.CutSuffix(p.Name, "_grad")
	if find(p.Name) {
		// If f is a backward function, xGrad may be its own, or the gradient of its x.
		isFilled := p.Type.Kind == Out || p.Type.Kind == Array && r.isResult
		if f.isGradientOfArgument(p.Name) && isFilled {
			r.isGradient = find(name)
		}
		return r, true
	}
	r.isGradient = isGradient
	ok = isGradient && find(name) && r.of.Type.IsTensor()
	return r, ok
}

func (f *Function) isGradientOfArgument(name string) bool {
	name, ok := strings.CutSuffix(name, "_grad")
	return ok && slices.ContainsFunc(f.Arguments(), func(p Field) bool { return strings.TrimSuffix(p.Name, "_") == name && p.Type.IsTensor() })
}

// follow makes f an operator whose results are the gradients of forward's arguments.
func (f *Function) follow(forward *Function) error {
	f.Forward, f.IsOperator = forward, true
	for i := range f.Params {
		p := &f.Params[i]
		r, ok := forward.roleOf(*p)
		if !ok {
			return fmt.Errorf("%s means nothing to %s: name one of its parameters or results, or add Grad to the name of one that is a tensor", p.GoName, forward.GoName)
		}
		p.Source, p.IsGradient, p.Optional, p.Keywords = r.of.Name, r.isGradient, r.of.Optional, nil
		p.Pattern = f.inherit(r.of.Pattern, forward)
		switch kind := p.Type.Innermost().Kind; {
		case r.isGradient && !r.isResult && r.of.Type.Kind == Out:
			return fmt.Errorf("%s writes %s in place, so it has no gradient: remove %s", forward.GoName, r.of.GoName, p.GoName)
		case r.isGradient && !r.isResult && p.Type.Kind != Out && p.Type.Kind != Array:
			return fmt.Errorf("%s is for Go to fill: make it an ndarray.Out or an *ndarray.Array", p.GoName)
		case r.isGradient && !r.isResult:
			f.Declared = append(f.Declared, DeclaredResult{Name: p.Name, TypeParam: p.Type.TypeParam, Like: r.of.Name})
		case kind == Out:
			return fmt.Errorf("%s is only for Go to read: make it an ndarray.In", p.GoName)
		}
	}
	switch {
	case len(f.Declared) == 0:
		return fmt.Errorf("it fills no gradient: add an ndarray.Out named <argument>Grad, for an argument of %s", forward.GoName)
	case !slices.ContainsFunc(f.Arguments(), func(p Field) bool { return p.IsGradient }):
		return fmt.Errorf("it takes the gradient of no result: add an ndarray.In named %sGrad", cmp.Or(forward.DeclaredField(forward.Declared[0]).GoName, forward.Declared[0].Name))
	}
	return nil
}

// inherit returns a pattern of forward's for use in f, which may lack what a formula needs.
func (f *Function) inherit(pattern []string, forward *Function) []string {
	pattern = slices.Clone(pattern)
	for i, axis := range pattern {
		switch {
		case slices.Contains(f.Lengths, axis), isEllipsis(axis), IsNumber(axis):
		case slices.Contains(forward.Lengths, axis):
			f.Lengths = append(f.Lengths, axis)
		default:
			pattern[i] = "_"
		}
	}
	return pattern
}

// IsNumber reports whether an entry of a pattern is a fixed length.
func IsNumber(axis string) bool { return strings.Trim(axis, "0123456789") == "" }

// checkServes looks for an instance of f whose types are those of one instance of its forward function.
func (f *Function) checkServes(forward *Function) error {
	var first error
	for _, instance := range f.Instances() {
		err := instance.checkTypes(forward)
		if err == nil {
			return nil
		}
		if first == nil || slices.Equal(instance.DTypes(), forward.DTypes()) {
			first = err
		}
	}
	// An instance for integers is never differentiated.
	if len(forward.TypeArgs) > 0 && !slices.ContainsFunc(f.Declared, func(d DeclaredResult) bool {
		return mayHaveGradient(forward.Params[indexOf(forward.Params, d.Like)].Type)
	}) {
		return nil
	}
	return first
}

func mayHaveGradient(t *Type) bool {
	return t.Kind == Array || strings.Contains(t.DType(), "Float") || strings.Contains(t.DType(), "Complex")
}

func (f *Function) checkTypes(forward *Function) error {
	for _, p := range f.Params {
		r, _ := forward.roleOf(p)
		want, got := r.of.Type, p.Type
		if p.IsGradient && len(forward.TypeArgs) == 0 && !mayHaveGradient(want) {
			return fmt.Errorf("%s of %s is %s, which has no gradient: remove %s", r.of.Name, forward.GoName, goType(want), p.GoName)
		}
		if !agree(want, got) {
			return fmt.Errorf("%s is %s, but %s of %s is %s: give them one type", p.GoName, goType(got), r.of.Name, forward.GoName, goType(want))
		}
	}
	return nil
}

// agree reports whether a value of the forward function can be passed as one of the backward.
func agree(forward, backward *Type) bool {
	switch {
	case forward.Kind == List && backward.Kind == List:
		return agree(forward.Elem, backward.Elem)
	case !forward.IsTensor() || !backward.IsTensor():
		return types.Identical(forward.Go, backward.Go)
	}
	return forward.Kind == Array || backward.Kind == Array || types.Identical(forward.Element, backward.Element)
}

func goType(t *Type) string {
	if t.Element != nil {
		return "a tensor of " + strings.ToLower(t.DType())
	}
	return types.TypeString(t.Go, (*types.Package).Name)
}
