package memory

import (
	"errors"
	"fmt"
	"math/bits"
	"sync"
	"unsafe"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
)

const (
	minClass  = 64
	classBits = 3 // Eight classes for each doubling, so at most an eighth is wasted.
)

// Pool is an [ndarray.NDAlloc] that keeps freed blocks for reuse. Sizes are
// rounded up to a class, by at most an eighth or 64 bytes. Past its cap, it gives
// back the blocks that have waited longest. When its source is out of memory, it
// gives back all of them and tries once more.
//
// A block is reused as soon as it is freed, with its old contents. Make a Pool
// with [NewPool], and close it to give back its cache.
type Pool struct {
	source    ndarray.NDAlloc
	maxCached int64

	mu      sync.Mutex
	classes map[class]*shelf
	clock   uint64 // Counts the blocks shelved.
	stats   PoolStats
	closed  bool
}

// PoolStats describes a [Pool]. Bytes are those of whole blocks.
type PoolStats struct {
	UsedBytes   int64 // In blocks that arrays hold.
	CachedBytes int64 // In blocks that wait for reuse.
	Hits        int64 // Allocations served from the cache.
	Misses      int64 // Allocations that went to the source.
}

// class is the blocks that can stand in for one another.
type class struct {
	device dlpack.Device
	size   int64
}

// shelf holds the cached blocks of a class, oldest first.
type shelf struct{ blocks []block }

// block is what the source's AllocData set.
type block struct {
	class
	data    unsafe.Pointer
	handle  uintptr
	offset  uint64
	context any
	shelved uint64
}

func blockOf(t *dlpack.Tensor, c class) block {
	return block{class: c, data: t.Data, handle: t.Handle, offset: t.ByteOffset, context: t.Context}
}

// lend points t at b. Context stays the source's, as its DeviceAPI expects.
func (b *block) lend(t *dlpack.Tensor) {
	t.Data, t.Handle, t.ByteOffset, t.Context = b.data, b.handle, b.offset, b.context
}

// tensor is the request that the source sees for a block.
func (c class) tensor() *dlpack.Tensor {
	return &dlpack.Tensor{Device: c.device, DType: dlpack.Uint8, Shape: []int64{c.size}, Strides: []int64{1}}
}

// NewPool returns a pool that caches at most maxCachedBytes. It asks source for
// writable runs of bytes; nil means [ndarray.DeviceAlloc], and so any device.
func NewPool(source ndarray.NDAlloc, maxCachedBytes int64) *Pool {
	if source == nil {
		source = ndarray.DeviceAlloc{}
	}
	return &Pool{source: source, maxCached: maxCachedBytes, classes: map[class]*shelf{}}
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

// AllocData gives t a cached block, or a new one.
func (p *Pool) AllocData(t *dlpack.Tensor) error {
	if p == nil || p.source == nil {
		return fmt.Errorf("memory: pool: %w: got a nil or zero Pool: use NewPool", ndarray.ErrDevice)
	}
	c := p.classOf(t)
	if p.reuse(t, c) {
		return nil
	}
	b, err := p.allocate(c)
	if errors.Is(err, ndarray.ErrOutOfMemory) {
		p.Clear()
		b, err = p.allocate(c)
	}
	if err != nil {
		return err
	}
	b.lend(t)
	p.mu.Lock()
	p.stats.Misses++
	p.stats.UsedBytes += c.size
	p.mu.Unlock()
	return nil
}

// reuse takes the newest block, which is the likeliest to be in a cache.
func (p *Pool) reuse(t *dlpack.Tensor, c class) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.classes[c]
	if s == nil || len(s.blocks) == 0 {
		return false
	}
	last := len(s.blocks) - 1
	s.blocks[last].lend(t)
	s.blocks[last], s.blocks = block{}, s.blocks[:last]
	p.stats.Hits++
	p.stats.CachedBytes -= c.size
	p.stats.UsedBytes += c.size
	return true
}

func (p *Pool) allocate(c class) (block, error) {
	t := c.tensor()
	if err := p.source.AllocData(t); err != nil {
		return block{}, err
	}
	missing := t.Data == nil && t.Handle == 0 && c.size > 0
	if missing || t.ReadOnly || t.Strides != nil && (len(t.Strides) != 1 || t.Strides[0] != 1) {
		p.source.FreeData(t)
		return block{}, fmt.Errorf("memory: pool: %w: the source must give a writable run of bytes", ndarray.ErrMalformed)
	}
	return blockOf(t, c), nil
}

// FreeData caches t's block, if the cap allows.
func (p *Pool) FreeData(t *dlpack.Tensor) {
	b := blockOf(t, p.classOf(t))
	p.mu.Lock()
	p.stats.UsedBytes -= b.size
	if p.closed || b.size > p.maxCached || b.size == 0 {
		p.mu.Unlock()
		p.release(b)
		return
	}
	evicted := p.trim(p.maxCached - b.size)
	p.shelve(b)
	p.mu.Unlock()
	p.release(evicted...)
}

func (p *Pool) shelve(b block) {
	s := p.classes[b.class]
	if s == nil {
		s = new(shelf)
		p.classes[b.class] = s
	}
	p.clock++
	b.shelved = p.clock
	s.blocks = append(s.blocks, b)
	p.stats.CachedBytes += b.size
}

// trim takes out the oldest blocks until at most keep bytes are cached.
func (p *Pool) trim(keep int64) (evicted []block) {
	for p.stats.CachedBytes > keep {
		var oldest *shelf
		for _, s := range p.classes {
			if len(s.blocks) > 0 && (oldest == nil || s.blocks[0].shelved < oldest.blocks[0].shelved) {
				oldest = s
			}
		}
		evicted = append(evicted, oldest.blocks[0])
		p.stats.CachedBytes -= oldest.blocks[0].size
		if len(oldest.blocks) == 1 {
			delete(p.classes, oldest.blocks[0].class) // Sizes near the cap are not rounded, so classes are many.
		}
		oldest.blocks[0], oldest.blocks = block{}, oldest.blocks[1:]
	}
	return evicted
}

// release calls the source, so the caller holds no lock.
func (p *Pool) release(blocks ...block) {
	for i := range blocks {
		t := blocks[i].tensor()
		blocks[i].lend(t)
		p.source.FreeData(t)
	}
}

// Clear gives every cached block back to the source. A nil pool has none.
func (p *Pool) Clear() {
	if p == nil {
		return
	}
	var cached []block
	p.mu.Lock()
	for _, s := range p.classes {
		cached = append(cached, s.blocks...)
	}
	clear(p.classes)
	p.stats.CachedBytes = 0
	p.mu.Unlock()
	p.release(cached...)
}

// Close clears the pool and ends its caching. Its arrays stay valid, and their
// blocks go straight back to the source. The error is always nil.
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
