package api

import (
	"fmt"
	"go/types"
	"slices"
	"strings"
)

// Property is an exported field of a class.
type Property struct {
	Name     string
	Get, Set *Function // Set is nil if the field can only be read.
}

// readProperties takes the fields that Python can hold, and leaves out the others.
func (l *loader) readProperties(c *Class) {
	owners := map[string]string{"close": "the method Close"} // Go's names, by Python's.
	for _, method := range c.Methods {
		owners[method.Name] = "the method " + method.GoName
	}
	for _, field := range selectableFields(c.Go, c.Go) {
		isPlain := l.isPlain(field.Type(), nil)
		if !isPlain && !l.isHeldByReference(field.Type()) {
			continue
		}
		// The function names a struct that has no name of its own.
		at := place{function: &Function{GoName: c.Name + field.Name(), Package: c.Package}, mayBePointer: true}
		t, err := l.typeOf(field.Type(), at)
		if err != nil {
			continue
		}
		name, title := pythonName(field.Name()), "the field "+field.Name()
		if other, taken := owners[name]; taken {
			l.report(c.Position, sameName(other, title, name))
		}
		owners[name] = title
		if t.Kind == Object && c.Immutable && c.Save == nil {
			l.report(c.Position, fmt.Errorf("%s is immutable, but could be changed through %s: do not export that, or add MarshalBinary and UnmarshalBinary", c.Name, title))
		}
		p := Property{Name: name, Get: c.implied(Getter, "get_"+name, field.Name(), c.receiver(), []Field{{Name: "value", Type: t}})}
		at.fromPython, at.mustBeNamed = true, true
		if isPlain && l.canImport(field.Type()) {
			if t, err := l.typeOf(field.Type(), at); err == nil {
				value := Field{Name: "value", Type: t, Optional: t.CanBeNil()}
				p.Set = c.implied(Setter, "set_"+name, field.Name(), append(c.receiver(), value), nil)
			}
		}
		c.Properties = append(c.Properties, p)
	}
}

// selectableFields returns the exported fields of part, which is class or is embedded in
// it. As with methods, only a type of the same package adds its own.
func selectableFields(class *types.Named, part types.Type) (selectable []*types.Var) {
	fields, ok := part.Underlying().(*types.Struct)
	if !ok {
		return nil
	}
	for field := range fields.Fields() {
		if found, _, _ := types.LookupFieldOrMethod(class, false, nil, field.Name()); found == field {
			selectable = append(selectable, field)
		}
		if named, ok := types.Unalias(field.Type()).(*types.Named); ok && field.Embedded() && named.Obj().Pkg() == class.Obj().Pkg() {
			selectable = append(selectable, selectableFields(class, named)...)
		}
	}
	return selectable
}

// partsOf returns the types that a container holds.
func partsOf(t types.Type) (parts []types.Type) {
	switch t := t.Underlying().(type) {
	case *types.Slice:
		return []types.Type{t.Elem()}
	case *types.Pointer:
		return []types.Type{t.Elem()}
	case *types.Map:
		return []types.Type{t.Key(), t.Elem()}
	case *types.Struct:
		for field := range t.Fields() {
			parts = append(parts, field.Type())
		}
	}
	return parts
}

// isPlain reports whether a copy in Python has all of a value, and needs no class.
func (l *loader) isPlain(t types.Type, within []types.Type) bool {
	t = types.Unalias(t)
	if slices.Contains(within, t) || l.knownClass(t) != nil {
		return false
	}
	switch underlying := t.Underlying().(type) {
	case *types.Basic:
		return true
	case *types.Pointer:
		if hasExportedMethods(t) {
			return false
		}
	case *types.Struct:
		if slices.ContainsFunc(slices.Collect(underlying.Fields()), func(v *types.Var) bool { return !v.Exported() }) {
			return false
		}
	}
	parts := partsOf(t)
	return len(parts) > 0 && !slices.ContainsFunc(parts, func(part types.Type) bool { return !l.isPlain(part, append(within, t)) })
}

// isHeldByReference reports whether t points to an array, or to an object of a known class.
func (l *loader) isHeldByReference(t types.Type) bool {
	pointer, ok := types.Unalias(t).(*types.Pointer)
	return ok && (isNamed(pointer.Elem(), ndarrayPath, "Array") || l.knownClass(pointer.Elem()) != nil)
}

// canImport reports whether generated code is sure to reach the packages of a plain type.
func (l *loader) canImport(t types.Type) bool {
	if named, ok := types.Unalias(t).(*types.Named); ok {
		p := named.Obj().Pkg()
		if named.TypeArgs().Len() > 0 || l.sourceOf(p) == nil && slices.Contains(strings.Split(p.Path(), "/"), "internal") {
			return false
		}
	}
	return !slices.ContainsFunc(partsOf(t), func(part types.Type) bool { return !l.canImport(part) })
}
