package api

import (
	"errors"
	"fmt"
	"go/types"
	"regexp"
	"slices"
	"strings"
)

// DeclaredResult is a tensor that a directive names after "->". The caller's framework
// allocates it, unless the function returns it.
type DeclaredResult struct {
	Name     string // Of the parameter, or of the Go result.
	Returned bool
	// At most one of these is set. An array with neither is like the first tensor argument.
	DType, TypeParam string
	Axes             []Formula
	Like             string // In a backward function, the argument whose gradient this is.
	Saved            bool   // Whether only the backward function gets it.
	Overwritten      bool   // Whether Go writes every element.
}

var (
	upToArrow      = regexp.MustCompile(`^((?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|` + "`[^`]*`" + `|[^"'` + "`" + `])*?)->`)
	declaredSyntax = regexp.MustCompile(`^(?:([\pL\pN_]+)=)?([\pL\pN_]*)\[([^\[\]]*)\][\s,]*`)

	declarableDTypes = strings.Fields(`Bool Int8 Int16 Int32 Int64 Uint8 Uint16 Uint32 Uint64
		Float16 BFloat16 Float32 Float64 Complex64 Complex128`)
)

// cutArrow splits a directive at the "->" that is not within quotes.
func cutArrow(text string) (settings, results string, found bool) {
	if match := upToArrow.FindStringSubmatch(text); match != nil {
		return match[1], text[len(match[0]):], true
	}
	return text, "", false
}

// declare reads text such as `y=[...,d] int64[_]`, once the settings have been applied.
func (f *Function) declare(text string, generic *types.TypeParamList, home *types.Package) error {
	var entries [][]string
	for text = strings.TrimSpace(text); text != ""; {
		entry := declaredSyntax.FindStringSubmatch(text)
		if entry == nil {
			return fmt.Errorf("cannot read %q: after ->, write parameters that Go fills, as in y=[n,4], or arrays that it returns, as in int64[_]; defaults go before it", text)
		}
		entries, text = append(entries, entry), text[len(entry[0]):]
		if err := f.addDeclared(entry[1], entry[2], generic); err != nil {
			return fmt.Errorf("result %s: %w", strings.TrimRight(entry[0], " \t,"), err)
		}
	}
	// Only now is it known which parameters are arguments.
	for i, entry := range entries {
		if err := f.readAxes(&f.Declared[i], entry[3], home); err != nil {
			return fmt.Errorf("result %s: %w", strings.TrimRight(entry[0], " \t,"), err)
		}
	}
	if f.returnedCount() < len(f.Results) {
		return errors.New("it has a -> and returns something that is not declared there: declare each *ndarray.Array, as in int64[_], and give a number as a parameter with the pattern []")
	}
	return f.checkDTypesFollow(generic)
}

func (f *Function) returnedCount() (count int) {
	for _, d := range f.Declared {
		if d.Returned {
			count++
		}
	}
	return count
}

func (f *Function) addDeclared(name, dtype string, generic *types.TypeParamList) error {
	var d DeclaredResult
	known := strings.ToLower(strings.Join(declarableDTypes, ", "))
	switch {
	case slices.Contains(typeParamNames(generic), dtype):
		d.TypeParam = dtype
	case dtype == "" || slices.Contains(strings.Split(known, ", "), dtype):
		d.DType = dtype
	default:
		return fmt.Errorf("%s is not a dtype: use a type parameter or one of %s", dtype, known)
	}
	var err error
	if i := slices.IndexFunc(f.Params, func(p Field) bool { return name != "" && (p.GoName == name || p.Name == name) }); i >= 0 {
		err = f.declareParam(&d, f.Params[i])
	} else {
		err = f.declareReturned(&d, name)
	}
	f.Declared = append(f.Declared, d)
	return err
}

func (f *Function) declareParam(d *DeclaredResult, p Field) error {
	d.Name = p.Name
	switch {
	case p.Type.Kind != Out && p.Type.Kind != Array:
		return fmt.Errorf("Go cannot fill %s: make it an ndarray.Out or an *ndarray.Array", p.GoName) //nolint:staticcheck // A name.
	case f.IsResult(p):
		return fmt.Errorf("%s is declared twice: remove one", p.GoName)
	case p.Pattern != nil || p.Optional:
		return fmt.Errorf("%s has a pattern or a default before the ->: remove that", p.GoName)
	case p.Type.Kind == Array:
		return nil
	}
	own := DeclaredResult{Name: p.Name, TypeParam: p.Type.TypeParam}
	if own.TypeParam == "" {
		own.DType = strings.ToLower(p.Type.DType())
	}
	if written := d.DType + d.TypeParam; written != "" && written != own.DType+own.TypeParam {
		return fmt.Errorf("%s holds %s: remove the dtype", p.GoName, own.DType+own.TypeParam)
	}
	*d = own
	return nil
}

func (f *Function) declareReturned(d *DeclaredResult, name string) error {
	next := f.returnedCount()
	switch {
	case name != "" && (next == len(f.Results) || f.Results[next].Name != SnakeCase(name)):
		return errors.New("there is no such parameter: use a parameter's name")
	case next == len(f.Results) || f.Results[next].Type.Kind != Array:
		return errors.New("the function returns no *ndarray.Array for it: return one, or name a parameter, as in y=[n]")
	case d.DType+d.TypeParam == "":
		return errors.New("a returned array needs its dtype, as in int64[_]")
	case indexOf(f.Params, f.Results[next].Name) >= 0:
		return fmt.Errorf("%s names both a parameter and a result: rename one", f.Results[next].Name)
	}
	d.Name, d.Returned = f.Results[next].Name, true
	return nil
}

// checkDTypesFollow refuses a result whose dtype the arguments leave open.
func (f *Function) checkDTypesFollow(generic *types.TypeParamList) error {
	arguments := f.Arguments()
	for _, name := range typeParamNames(generic) {
		if !slices.ContainsFunc(arguments, func(p Field) bool { t := p.Type.Innermost(); return t.IsTensor() && t.TypeParam == name }) {
			return fmt.Errorf("only a result has the type %s, so no argument decides it: give the result a fixed type", name)
		}
	}
	for _, d := range f.Declared {
		if d.DType+d.TypeParam == "" && !slices.ContainsFunc(arguments, func(p Field) bool { return p.Type.Innermost().IsTensor() && !p.Optional }) {
			return fmt.Errorf("no tensor argument gives %s a dtype: write one, as in %[1]s=float32[n]", d.Name)
		}
	}
	return nil
}

func typeParamNames(generic *types.TypeParamList) (names []string) {
	for param := range generic.TypeParams() {
		names = append(names, param.Obj().Name())
	}
	return names
}

// IsResult reports whether a parameter of f is a declared result.
func (f *Function) IsResult(p Field) bool {
	return slices.ContainsFunc(f.Declared, func(d DeclaredResult) bool { return !d.Returned && d.Name == p.Name })
}

// IsSaved reports whether a parameter of f is a result that Python's callers do not get.
func (f *Function) IsSaved(p Field) bool {
	return slices.ContainsFunc(f.Declared, func(d DeclaredResult) bool { return d.Saved && d.Name == p.Name })
}

// WritesArguments reports whether f has an Out that is no result.
func (f *Function) WritesArguments() bool {
	return Contains(f.Arguments(), func(t *Type) bool { return t.Kind == Out })
}

// ComputedDType names the dtype in which Go gives a result, as package dlpack does. It is
// empty if that is the dtype of an argument.
func (f *Function) ComputedDType(d DeclaredResult) string {
	if t := f.DeclaredField(d).Type; t.Kind != Array {
		return t.DType()
	}
	if i := slices.IndexFunc(f.TypeArgs, func(t types.Type) bool { return typeParamOf(t) == d.TypeParam }); i >= 0 {
		return (&Type{Element: f.TypeArgs[i]}).DType()
	}
	if i := slices.IndexFunc(declarableDTypes, func(name string) bool { return strings.ToLower(name) == d.DType }); i >= 0 {
		return declarableDTypes[i]
	}
	return ""
}

// Arguments returns the parameters that Python passes.
func (f *Function) Arguments() []Field { return slices.DeleteFunc(slices.Clone(f.Params), f.IsResult) }

// DeclaredField returns the parameter or the Go result that d stands for.
func (f *Function) DeclaredField(d DeclaredResult) Field {
	if d.Returned {
		return f.Results[indexOf(f.Results, d.Name)]
	}
	return f.Params[indexOf(f.Params, d.Name)]
}

// AsCalled returns f as Python's callers see it, which is f itself unless it is an operator.
func (f *Function) AsCalled() *Function {
	if !f.IsOperator {
		return f
	}
	var all []*Function
	for _, instance := range f.Instances() {
		called := *instance
		called.Params, called.Results = instance.Arguments(), nil
		for _, d := range instance.Declared {
			if !d.Saved {
				called.Results = append(called.Results, instance.DeclaredField(d))
			}
		}
		all = append(all, &called)
	}
	all[0].instances = all
	return all[0]
}
