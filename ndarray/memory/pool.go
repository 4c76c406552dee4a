package memory

import (
	"errors"
	"fmt"
	"math/bits"
	"sync"
	"unsafe"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/checked"
	"github.com/ndbridge/ndbridge/ndarray"
)

const (
	minClass  = 64
	classBits = 3 // Eight classes for each doubling, so at most an eighth is wasted.
)

// Pool is an [ndarray.NDAlloc] that keeps freed chunks of memory for reuse. Sizes are
// rounded up to a class, by at most an eighth or 64 bytes. Past its cap, it gives
// back the chunks that have waited longest. When its source is out of memory, it
// gives back all of them and tries once more.
//
// A chunk is reused as soon as it is freed, with its old contents. Make a Pool
// with [NewPool], and close it to give back its cache.
type Pool struct {
	offersHooks
	source    ndarray.NDAlloc
	maxCached int64

	mu      sync.Mutex
	classes map[class]*freeList
	clock   uint64 // Counts the chunks cached.
	stats   PoolStats
	closed  bool
}

// PoolStats describes a [Pool]. Bytes are those of whole chunks.
type PoolStats struct {
	UsedBytes   int64 // In chunks that arrays hold.
	CachedBytes int64 // In chunks that wait for reuse.
	Hits        int64 // Allocations served from the cache.
	Misses      int64 // Allocations that went to the source.
}

// class is the chunks that can stand in for one another.
type class struct {
	device dlpack.Device
	size   int64
}

// freeList holds the cached chunks of a class, oldest first.
type freeList struct{ chunks []chunk }

// chunk is what the source's AllocData set.
type chunk struct {
	class
	data     unsafe.Pointer
	handle   uintptr
	offset   uint64
	context  any
	cachedAt uint64
}

func chunkOf(t *dlpack.Tensor, c class) chunk {
	return chunk{class: c, data: t.Data, handle: t.Handle, offset: t.ByteOffset, context: t.Context}
}

// lend points t at ch. Context stays the source's, as its DeviceAPI expects.
func (ch *chunk) lend(t *dlpack.Tensor) {
	t.Data, t.Handle, t.ByteOffset, t.Context = ch.data, ch.handle, ch.offset, ch.context
}

// tensor is the request that the source sees for a chunk.
func (c class) tensor() *dlpack.Tensor {
	return &dlpack.Tensor{Device: c.device, DType: dlpack.Uint8, Shape: []int64{c.size}, Strides: []int64{1}}
}

// NewPool returns a pool that caches at most maxCachedBytes. It asks source for
// writable runs of bytes; nil means [ndarray.DeviceAlloc], and so any device.
// It caches no [Shared] memory, which another process may still use.
func NewPool(source ndarray.NDAlloc, maxCachedBytes int64) *Pool {
	if source == nil {
		source = ndarray.DeviceAlloc{}
	}
	if _, shared := source.(Shared); shared {
		maxCachedBytes = 0
	}
	return &Pool{source: source, maxCached: maxCachedBytes, classes: map[class]*freeList{}}
}

// classOf does not round what could never be cached.
func (p *Pool) classOf(t *dlpack.Tensor) class {
	size := t.NumBytes()
	step := max(int64(1)<<bits.Len64(uint64(size))>>(classBits+1), minClass)
	if rounded := (max(size, 1) + step - 1) &^ (step - 1); rounded <= p.maxCached {
		size = rounded
	}
	return class{t.Device, size}
}

// AllocData gives t a cached chunk, or a new one.
func (p *Pool) AllocData(t *dlpack.Tensor) error {
	if p == nil || p.source == nil {
		return fmt.Errorf("memory: pool: %w: got a nil or zero Pool: use NewPool", ndarray.ErrDevice)
	}
	c := p.classOf(t)
	if p.reuse(t, c) {
		return nil
	}
	ch, err := p.allocate(c)
	if errors.Is(err, ndarray.ErrOutOfMemory) {
		p.Clear()
		ch, err = p.allocate(c)
	}
	if err != nil {
		return err
	}
	ch.lend(t)
	p.mu.Lock()
	p.stats.Misses++
	p.stats.UsedBytes += c.size
	p.mu.Unlock()
	return nil
}

// reuse takes the newest chunk, which is the likeliest to be in a cache.
func (p *Pool) reuse(t *dlpack.Tensor, c class) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	list := p.classes[c]
	if list == nil || len(list.chunks) == 0 {
		return false
	}
	last := len(list.chunks) - 1
	list.chunks[last].lend(t)
	list.chunks[last], list.chunks = chunk{}, list.chunks[:last]
	p.stats.Hits++
	p.stats.CachedBytes -= c.size
	p.stats.UsedBytes += c.size
	return true
}

func (p *Pool) allocate(c class) (chunk, error) {
	t := c.tensor()
	if err := p.source.AllocData(t); err != nil {
		return chunk{}, err
	}
	missing := t.Data == nil && t.Handle == 0 && c.size > 0
	if missing || t.ReadOnly || t.Strides != nil && (len(t.Strides) != 1 || t.Strides[0] != 1) {
		p.source.FreeData(t)
		return chunk{}, fmt.Errorf("memory: pool: %w: the source must give a writable run of bytes", ndarray.ErrMalformed)
	}
	return chunkOf(t, c), nil
}

// FreeData caches t's chunk, if the cap allows.
func (p *Pool) FreeData(t *dlpack.Tensor) {
	ch := chunkOf(t, p.classOf(t))
	if checked.On {
		ch = p.renew(ch)
	}
	p.mu.Lock()
	p.stats.UsedBytes -= ch.size
	if p.closed || ch.size > p.maxCached || ch.size == 0 {
		p.mu.Unlock()
		p.release(ch)
		return
	}
	evicted := p.trim(p.maxCached - ch.size)
	p.cache(ch)
	p.mu.Unlock()
	p.release(evicted...)
}

// renew trades a chunk of plain CPU memory for one at another address, so that a slice
// which was kept faults, and does not read the next array.
func (p *Pool) renew(ch chunk) chunk {
	if _, plain := p.source.(ndarray.DeviceAlloc); !plain || ch.device.Type != dlpack.DeviceCPU {
		return ch
	}
	fresh, err := p.allocate(ch.class)
	if err != nil {
		return ch
	}
	p.release(ch)
	return fresh
}

func (p *Pool) cache(ch chunk) {
	list := p.classes[ch.class]
	if list == nil {
		list = new(freeList)
		p.classes[ch.class] = list
	}
	p.clock++
	ch.cachedAt = p.clock
	list.chunks = append(list.chunks, ch)
	p.stats.CachedBytes += ch.size
}

// trim takes out the oldest chunks until at most keep bytes are cached.
func (p *Pool) trim(keep int64) (evicted []chunk) {
	for p.stats.CachedBytes > keep {
		var oldest *freeList
		for _, list := range p.classes {
			if len(list.chunks) > 0 && (oldest == nil || list.chunks[0].cachedAt < oldest.chunks[0].cachedAt) {
				oldest = list
			}
		}
		evicted = append(evicted, oldest.chunks[0])
		p.stats.CachedBytes -= oldest.chunks[0].size
		if len(oldest.chunks) == 1 {
			delete(p.classes, oldest.chunks[0].class) // Sizes near the cap are not rounded, so classes are many.
		}
		oldest.chunks[0], oldest.chunks = chunk{}, oldest.chunks[1:]
	}
	return evicted
}

// release calls the source, so the caller holds no lock.
func (p *Pool) release(chunks ...chunk) {
	for i := range chunks {
		t := chunks[i].tensor()
		chunks[i].lend(t)
		p.source.FreeData(t)
	}
}

// Clear gives every cached chunk back to the source. A nil pool has none.
func (p *Pool) Clear() {
	if p == nil {
		return
	}
	var cached []chunk
	p.mu.Lock()
	for _, list := range p.classes {
		cached = append(cached, list.chunks...)
	}
	clear(p.classes)
	p.stats.CachedBytes = 0
	p.mu.Unlock()
	p.release(cached...)
}

// Close clears the pool and ends its caching. Its arrays stay valid, and their
// chunks go straight back to the source. The error is always nil.
func (p *Pool) Close() error {
	if p != nil {
		p.mu.Lock()
		p.closed = true
		p.mu.Unlock()
		p.Clear()
	}
	return nil
}

// ReadStats returns the current statistics, which for a nil pool are zero.
func (p *Pool) ReadStats() PoolStats {
	if p == nil {
		return PoolStats{}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stats
}
