package api

import (
	"errors"
	"fmt"
	"go/types"
	"slices"
	"strings"
)

// knownClass returns the class that t has become, or nil.
func (l *loader) knownClass(t types.Type) *Class {
	if i := slices.IndexFunc(l.classes, func(c *Class) bool { return c.Go == types.Unalias(t) }); i >= 0 {
		return l.classes[i]
	}
	return nil
}

func (l *loader) classOf(s *sourcePackage, named *types.Named) *Class {
	if c := l.knownClass(named); c != nil {
		return c
	}
	name := named.Obj().Name()
	d := s.declaration(name)
	c := &Class{Name: avoidKeywords(name), Doc: d.doc, Position: d.position, Go: named, Package: s.Package}
	l.classes, s.Classes = append(l.classes, c), append(s.Classes, c)
	return c
}

func (c *Class) object() *Type { return &Type{Kind: Object, Go: types.NewPointer(c.Go), Class: c} }

// readMethods takes every exported method, unless only methods have the directive.
func (l *loader) readMethods(c *Class) {
	s, name := l.sourceOf(c.Go.Obj().Pkg()), c.Go.Obj().Name()
	own := s.declaration(name)
	onlyMarked := !own.exported && slices.ContainsFunc(s.declarations, func(d *declaration) bool {
		return d.exported && strings.HasPrefix(d.name, name+".")
	})
	for selection := range types.NewMethodSet(types.NewPointer(c.Go)).Methods() {
		method := selection.Obj().(*types.Func)
		d := s.declaration(receiverName(method) + "." + method.Name())
		if d == nil || method.Pkg() != s.types {
			d = &declaration{position: own.position}
		}
		var err error
		switch {
		case method.Name() == "Close":
			err = checkClose(method.Signature())
		// What a foreign field promotes, such as a mutex's Lock, is not the type's own API.
		case !method.Exported(), onlyMarked && !d.exported, method.Pkg() != s.types:
		default:
			var f *Function
			if f, err = l.function(c.Package, c, method, d); err == nil {
				c.Methods = append(c.Methods, f)
			} else if !d.exported {
				err = fmt.Errorf("%w; or write %s above the wanted methods only, and not above the type", err, exportDirective)
			}
		}
		if err != nil {
			l.report(d.position, fmt.Errorf("%s.%s: %w", name, method.Name(), err))
		}
	}
	slices.SortStableFunc(c.Methods, func(f, g *Function) int { return f.Position.Offset - g.Position.Offset })
	l.checkDistinct(c.Methods)
}

// receiverName names the type that declares a method, which may be an embedded one.
func receiverName(method *types.Func) string {
	t := types.Unalias(method.Signature().Recv().Type())
	if pointer, ok := t.(*types.Pointer); ok {
		t = types.Unalias(pointer.Elem())
	}
	if named, ok := t.(*types.Named); ok {
		return named.Obj().Name()
	}
	return ""
}

func checkClose(signature *types.Signature) error {
	results := signature.Results()
	if signature.Params().Len() > 0 || results.Len() > 1 || results.Len() == 1 && !isError(results.At(0).Type()) {
		return errors.New("close() calls this method with no arguments: declare Close() or Close() error")
	}
	return nil
}

// chooseConstructor takes NewT or New. It exports one that has no directive if the
// class could not be made otherwise. Failing that, the class starts as its zero value.
func (l *loader) chooseConstructor(c *Class) {
	s, name := l.sourceOf(c.Go.Obj().Pkg()), c.Go.Obj().Name()
	returned := l.isReturned(c)
	for _, candidate := range []string{"New" + name, "New"} {
		maker, ok := s.types.Scope().Lookup(candidate).(*types.Func)
		if !ok || candidate == "New" && !c.isMadeBy(maker) {
			continue
		}
		if d := s.declaration(candidate); !d.exported && (!returned || candidate != "New" && s.declaration(name).exported) {
			returned = true
			if err := l.addFunction(s, maker, d); err != nil {
				l.report(d.position, fmt.Errorf("%s, the constructor of %s: %w", candidate, name, err))
			}
		}
		for _, f := range s.Functions {
			if f.GoName == candidate && len(f.Results) == 1 && f.Results[0].Type.Class == c {
				c.Constructor = f
				return
			}
		}
	}
	if !returned {
		c.Constructor = &Function{
			Name: "new_" + SnakeCase(c.Name), Package: c.Package,
			Results: []Field{{Name: "result", Type: c.object()}},
		}
	}
}

func (c *Class) isMadeBy(f *types.Func) bool {
	results := f.Signature().Results()
	return results.Len() > 0 && types.Identical(results.At(0).Type(), c.object().Go)
}

// isReturned reports whether anything exported gives a c, other than its own methods.
func (l *loader) isReturned(c *Class) (returned bool) {
	for _, s := range l.sources {
		for _, f := range s.All() {
			results := f.Results
			if it := f.Iterator(); it != nil {
				results = it.Next.Results
			}
			Walk(results, func(t *Type) { returned = returned || t.Class == c && f.Class != c })
		}
	}
	return returned
}
