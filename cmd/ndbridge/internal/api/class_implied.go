package api

import (
	"go/types"
	"slices"
)

// Implied is the job of a function that a class has although no directive asks for it.
type Implied int

// The jobs. A Getter's or a Setter's GoName is that of the field.
const (
	Declared Implied = iota
	Getter
	Setter
	Saver    // Calls MarshalBinary.
	Snapshot // Calls MarshalBinary, and returns an array over its bytes.
	Restorer // Calls UnmarshalBinary on a zero value, and returns that.
)

func (c *Class) receiver() []Field { return []Field{{Name: "self", Type: c.object()}} }

func (c *Class) implied(job Implied, name, goName string, params, results []Field) *Function {
	return &Function{
		Name: name, GoName: goName, Position: c.Position, Package: c.Package, Class: c, Implied: job,
		Params: layOut(params), Results: layOut(results), ReturnsError: job != Getter && job != Setter,
	}
}

// Implied returns the functions behind the properties of c, and those that carry its state.
func (c *Class) Implied() []*Function {
	all := []*Function{c.Save, c.Snapshot, c.Restore}
	for _, p := range c.Properties {
		all = append(all, p.Get, p.Set)
	}
	return slices.DeleteFunc(all, func(f *Function) bool { return f == nil })
}

func (c *Class) method(name string) *Function {
	if i := slices.IndexFunc(c.Methods, func(f *Function) bool { return f.Name == name }); i >= 0 {
		return c.Methods[i]
	}
	return nil
}

// HasLen reports whether c has a method Len that returns an integer.
func (c *Class) HasLen() bool {
	t := c.soleResult("len")
	return t != nil && t.Kind == Scalar && t.Scalar.Python == "int"
}

// HasString reports whether c has a method String that returns text.
func (c *Class) HasString() bool {
	t := c.soleResult("string")
	return t != nil && t.Kind == String
}

// soleResult returns the result of a method that takes no argument, or nil.
func (c *Class) soleResult(name string) *Type {
	if f := c.method(name); f != nil && len(f.Params) == 1 && len(f.Results) == 1 {
		return f.Results[0].Type
	}
	return nil
}

// readState finds MarshalBinary and UnmarshalBinary, whether or not they are exported.
func (c *Class) readState() {
	bytes, failure := types.NewSlice(types.Typ[types.Byte]), types.Universe.Lookup("error").Type()
	if !c.coversState("MarshalBinary", nil, []types.Type{bytes, failure}) ||
		!c.coversState("UnmarshalBinary", []types.Type{bytes}, []types.Type{failure}) {
		return
	}
	element := &Type{Kind: Scalar, Go: bytes.Elem(), Scalar: scalars[types.Byte]}
	state := []Field{{Name: "state", Type: &Type{Kind: Bytes, Go: bytes, Elem: element}}}
	c.Save = c.implied(Saver, "save_state", "MarshalBinary", c.receiver(), state)
	c.Save.Doc = "Returns what MarshalBinary does."
	c.Snapshot = c.implied(Snapshot, "snapshot", "MarshalBinary", c.receiver(), []Field{{Name: "state", Type: &Type{Kind: Array}}})
	c.Restore = c.implied(Restorer, "from_state", "UnmarshalBinary", state, []Field{{Name: "result", Type: c.object()}})
	c.Restore.Doc = "Makes an object of a saved state, which may be another process's."
}

// coversState reports whether c has such a method for the whole of its value. One that an
// embedded time.Time promotes, say, would lose the other fields.
func (c *Class) coversState(name string, params, results []types.Type) bool {
	selection := types.NewMethodSet(c.object().Go).Lookup(nil, name)
	if selection == nil {
		return false
	}
	var holder types.Type = c.Go
	for range len(selection.Index()) - 1 {
		fields := partsOf(holder)
		if len(fields) != 1 || types.IsInterface(fields[0]) {
			return false
		}
		if _, isPointer := fields[0].Underlying().(*types.Pointer); isPointer {
			return false // It is nil in the zero value.
		}
		holder = fields[0]
	}
	are := func(got *types.Tuple, want []types.Type) bool {
		return slices.EqualFunc(slices.Collect(got.Variables()), want, func(v *types.Var, t types.Type) bool { return types.Identical(v.Type(), t) })
	}
	signature := selection.Obj().(*types.Func).Signature()
	return !signature.Variadic() && are(signature.Params(), params) && are(signature.Results(), results)
}
