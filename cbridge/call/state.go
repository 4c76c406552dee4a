package call

import (
	"encoding"
	"runtime/debug"

	"github.com/ndbridge/ndbridge/ndarray"
)

func init() {
	// A Snapshot is garbage once it is closed, but an idle library would not collect it.
	Register(&Function{Key: "collect()()", Body: func(*Call) { debug.FreeOSMemory() }})
}

// Snapshot returns what an object's MarshalBinary does, without a copy. A forked child
// can still read it.
func Snapshot(value encoding.BinaryMarshaler) (*ndarray.Array, error) {
	state, err := value.MarshalBinary()
	if err != nil {
		return nil, err
	}
	return ndarray.FromSlice(state)
}

// Restore makes an object of what its MarshalBinary returned.
func Restore[T any, P interface {
	*T
	encoding.BinaryUnmarshaler
}](state []byte) (*T, error) {
	value := new(T)
	if err := P(value).UnmarshalBinary(state); err != nil {
		return nil, err
	}
	return value, nil
}
