package pickle

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// builtins makes the plain data for which some protocol has no instruction.
var builtins = map[string]Func{
	"builtins.bytearray":      newBytes,
	"builtins.bytes":          newBytes,
	"builtins.complex":        func(parts []any) (any, error) { return &List{slices.Clone(parts)}, nil },
	"builtins.dict":           newDict,
	"builtins.frozenset":      NewList,
	"builtins.getattr":        getAttribute,
	"builtins.list":           NewList,
	"builtins.set":            NewList,
	"collections.Counter":     newDict,
	"collections.OrderedDict": newDict,
	"collections.defaultdict": func([]any) (any, error) { return &Dict{}, nil },
	"collections.deque":       NewList,
	"_codecs.encode":          encodeLatin1,
	"copyreg.__newobj__":      newInstance,
	"copyreg._reconstructor":  reconstruct,
}

func findBuiltin(name string) Func {
	if describe := describer(name); describe != nil {
		return func(args []any) (any, error) { return newObject(name, describe(args)), nil }
	}
	return builtins[name]
}

// python2Names are still written by protocols 0 to 2.
var python2Names = map[string]string{"__builtin__": "builtins", "copy_reg": "copyreg", "long": "int", "unicode": "str", "xrange": "range"}

// NewList stands in for a class that takes its items, if it has any, as one list.
func NewList(args []any) (any, error) {
	items := &List{}
	if len(args) > 0 {
		if err := Scan(args, &items); err != nil {
			return nil, err
		}
	}
	return &List{slices.Clone(items.Items)}, nil
}

// newDict takes a dict or, as from Python 2's OrderedDict, a list of pairs.
func newDict(args []any) (any, error) {
	d := &Dict{}
	if len(args) == 0 {
		return d, nil
	} else if other, ok := args[0].(*Dict); ok {
		return &Dict{Items: slices.Clone(other.Items)}, nil
	}
	var pairs *List
	if err := Scan(args, &pairs); err != nil {
		return nil, err
	}
	for _, item := range pairs.Items {
		pair, ok := item.(*List)
		if !ok || len(pair.Items) != 2 {
			return nil, errors.New("want pairs of a key and a value")
		}
		d.Items = append(d.Items, pair.Items...)
	}
	return d, nil
}

// getAttribute is how a pickle may name a nested class, or a member of an enum.
func getAttribute(args []any) (any, error) {
	var outer *Global
	var name string
	if Scan(args, &outer, &name) != nil {
		return newObject("builtins.getattr", args), nil
	}
	return &Global{Name: outer.Name + "." + name}, nil
}

// newInstance takes a class and its arguments.
func newInstance(args []any) (any, error) {
	var class *Global
	if err := Scan(args, &class); err != nil {
		return nil, err
	} else if strings.HasPrefix(class.Name, "copyreg.") {
		return nil, errNotAFunction
	}
	return class.apply(args[1:])
}

// reconstruct is how protocols 0 and 1 make an object. It takes a class, its built-in
// base, and its value as an instance of that.
func reconstruct(args []any) (any, error) {
	if err := Scan(args, nil, nil, nil); err != nil {
		return nil, err
	}
	class, _ := args[0].(*Global)
	isUnknown := class != nil && class.Call == nil
	if d, ok := args[2].(*Dict); ok && isUnknown {
		return &Object{Class: class.Name, Items: slices.Clone(d.Items)}, nil
	} else if list, ok := args[2].(*List); ok && isUnknown {
		return newObject(class.Name, list.Items), nil
	} else if args[2] == nil {
		return newInstance(args[:1])
	}
	return newInstance([]any{args[0], args[2]})
}

func newBytes(args []any) (any, error) {
	data := []byte{}
	if len(args) == 0 {
		return data, nil
	} else if len(args) == 2 {
		return encodeLatin1(args)
	}
	err := Scan(args, &data)
	return data, err
}

// encodeLatin1 is how protocols 0 to 2 spell bytes.
func encodeLatin1(args []any) (any, error) {
	var text, encoding string
	if err := Scan(args, &text, &encoding); err != nil {
		return nil, err
	} else if encoding != "latin1" && encoding != "latin-1" {
		return nil, fmt.Errorf("the encoding is %.40q, want latin1", encoding)
	}
	data := make([]byte, 0, len(text))
	for _, character := range text {
		if character > 0xff {
			return nil, errors.New("the text is not latin1")
		}
		data = append(data, byte(character))
	}
	return data, nil
}
