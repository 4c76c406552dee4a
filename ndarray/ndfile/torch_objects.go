package ndfile

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ndbridge/ndbridge/ndarray/ndfile/internal/pickle"
)

// tidier prepares a pickle's values for being flattened, in place. Afterwards attributes
// count as items, no value stands in for another, and none contains itself.
type tidier struct {
	objects int         // How many are among the values that hold the current one.
	entered map[any]int // That number for each of those values, and finished for the rest.
	items   int
}

const (
	finished = -1
	// cycleText replaces an object's reference to what holds it, such as its parent.
	cycleText = "<cycle>"
)

var errTooDeep = fmt.Errorf("it contains itself, or is nested deeper than the limit of %d levels", maxDepth)

// tidy returns what is to take the place of the value.
func (t *tidier) tidy(value any, depth int) (any, error) {
	switch v := value.(type) {
	case *numPyDType:
		return &pickle.Object{Class: "numpy.dtype", Args: pickle.List{Items: []any{v.descr()}}}, nil
	case *pickle.List, *pickle.Dict, *pickle.Object, *savedTensor:
	default:
		return value, nil
	}
	if depth > maxDepth {
		return nil, errTooDeep
	} else if v, ok := value.(*savedTensor); ok && v.standsFor != nil {
		return t.tidy(v.standsFor[0], depth+1)
	}
	if objects, met := t.entered[value]; objects == finished {
		return value, nil
	} else if met && objects == t.objects {
		return nil, errTooDeep
	} else if met {
		return cycleText, nil
	}
	t.entered[value] = t.objects
	if _, ok := value.(*pickle.Object); ok {
		t.objects++
		defer func() { t.objects-- }()
	}
	for _, items := range gather(value) {
		if t.items += len(items); t.items > 2*pickle.MaxSteps { // Many objects may share one state.
			return nil, errors.New("its objects have more attributes than the limit on steps allows")
		}
		for i, item := range items {
			var err error
			if items[i], err = t.tidy(item, depth+1); err != nil {
				return nil, err
			}
		}
	}
	t.entered[value] = finished
	return value, nil
}

// gather puts a value's attributes among its items, and returns all that it holds.
func gather(value any) [2][]any {
	switch v := value.(type) {
	case *pickle.List:
		return [2][]any{v.Items}
	case *pickle.Dict:
		if v.Attributes != nil {
			attributes := v.Attributes.Items
			// A state dict starts with this one, which has the versions of its modules' classes.
			if len(attributes) > 0 && attributes[0] == "_metadata" {
				attributes = attributes[2:]
			}
			v.Items = withAttributes(v.Items, attributes)
		}
		return [2][]any{v.Items}
	case *pickle.Object:
		v.Items = withAttributes(v.Items, objectAttributes(v))
		return [2][]any{v.Args.Items, v.Items}
	case *savedTensor:
		v.attributes = slices.Clone(v.attributes)
		return [2][]any{v.attributes}
	}
	return [2][]any{}
}

// withAttributes leaves out those that repeat an item, as in a dict whose keys are also
// its attributes.
func withAttributes(items, attributes []any) []any {
	if len(attributes) == 0 {
		return items
	}
	byKey := map[string]any{}
	for pair := range slices.Chunk(items, 2) {
		if key, ok := pair[0].(string); ok {
			byKey[key] = pair[1]
		}
	}
	for pair := range slices.Chunk(attributes, 2) {
		key, isText := pair[0].(string)
		if item, found := byKey[key]; !found || !isText {
			items = append(items, pair...)
		} else if _, isBytes := item.([]byte); isBytes || item != pair[1] {
			items = append(items, "__dict__", &pickle.Dict{Items: slices.Clone(pair)})
		}
	}
	return items
}

// objectAttributes returns names and values. A state is usually a dict of them, or a pair of
// such dicts if the class has slots.
func objectAttributes(o *pickle.Object) []any {
	if o.State == nil || o.State == any(o) {
		return nil
	} else if d, ok := o.State.(*pickle.Dict); ok {
		return moduleAttributes(d.Items)
	}
	ordinary, slots := &pickle.Dict{}, &pickle.Dict{}
	if pair, ok := o.State.(*pickle.List); ok && len(pair.Items) == 2 && pickle.Scan(pair.Items, nil, &slots) == nil &&
		(pair.Items[0] == nil || pickle.Scan(pair.Items, &ordinary) == nil) {
		return slices.Concat(ordinary.Items, slots.Items)
	}
	return []any{"state", o.State}
}

// moduleAttributes opens the three dicts in which a torch module keeps what look like its
// attributes, so that its tensors get the names that they have in its state dict.
func moduleAttributes(state []any) (attributes []any) {
	opened := map[any]bool{}
	for pair := range slices.Chunk(state, 2) {
		d, isDict := pair[1].(*pickle.Dict)
		if key := pair[0]; isDict && (key == "_parameters" || key == "_buffers" || key == "_modules") && !opened[key] {
			opened[key], pair = true, d.Items
		}
		attributes = append(attributes, pair...)
	}
	return attributes
}
