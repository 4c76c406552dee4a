package api

import (
	"fmt"
	"go/types"
	"slices"
	"strconv"
)

// function describes a function, or with class a method.
func (l *loader) function(p *Package, class *Class, object *types.Func, d *declaration) (*Function, error) {
	text, results, isOperator := cutArrow(d.settings)
	settings, err := parseSettings(text)
	if err != nil {
		return nil, err
	}
	describe := func(signature *types.Signature, typeArgs []types.Type) (*Function, error) {
		f := &Function{
			Name: pythonName(object.Name()), GoName: object.Name(), Doc: d.doc, Position: d.position,
			Package: p, Class: class, TypeArgs: typeArgs, IsOperator: isOperator,
		}
		if class != nil {
			f.Params = []Field{{Name: "self", Type: class.object()}}
		}
		if err := l.readSignature(f, signature, place{function: f, fromPython: true, mustBeNamed: true}); err != nil {
			return nil, err
		}
		f.chooseKeywords()
		if err := f.apply(settings, object.Pkg()); err != nil || !isOperator {
			return f, err
		}
		return f, f.declare(results, object.Signature().TypeParams(), object.Pkg())
	}
	if object.Signature().TypeParams().Len() > 0 {
		return instantiate(object.Signature(), describe)
	}
	return describe(object.Signature(), nil)
}

// readSignature fills in f, whose parameters are at the given place.
func (l *loader) readSignature(f *Function, signature *types.Signature, params place) error {
	f.Variadic = signature.Variadic()
	results := params
	results.fromPython, results.mustBeNamed = !params.fromPython, params.inCallback
	if err := l.readResults(f, slices.Collect(signature.Results().Variables()), results); err != nil {
		return err
	}
	return l.readParams(f, slices.Collect(signature.Params().Variables()), params)
}

func (l *loader) readParams(f *Function, params []*types.Var, at place) error {
	if f.TakesContext = len(params) > 0 && isNamed(params[0].Type(), "context", "Context"); f.TakesContext {
		params = params[1:]
	}
	params, err := f.takeStream(params, at)
	if err != nil {
		return err
	}
	at.mayBePointer = true
	for i, param := range params {
		field := Field{Name: pythonName(param.Name()), GoName: param.Name()}
		switch field.Name {
		case "", "_":
			field.Name = "arg" + strconv.Itoa(i)
		case "self":
			field.Name += "_"
		}
		if field.Type, err = l.typeOf(param.Type(), at); err != nil {
			return fmt.Errorf("parameter %s: %w", field.Name, err)
		}
		if f.Params, err = appendDistinct(f.Params, field); err != nil {
			return err
		}
	}
	layOut(f.Params)
	if i := indexOf(f.Params, "framework"); i >= 0 && f.GivesTensors() {
		if j := indexOf(f.Params, "framework_"); j >= 0 {
			return sameName(f.Params[i].GoName, f.Params[j].GoName, "framework_")
		}
		f.Params[i].Name += "_"
	}
	return nil
}

func (l *loader) readResults(f *Function, results []*types.Var, at place) error {
	if f.ReturnsError = len(results) > 0 && isError(results[len(results)-1].Type()); f.ReturnsError {
		results = results[:len(results)-1]
	}
	at.mayBePointer = false
	for i, result := range results {
		field := Field{Name: SnakeCase(result.Name())}
		if field.Name == "" || field.Name == "_" {
			field.Name = "result"
			if len(results) > 1 {
				field.Name += strconv.Itoa(i)
			}
		}
		var err error
		if len(results) == 1 && isSequence(result.Type()) && !at.inCallback {
			field.Type, err = l.iteratorOf(result.Type(), at)
		} else {
			field.Type, err = l.typeOf(result.Type(), at)
		}
		if err != nil {
			return fmt.Errorf("result %d: %w", i+1, err)
		}
		f.Results = append(f.Results, field)
	}
	layOut(f.Results)
	return nil
}

// chooseKeywords sets the Keywords of each struct parameter.
func (f *Function) chooseKeywords() {
	uses := map[string]int{"self": 1}
	if f.GivesTensors() {
		uses["framework"]++
	}
	fieldsOf := func(p Field) []Field {
		if t := p.Type.Target(); t.Kind == Struct {
			return t.Fields
		}
		return nil
	}
	for _, p := range f.Params {
		uses[p.Name]++
		for _, field := range fieldsOf(p) {
			uses[field.Name]++
		}
	}
	for i, p := range f.Params {
		f.Params[i].Keywords = slices.DeleteFunc(slices.Clone(fieldsOf(p)), func(field Field) bool { return uses[field.Name] > 1 })
	}
}

func indexOf(fields []Field, name string) int {
	return slices.IndexFunc(fields, func(f Field) bool { return f.Name == name })
}

func appendDistinct(fields []Field, field Field) ([]Field, error) {
	if i := indexOf(fields, field.Name); i >= 0 {
		return nil, sameName(fields[i].GoName, field.GoName, field.Name)
	}
	return append(fields, field), nil
}

func sameName(first, second, both string) error {
	return fmt.Errorf("%s and %s both become %s: rename one", first, second, both)
}
