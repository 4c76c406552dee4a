package ndfile

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/ndbridge/ndbridge/ndarray/ndfile/internal/pickle"
)

// The limits on a checkpoint's content. A value counts each time that it is referred to.
const (
	maxDepth = 100
	maxNames = 1_000_000
	maxText  = 100_000_000 // Bytes in names and plain values, of which a number counts 8.
)

// flattened is the content of a checkpoint under dotted names.
type flattened struct {
	tensors     []namedTensor
	plain       map[string]string
	isOneTensor bool

	wants   func(name string) bool
	names   map[string]bool
	extents map[any]extent // Of the values that hold others.
}

type namedTensor struct {
	*savedTensor
	name string
}

// flatten leaves out the tensors that are not wanted.
func flatten(root any, wants func(name string) bool) (*flattened, error) {
	f := &flattened{wants: wants, plain: map[string]string{}, names: map[string]bool{}, extents: map[any]extent{}}
	root, err := (&tidier{entered: map[any]int{}}).tidy(root, 0)
	if err == nil {
		_, err = f.measure(root, 0)
	}
	if err != nil {
		return nil, badFile("%w", err)
	}
	err = f.add(nil, root)
	_, isTensor := root.(*savedTensor)
	f.isOneTensor = isTensor && len(f.tensors) == 1 && f.extents[root].names == 1
	return f, err
}

// parts lists what a tidy value holds, by key or index. An object's arguments are not among them.
func parts(value any) iter.Seq2[any, any] {
	return func(yield func(key, part any) bool) {
		var items []any
		switch v := value.(type) {
		case *pickle.List:
			for i, item := range v.Items {
				if !yield(int64(i), item) {
					return
				}
			}
		case *pickle.Dict:
			items = v.Items
		case *pickle.Object:
			items = v.Items
		case *savedTensor:
			items = v.attributes
		}
		for pair := range slices.Chunk(items, 2) {
			if !yield(pair[0], pair[1]) {
				return
			}
		}
	}
}

// extent is what a value comes to when it is flattened.
type extent struct {
	names, text int
	depth       int
	isPlain     bool // It holds no dict or tensor, and so becomes one piece of text.
}

// measure visits each value once, however often it is referred to, so a few bytes
// that stand for billions of values are refused at once.
func (f *flattened) measure(value any, depth int) (extent, error) {
	e := extent{names: 1, text: 8, isPlain: true}
	switch v := value.(type) {
	case nil, bool, int64, float64:
		return e, nil
	case string:
		e.text = len(v) + 1
		return e, nil
	case []byte:
		e.text = len(v) + 1
		return e, nil
	case pickle.BigInt:
		e.text = len(v)
		return e, nil
	case *pickle.Global:
		e.text = len(v.Name)
		return e, nil
	}
	e, known := f.extents[value]
	if depth+e.depth > maxDepth {
		return e, errTooDeep
	} else if known {
		return e, nil
	}
	switch v := value.(type) {
	case *pickle.List:
		e.isPlain = true
	case *savedTensor:
		e.names = 1
	case *pickle.Object:
		args, err := f.measure(&v.Args, depth)
		if err != nil {
			return e, err
		}
		e = extent{args.names + 1, args.text + len(v.Class) + 20, args.depth, args.isPlain && len(v.Items) == 0}
	}
	keyText := 0
	for key, part := range parts(value) {
		k, err := f.measure(key, depth+1)
		if err != nil {
			return e, err
		}
		p, err := f.measure(part, depth+1)
		if err != nil {
			return e, err
		}
		if !k.isPlain { // It is flattened too, and a short key takes its place.
			p.names, p.text, k.text = p.names+k.names, p.text+k.text, 16
		}
		e.names, e.text, keyText = e.names+p.names, e.text+p.text, keyText+k.text*p.names
		e.depth, e.isPlain = max(e.depth, 1+k.depth, 1+p.depth), e.isPlain && p.isPlain
		if e.text > maxText || !e.isPlain && e.text+keyText > maxText {
			return e, fmt.Errorf("its names and plain values expand past the limit of %d bytes", maxText)
		} else if !e.isPlain && e.names > maxNames {
			return e, fmt.Errorf("it expands past the limit of %d names", maxNames)
		}
	}
	if e.isPlain {
		e.names, keyText = 1, 0
	}
	e.names, e.text = max(e.names, 1), e.text+keyText+2
	f.extents[value] = e
	return e, nil
}

func (f *flattened) isPlain(value any) bool {
	e, _ := f.measure(value, 0) // It has been measured before.
	return e.isPlain
}

// add takes a measured value that lies under these keys.
func (f *flattened) add(keys []string, value any) error {
	if f.isPlain(value) {
		return f.addLeaf(keys, value)
	}
	o, isObject := value.(*pickle.Object)
	if isObject && !f.isPlain(&o.Args) { // The arguments are then named as a tuple's items are.
		if err := f.add(keys, &o.Args); err != nil {
			return err
		}
		value = &pickle.Object{Class: o.Class, Items: o.Items}
	}
	count := 0
	for key, part := range parts(value) {
		var err error
		if f.isPlain(key) {
			err = f.add(append(keys, plainText(key)), part)
		} else { // As in an optimizer, whose keys are parameters.
			place := strconv.Itoa(count)
			err = cmp.Or(f.add(append(keys, place, "key"), key), f.add(append(keys, place, "value"), part))
		}
		if count++; err != nil {
			return err
		}
	}
	if _, isTensor := value.(*savedTensor); isTensor || isObject || count == 0 {
		return f.addLeaf(keys, value)
	}
	return nil
}

// addLeaf keeps a plain value that is not wanted too, since it has been read anyway.
func (f *flattened) addLeaf(keys []string, value any) error {
	name := strings.Join(keys, ".")
	t, isTensor := value.(*savedTensor)
	if wanted := f.wants(name); !wanted && (isTensor || f.names[name]) {
		return nil
	} else if f.names[name] {
		return badFile("two values have the dotted name %.200q. To leave them out, %s", name, chooseAdvice)
	}
	f.names[name] = true
	if _, isDict := value.(*pickle.Dict); isDict && len(keys) > 0 {
		f.plain[name] = "{}"
	} else if isTensor {
		if err := t.check(); err != nil {
			return unloadable(name, err)
		}
		f.tensors = append(f.tensors, namedTensor{t, name})
	} else if !isDict {
		f.plain[name] = plainText(value)
	}
	return nil
}
