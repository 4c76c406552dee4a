package ndfile

import (
	"maps"
	"slices"
	"strings"

	"github.com/ndbridge/ndbridge/ndarray"
)

const chooseAdvice = "choose what to load, as with only= in Python or Options.Only in Go"

// unloadable is the error for one tensor of a file whose others may well load.
func unloadable(name string, cause error) error {
	if name == "" {
		return badFile("its tensor: %w", cause)
	}
	return badFile("tensor %.200q: %w. To leave it out, %s", name, cause, chooseAdvice)
}

// request is what the caller wants of a file, and of each of its shards.
type request struct {
	Options
	found     map[string]bool        // For each name in Only and for Prefix, whether the file has it.
	names     map[string]bool        // Only, as a set.
	elsewhere func(name string) bool // In a shard, tells the tensors that another is to give.
}

func (o Options) newRequest() request {
	r := request{Options: o}
	if o.Only != nil || o.Prefix != "" {
		r.found, r.names = map[string]bool{}, map[string]bool{}
	}
	for _, name := range o.Only {
		r.found[name], r.names[name] = false, true
	}
	if o.Prefix != "" {
		r.found[o.Prefix] = false
	}
	return r
}

func (r *request) wantsAll() bool { return r.found == nil }

// wants reports whether to load a value, and notes that the file has it.
func (r *request) wants(name string) bool {
	if r.elsewhere != nil && r.elsewhere(name) {
		return false
	}
	hasPrefix := r.Prefix != "" && strings.HasPrefix(name, r.Prefix)
	if hasPrefix {
		r.found[r.Prefix] = true
	}
	if r.names[name] {
		r.found[name] = true
	}
	return r.wantsAll() || hasPrefix || r.names[name]
}

// missing lists what was asked for, and has not been met so far.
func (r *request) missing() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.found)), func(name string) bool { return r.found[name] })
}

// finish refuses a result that cannot be what the caller expected.
func (r *request) finish(f *File, err error) (*File, error) {
	if err == nil {
		err = r.check(f)
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func (r *request) check(f *File) error {
	for key := range f.Metadata {
		r.wants(key)
	}
	if missing := r.missing(); len(missing) > 0 && missing[0] == r.Prefix && r.Prefix != "" {
		return badFile("no name in it starts with %.200q", r.Prefix)
	} else if len(missing) > 0 {
		return badFile("nothing in it has the name %.200q", missing[0])
	}
	if r.DType == 0 || f.Array != nil && f.Array.DType() == r.DType || !r.wantsAll() && len(f.Tensors) == 0 {
		return nil
	}
	for _, a := range f.Tensors {
		if a.DType() == r.DType {
			return nil
		}
	}
	return badFile("%w: it has no %v and no void data: naming a dtype converts nothing", ndarray.ErrDType, r.DType)
}
