//go:build cgo

package ndarray_test

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/block"
	"github.com/ndbridge/ndbridge/internal/checked"
	"github.com/ndbridge/ndbridge/internal/hooks"
	"github.com/ndbridge/ndbridge/ndarray"
)

var blocks = hooks.Of[*ndarray.Array]()

// emptyBlock allocates as ndb_array_empty does.
func emptyBlock(bytes int64) *block.Block {
	b := block.NewRequest([]int64{bytes}, dlpack.Uint8, dlpack.CPU())
	if a, err := blocks.EmptyFor(b); err != nil || blocks.MoveToBlock(a, b) != nil {
		panic("cannot allocate a block")
	}
	return b
}

func TestABlockHoldsOneReferenceToItsBuffer(t *testing.T) {
	b := emptyBlock(64)
	a := keeper(t)(blocks.FromBlock(b))
	require.Equal(t, 2, a.UseCount())
	b.Release()
	require.Equal(t, 1, a.UseCount())
}

func TestABufferServesAgainOnlyIfNoArrayHasSeenIt(t *testing.T) {
	b := emptyBlock(64)
	a := keeper(t)(blocks.FromBlock(b))
	id := a.BufferID()
	a.Close()
	b.Release()
	defer emptyBlock(64).Release()
	require.Equal(t, []any{id, 0}, []any{a.BufferID(), a.UseCount()})
}

func TestBlocksAreAllocatedWithoutTheGoHeap(t *testing.T) {
	if checked.On {
		t.Skip("the checked mode records where each buffer was made")
	}
	require.Zero(t, testing.AllocsPerRun(100, func() {
		emptyBlock(64).Release()
		emptyBlock(500).Release()
	}))
}

func TestATrackedBufferLeavesTheReportAtOnce(t *testing.T) {
	defer ndarray.TrackLeaks(ndarray.TrackLeaks(true))
	emptyBlock(61).Release()
	require.NotContains(t, ndarray.LeakReport(), "uint8[61]")
}

func TestEachGoroutineSeesItsOwnReleases(t *testing.T) {
	before := ndarray.ReadStats()
	var workers sync.WaitGroup
	for worker := range 4 {
		workers.Go(func() {
			own := int64(1) << worker // A bit of LiveBytes for each.
			for range 2000 {
				emptyBlock(own).Release()
				emptyBlock(own).Release()
				assert.Zero(t, (ndarray.ReadStats().LiveBytes-before.LiveBytes)&own)
			}
		})
	}
	workers.Wait()
	require.Equal(t, before.LiveBuffers, ndarray.ReadStats().LiveBuffers)
}
