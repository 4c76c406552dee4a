package memory_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/memory"
)

func TestPoolReusesWithinAClassAndDevice(t *testing.T) {
	d, pool := newDevice(t), memory.NewPool(nil, 1<<20)
	defer pool.Close()
	for _, size := range []int64{1000, 1024, 961} {
		must(allocate(pool, size, d.Device)).Close()
	}
	assert.Equal(t, 1, d.allocs)
	host := must(allocate(pool, 1000, cpu))
	defer host.Close()
	assert.True(t, host.IsAligned(64))
	assert.Equal(t, memory.PoolStats{UsedBytes: 1024, CachedBytes: 1024, Hits: 2, Misses: 2}, pool.ReadStats())
	pool.Clear()
	assert.Zero(t, d.used)
}

func TestPoolEvictsTheOldestAndSkipsTheOversized(t *testing.T) {
	d, pool := newDevice(t), memory.NewPool(nil, 4096)
	defer pool.Close()
	for _, size := range []int64{1024, 2048, 512, 1536, 5001} {
		must(allocate(pool, size, d.Device)).Close()
	}
	assert.EqualValues(t, 2048+512+1536, d.used)
}

func TestPoolEmptiesItsCacheWhenMemoryRunsOut(t *testing.T) {
	d, pool := newDevice(t), memory.NewPool(nil, 1<<20)
	d.capacity = 4096
	must(allocate(pool, 2048, d.Device)).Close()
	a := must(allocate(pool, 3072, d.Device))
	assert.ErrorIs(t, errorOf(allocate(pool, 2048, d.Device)), ndarray.ErrOutOfMemory)
	require.NoError(t, pool.Close())
	a.Close()
	assert.Equal(t, memory.PoolStats{Misses: 2}, pool.ReadStats())
	assert.Error(t, errorOf(allocate(new(memory.Pool), 1, cpu)))
}

func TestPoolKeepsArraysApartAndItsBooksExact(t *testing.T) {
	d := newDevice(t)
	rapid.Check(t, func(t *rapid.T) {
		limit := rapid.Int64Range(0, 8000).Draw(t, "cap")
		pool, s := memory.NewPool(nil, limit), ndarray.NewScope()
		defer pool.Close()
		defer s.Close()
		var live []*ndarray.Array
		pattern := func(a *ndarray.Array) []byte { return bytes.Repeat([]byte{byte(a.BufferID())}, int(a.NumBytes())) }
		t.Repeat(map[string]func(*rapid.T){
			"allocate": func(t *rapid.T) {
				size, before := rapid.Int64Range(0, 5000).Draw(t, "size"), pool.ReadStats().UsedBytes
				a := must(s.Adopt(allocate(pool, size, d.Device)))
				require.LessOrEqual(t, pool.ReadStats().UsedBytes-before, size+max(size/8, 64))
				require.NoError(t, a.CopyFromBytes(pattern(a)))
				live = append(live, a)
			},
			"free": func(t *rapid.T) {
				if len(live) == 0 {
					t.Skip()
				}
				i := rapid.IntRange(0, len(live)-1).Draw(t, "index")
				require.Equal(t, pattern(live[i]), bytesOf(live[i]))
				live[i].Close()
				live = slices.Delete(live, i, i+1)
			},
			"": func(t *rapid.T) {
				stats := pool.ReadStats()
				require.LessOrEqual(t, stats.CachedBytes, limit)
				require.Equal(t, d.used, stats.UsedBytes+stats.CachedBytes)
			},
		})
	})
}

// BenchmarkBatch allocates and frees a batch of 6 MB.
func BenchmarkBatch(b *testing.B) {
	const size, pageSize = 40_000_000, 4096
	b.Run("pooled", func(b *testing.B) {
		pool := memory.NewPool(nil, 1<<26)
		defer pool.Close()
		for b.Loop() {
			must(allocate(pool, size, cpu)).Close()
		}
	})
	b.Run("fresh", func(b *testing.B) {
		for b.Loop() {
			a := must(empty(size, cpu))
			data := must(ndarray.Data[uint8](a))
			for i := 0; i < size; i += pageSize {
				data[i] = 1
			}
			a.Close()
		}
	})
}
