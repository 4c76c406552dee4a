package memory

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
)

func TestPoolForgetsTheClassesThatItEvicts(t *testing.T) {
	pool := NewPool(nil, 8191) // Sizes above 7680 cannot be rounded, so each is a class.
	defer pool.Close()
	for size := int64(7700); size < 7800; size++ {
		a, err := ndarray.FromNDAlloc(pool, []int64{size}, dlpack.Uint8, dlpack.CPU())
		require.NoError(t, err)
		a.Close()
	}
	assert.Len(t, pool.classes, 1)
}
