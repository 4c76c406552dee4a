//go:build cgo

package core

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
)

// allocation is an NDAlloc for one buffer, and the model of that buffer.
type allocation struct {
	elements [8]int64
	holders  atomic.Int64 // Never more than the open arrays and exports.
	frees    atomic.Int64
	early    atomic.Bool // It was freed while it had a holder.
}

func (m *allocation) AllocData(t *dlpack.Tensor) error {
	t.Data = unsafe.Pointer(&m.elements)
	return nil
}

func (m *allocation) FreeData(*dlpack.Tensor) {
	m.early.Store(m.holders.Load() > 0)
	m.frees.Add(1)
}

// holder is an array or an export. Any goroutine may use or end it at any time.
type holder struct {
	memory *allocation
	array  *ndarray.Array
	export atomic.Pointer[dlpack.ManagedTensorVersioned]
	ending sync.Once
	ended  atomic.Bool
}

// forget takes h out of the model. It comes before whatever drops the reference.
func (h *holder) forget() {
	h.ending.Do(func() {
		h.ended.Store(true)
		h.memory.holders.Add(-1)
	})
}

func (h *holder) Close() error {
	h.forget()
	return errors.Join(h.array.Close(), h.export.Swap(nil).Delete())
}

// world is what the goroutines share. It has few slots, so that they collide.
type world struct {
	t     *testing.T
	slots [6]atomic.Pointer[holder]
}

// worker is one goroutine, and the allocations that it has made.
type worker struct {
	*world
	*rand.Rand
	made []*allocation
}

// keep puts the result of an operation on from in a slot, and closes what was there.
func (w *worker) keep(from, made *holder, err error) {
	if err != nil {
		assert.ErrorIs(w.t, err, ndarray.ErrClosed)
		assert.True(w.t, from.ended.Load(), "an open array was refused")
		return
	}
	made.memory = from.memory
	made.memory.holders.Add(1)
	assert.Zero(w.t, made.memory.frees.Load(), "a new holder of freed memory")
	if old := w.slots[w.IntN(len(w.slots))].Swap(made); old != nil {
		assert.NoError(w.t, old.Close())
	}
}

func (w *worker) allocate() {
	memory := new(allocation)
	w.made = append(w.made, memory)
	a, err := ndarray.FromNDAlloc(memory, []int64{2, 4}, dlpack.Int64, dlpack.CPU())
	w.keep(&holder{memory: memory}, &holder{array: a}, err)
}

func (w *worker) view(a *ndarray.Array) (*ndarray.Array, error) {
	switch w.IntN(4) {
	case 0:
		return a.Transpose()
	case 1:
		return a.Slice(0, 0, 1, 1)
	case 2:
		return a.AsReadOnly()
	}
	return a.Share()
}

// inScope makes views in nested scopes, and lets one of them out.
func (w *worker) inScope(a *ndarray.Array) (*ndarray.Array, error) {
	outer := ndarray.NewScope()
	defer outer.Close()
	inner := outer.NewScope()
	member, err := inner.Adopt(a.Share())
	for i := 0; i < 3 && err == nil; i++ {
		member, err = w.view(member)
	}
	if err != nil {
		return nil, err
	}
	return member, errors.Join(inner.MoveToOuter(member), inner.Close(), outer.Detach(member))
}

// step does one random thing to a random slot.
func (w *worker) step() {
	h := w.slots[w.IntN(len(w.slots))].Load()
	made := new(holder)
	var err error
	switch action := w.IntN(10); {
	case action == 0 || h == nil:
		w.allocate()
		return
	case action == 1:
		assert.NoError(w.t, h.Close())
		return
	case h.array == nil:
		m := h.export.Swap(nil)
		if m == nil {
			return
		}
		h.forget()
		if action%2 == 0 {
			m.Flags |= dlpack.FlagReadOnly // An edited export is imported like a foreign one.
		}
		made.array, err = ndarray.FromDLPackVersioned(m)
	case action < 5:
		var m *dlpack.ManagedTensorVersioned
		m, err = h.array.ToDLPackVersioned()
		made.export.Store(m)
	case action < 7:
		made.array, err = w.inScope(h.array)
	default:
		made.array, err = w.view(h.array)
	}
	w.keep(h, made, err)
}

func TestRandomOperationsFreeEachAllocationOnce(t *testing.T) {
	for seed := range uint64(rounds(20)) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { runModel(t, seed) })
	}
}

func runModel(t *testing.T, seed uint64) {
	shared, workers := &world{t: t}, make([]worker, 4)
	var done sync.WaitGroup
	for i := range workers {
		w := &workers[i]
		w.world, w.Rand = shared, rand.New(rand.NewPCG(seed, uint64(i)))
		done.Go(func() {
			for range 10_000 {
				w.step()
			}
		})
	}
	done.Wait()

	var all []*allocation
	for _, w := range workers {
		all = slices.Concat(all, w.made)
	}
	checkModel(t, all)
	for i := range shared.slots {
		require.NoError(t, shared.slots[i].Load().Close())
	}
	checkModel(t, all)
	requireNothingLive(t)
}

// checkModel requires, at rest, that just the allocations without a holder are freed.
func checkModel(t *testing.T, all []*allocation) {
	var liveBytes int64
	for _, memory := range all {
		wantFrees := int64(1)
		if memory.holders.Load() > 0 {
			wantFrees, liveBytes = 0, liveBytes+int64(unsafe.Sizeof(memory.elements))
		}
		require.False(t, memory.early.Load(), "freed while held")
		require.Equal(t, wantFrees, memory.frees.Load())
	}
	require.Equal(t, liveBytes, ndarray.ReadStats().LiveBytes)
}
