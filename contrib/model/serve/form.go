package serve

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/ndbridge/ndbridge/contrib/model"
)

// form is what decides which calls can be joined.
type form struct {
	size    int64   // The elements of all inputs.
	key     string  // All that must be equal. It is empty if the call goes alone.
	rows    int64   // The length of axis 0.
	lengths []int64 // Of each padded axis, in the order of the options. 0 for an absent input.
}

func (s *settings) formOf(inputs model.Tensors) (f form) {
	for _, a := range inputs {
		if a.IsClosed() {
			return form{}
		}
		f.size += a.NumElements()
	}
	if s.maxRows < 2 {
		return f
	}
	var key []byte
	f.lengths = make([]int64, len(s.pads))
	for i, name := range slices.Sorted(maps.Keys(inputs)) {
		a := inputs[name]
		shape, p := a.Shape(), s.padOf(name)
		if a.NumElements() == 0 || len(shape) == 0 || i > 0 && shape[0] != f.rows {
			return f
		}
		if f.rows = shape[0]; p >= 0 {
			axis := s.pads[p].axis
			if axis < 1 || axis >= len(shape) {
				return f
			}
			f.lengths[p], shape[axis] = shape[axis], -1
		}
		key = fmt.Appendf(key, "%q%v%v%v", name, a.DType(), a.Device(), shape[1:])
	}
	// Padding must not mend a call whose lengths disagree, as ids and their mask may.
	for i, length := range f.lengths {
		for _, other := range f.lengths[:i] {
			key = append(key, "<=>"[cmp.Compare(length, other)+1])
		}
	}
	f.key = string(key)
	return f
}

// group is the form of a batch that is being gathered.
type group struct {
	key               string
	rows              int64
	shortest, longest []int64
}

func newGroup(first form) group {
	return group{first.key, first.rows, slices.Clone(first.lengths), slices.Clone(first.lengths)}
}

// add reports whether f can join the group, and counts it if so. Padding is wasted work, so it
// adds little more than a quarter to any call.
func (g *group) add(f form, maxRows int64) bool {
	if f.key == "" || f.key != g.key || g.rows+f.rows > maxRows {
		return false
	}
	for i, length := range f.lengths {
		if shortest := min(length, g.shortest[i]); max(length, g.longest[i]) > shortest+shortest/4+2 {
			return false
		}
	}
	for i, length := range f.lengths {
		g.shortest[i], g.longest[i] = min(length, g.shortest[i]), max(length, g.longest[i])
	}
	g.rows += f.rows
	return true
}
