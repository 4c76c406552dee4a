package api

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"go/ast"
	"hash"
	"slices"
	"strings"
)

// trait is a directive that says more of an operator or a backward function.
type trait struct {
	directive string
	words     []string
}

const (
	savedDirective      = "//ndbridge:saved"
	overwritesDirective = "//ndbridge:overwrites"
	vmapDirective       = "//ndbridge:vmap"
)

func cutTrait(comment *ast.Comment) (trait, bool) {
	for _, directive := range []string{savedDirective, overwritesDirective, vmapDirective, stagedDirective} {
		if rest, ok := cutDirective(comment, directive); ok {
			return trait{directive, strings.Fields(strings.ReplaceAll(rest, ",", " "))}, true
		}
	}
	return trait{}, false
}

// finishOperators applies the traits, once each operator has its backward function.
func (l *loader) finishOperators(s *sourcePackage) {
	hadProblems, used := len(l.problems) > 0, map[*declaration]bool{}
	var finish func(f *Function, prefix string)
	finish = func(f *Function, prefix string) {
		if f == nil || !f.IsOperator {
			return
		}
		d := s.declaration(prefix + f.GoName)
		if d == nil { // A method that an embedded type brings.
			d = new(declaration)
		}
		for _, instance := range f.Instances() {
			if err := instance.applyTraits(d.traits, f.Backward); err != nil && !used[d] {
				l.report(d.position, fmt.Errorf("%s: %w", d.name, err))
				break
			}
		}
		used[d] = true
		finish(f.Backward, "")
		f.setDigest()
	}
	for _, f := range s.Functions {
		finish(f, "")
	}
	for _, c := range s.Classes {
		for _, method := range c.Methods {
			finish(method, c.Go.Obj().Name()+".")
		}
	}
	for _, d := range s.declarations {
		if mayBeReported := hadProblems && (d.exported || d.isBackward); len(d.traits) > 0 && !used[d] && !mayBeReported {
			l.report(d.position, fmt.Errorf("%s: %s is only for an operator or a backward function: declare results after ->, or remove it", d.name, d.traits[0].directive))
		}
	}
}

func (f *Function) applyTraits(traits []trait, backward *Function) error {
	f.Batched = f.batchedParams(false)
	f.IsStaged = f.Forward != nil && f.Forward.IsStaged && !f.TakesStream && !f.HasGPUBodies
	for _, t := range traits {
		var err error
		switch t.directive {
		case vmapDirective:
			err = f.chooseVmap(strings.Join(t.words, " "))
		case stagedDirective:
			err = f.stage(t.words)
		case overwritesDirective:
			err = f.markResults(t.words, (*DeclaredResult).overwrite)
		case savedDirective:
			err = f.markResults(t.words, func(d *DeclaredResult) error { return d.save(backward) })
		}
		if err != nil {
			return fmt.Errorf("%s: %w", t.directive, err)
		}
	}
	if len(f.Declared) > 0 && !slices.ContainsFunc(f.Declared, func(d DeclaredResult) bool { return !d.Saved }) {
		return fmt.Errorf("%s: the caller would get no result: leave one out", savedDirective)
	}
	return nil
}

func (f *Function) markResults(names []string, mark func(*DeclaredResult) error) error {
	if len(names) == 0 {
		return errors.New("it names nothing: add the name of each result that it is true of")
	}
	for _, name := range names {
		i := slices.IndexFunc(f.Declared, func(d DeclaredResult) bool { return d.Name == name || d.Name == pythonName(name) })
		if i < 0 {
			return fmt.Errorf("%s is no result: name one that follows ->, or a gradient that Go fills", name)
		}
		if err := mark(&f.Declared[i]); err != nil {
			return err
		}
	}
	return nil
}

func (d *DeclaredResult) overwrite() error {
	if d.Returned {
		return fmt.Errorf("%s is allocated by Go: leave it out", d.Name)
	}
	d.Overwritten = true
	return nil
}

func (d *DeclaredResult) save(backward *Function) error {
	if d.Like != "" {
		return fmt.Errorf("%s is a gradient: leave it out", d.Name)
	}
	if backward == nil || !slices.ContainsFunc(backward.Params, func(p Field) bool { return p.Source == d.Name && !p.IsGradient }) {
		return fmt.Errorf("no backward function takes %s: give one a parameter of that name", d.Name)
	}
	d.Saved = true
	return nil
}

func (f *Function) chooseVmap(choice string) error {
	switch choice {
	case "each":
		f.Batched = nil
	case "batch":
		if f.Batched = f.batchedParams(true); f.Batched == nil {
			return errors.New("the patterns cannot take a batch: start those of an argument and of every result with the same ..., and take no slice of tensors and no other Out")
		}
	default:
		return errors.New("write each, for a call on each item, or batch, for one call on them all")
	}
	return nil
}

// batchedParams returns the parameters whose leading ... stands for independent items, or nil.
// That is taken to be so of [...,d], but of a bare [...] only if it has been promised: such a
// function may as well sum over all of its elements.
func (f *Function) batchedParams(isPromised bool) (names []string) {
	if len(f.Declared) == 0 || len(f.Results) > 0 || f.WritesArguments() {
		return nil
	}
	first := f.DeclaredField(f.Declared[0]).Pattern
	if len(first) == 0 || !isEllipsis(first[0]) || f.Forward != nil && !slices.Contains(f.Forward.Batched, f.Declared[0].Like) {
		return nil
	}
	run, arguments, hasItems := first[0], 0, isPromised || f.Forward != nil
	for _, p := range f.Params {
		switch at := slices.Index(p.Pattern, run); {
		case !p.Type.IsTensor() && Contains([]Field{p}, (*Type).IsTensor), at > 0, at < 0 && f.IsResult(p):
			return nil
		case at == 0:
			if names = append(names, p.Name); !f.IsResult(p) {
				arguments, hasItems = arguments+1, hasItems || len(p.Pattern) > 1
			}
		}
	}
	// Nothing says that two arguments with an unnamed ... have the same one.
	if !hasItems || run == "..." && arguments > 1 && f.Forward == nil && !isPromised {
		return nil
	}
	return names
}

func (f *Function) setDigest() {
	sum := sha256.New()
	for _, instance := range f.Instances() {
		instance.writeDeclaration(sum)
	}
	if f.Backward != nil {
		fmt.Fprintln(sum, f.Backward.Digest)
	}
	for _, instance := range f.Instances() {
		instance.Digest = fmt.Sprintf("%.8x", sum.Sum(nil))
	}
}

func (f *Function) writeDeclaration(to hash.Hash) {
	fmt.Fprintln(to, f.Key(), f.Declared, f.Batched, f.IsStaged, f.TakesStream, len(f.GPUBodies), f.Borrows())
	for _, p := range f.Inputs() {
		t, fallback := p.Type.Innermost(), ""
		if p.Default != nil {
			fallback = p.Default.ExactString()
		}
		fmt.Fprintln(to, p.Name, t.DType(), t.TypeParam, p.Pattern == nil, p.Pattern, fallback, p.Optional, p.Source, p.IsGradient)
	}
}
