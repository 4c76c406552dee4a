package api

import (
	"go/constant"
	"go/types"
	"strings"
)

// readConstants takes every exported constant. It runs once all other names are known.
func (l *loader) readConstants(s *sourcePackage) {
	owners := map[string]string{} // Go's names, by Python's.
	for _, c := range s.Classes {
		owners[c.Name] = c.Go.Obj().Name()
	}
	for _, t := range l.structs {
		if t.Home == s.Package {
			owners[t.Name] = t.Name
		}
	}
	for _, d := range s.declarations {
		object, ok := s.types.Scope().Lookup(d.name).(*types.Const)
		if !ok {
			continue
		}
		c := Constant{Name: strings.ToUpper(SnakeCase(d.name)), Doc: d.doc, Position: d.position, Value: ofKind(object.Val(), object.Type())}
		if other, taken := owners[c.Name]; taken {
			l.report(d.position, sameName(other, d.name, c.Name))
		}
		owners[c.Name] = d.name
		s.Constants = append(s.Constants, c)
	}
}

// ofKind returns value as the kind of number that t is. It is unknown if t cannot hold it.
func ofKind(value constant.Value, t types.Type) constant.Value {
	switch info := t.Underlying().(*types.Basic).Info(); {
	case info&types.IsInteger != 0:
		return constant.ToInt(value)
	case info&types.IsFloat != 0:
		return constant.ToFloat(value)
	case info&types.IsComplex != 0:
		return constant.ToComplex(value)
	}
	return value
}
