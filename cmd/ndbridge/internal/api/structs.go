package api

import (
	"fmt"
	"go/types"
	"slices"
	"strings"
)

// structOf describes a struct, which Python knows as a named tuple.
func (l *loader) structOf(t types.Type, underlying *types.Struct, at place) (*Type, error) {
	s := &Type{Kind: Struct, Go: t, Name: at.function.GoName + "Result", Home: at.function.Package}
	named, isNamed := t.(*types.Named)
	switch {
	case isNamed:
		name := []rune(named.Obj().Name())
		s.Name = avoidKeywords(strings.ToUpper(string(name[:1])) + string(name[1:]))
		if home := l.sourceOf(named.Obj().Pkg()); home != nil {
			d := home.declaration(named.Obj().Name())
			if s.Home, s.Doc = home.Package, d.doc; d.exported {
				return nil, unsupported(t, "its directive makes it a class; use a pointer to it, or remove the directive to get a named tuple")
			}
		}
	case at.mustBeNamed:
		if slices.ContainsFunc(slices.Collect(underlying.Fields()), func(v *types.Var) bool { return !v.Exported() }) {
			return nil, unsupported(t, "it has no name, and a field that is not exported; declare a type for it")
		}
		s.Name = at.function.GoName + "Argument"
	}
	// The fields of a known struct are read again, since what may cross depends on the place.
	if err := l.readFields(s, underlying, at); err != nil {
		return nil, err
	}
	s = l.register(s, at.function)
	s.IsInput, s.IsOutput = s.IsInput || at.fromPython, s.IsOutput || !at.fromPython
	return s, nil
}

func (l *loader) readFields(s *Type, underlying *types.Struct, at place) error {
	exported, err := exportedFields(s.Go, underlying)
	if err != nil {
		return err
	}
	at.mayBePointer, at.mustBeNamed = true, at.fromPython
	for _, field := range exported {
		t, err := l.typeOf(field.Type(), at)
		if err != nil {
			return fmt.Errorf("field %s.%s: %w", s.Name, field.Name(), err)
		}
		if s.Fields, err = appendDistinct(s.Fields, Field{Name: pythonName(field.Name()), GoName: field.Name(), Type: t}); err != nil {
			return err
		}
	}
	if len(layOut(s.Fields)) == 0 {
		return unsupported(s.Go, "it has no exported fields; use what it holds, or a pointer to a type with methods")
	}
	return nil
}

// exportedFields returns what another package can select in t from the given fields,
// which includes the fields of an unexported embedded struct.
func exportedFields(t types.Type, fields *types.Struct) (exported []*types.Var, err error) {
	for field := range fields.Fields() {
		if field.Exported() {
			if found, _, _ := types.LookupFieldOrMethod(t, false, nil, field.Name()); found == field {
				exported = append(exported, field)
			}
			continue
		}
		if !field.Embedded() {
			continue
		}
		switch inner := field.Type().Underlying().(type) {
		case *types.Struct:
			promoted, err := exportedFields(t, inner)
			if err != nil {
				return nil, err
			}
			exported = append(exported, promoted...)
		case *types.Pointer:
			if target, ok := inner.Elem().Underlying().(*types.Struct); ok && slices.ContainsFunc(slices.Collect(target.Fields()), (*types.Var).Exported) {
				return nil, unsupported(t, "it embeds a pointer, which may be nil; embed "+field.Name()+" by value")
			}
		}
	}
	return exported, nil
}

// register returns the known struct that s equals. Failing that, it gives s a name
// that is free in its module, or that of the same struct in another instance of f.
func (l *loader) register(s *Type, f *Function) *Type {
	for _, known := range l.structs {
		if known.Home == s.Home && types.Identical(known.Go, s.Go) && known.Code() == s.Code() {
			return known
		}
	}
	sibling := -1
	if named, ok := s.Go.(*types.Named); f.TypeArgs != nil && (!ok || named.TypeArgs().Len() > 0) {
		s.Variant = strings.Join(f.DTypes(), "_")
		sibling = slices.IndexFunc(l.structs, func(known *Type) bool {
			return known.Home == s.Home && known.Variant != s.Variant && sameDeclaration(known.Go, s.Go)
		})
	}
	if sibling >= 0 {
		s.Name = l.structs[sibling].Name
		for slices.ContainsFunc(l.structs, func(known *Type) bool { return known.Name == s.Name && known.Variant == s.Variant }) {
			s.Variant += "_"
		}
	}
	for sibling < 0 && l.isTaken(s) {
		s.Name += "_"
	}
	l.structs = append(l.structs, s)
	return s
}

// sameDeclaration reports whether two structs come from one place in the source.
func sameDeclaration(a, b types.Type) bool {
	first := func(t types.Type) *types.Var { return t.Underlying().(*types.Struct).Field(0).Origin() }
	return first(a) == first(b)
}

// isTaken reports whether the name of a struct means something else in its module.
func (l *loader) isTaken(s *Type) bool {
	home := l.sources[slices.IndexFunc(l.sources, func(source *sourcePackage) bool { return source.Package == s.Home })]
	if other, ok := home.types.Scope().Lookup(s.Name).(*types.TypeName); ok && !types.Identical(other.Type(), s.Go) {
		if named, ok := s.Go.(*types.Named); !ok || named.Obj() != other {
			return true
		}
	}
	return slices.ContainsFunc(l.structs, func(known *Type) bool { return known.Home == s.Home && known.Name == s.Name })
}
