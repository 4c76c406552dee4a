package memory

import (
	"cmp"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
)

// SetLimit makes [ndarray.Empty], every copy and [EmptyShared] fail with
// [ndarray.ErrOutOfMemory] where their live bytes on dev would pass maxBytes.
// Zero removes the limit.
//
// Only what is allocated under a limit counts, so set it early. Imports, a pool's
// cache and what is made by [ndarray.FromNDAlloc] do not count: see [Limited].
func SetLimit(dev dlpack.Device, maxBytes int64) error { return setJointLimit(dev, maxBytes, nil) }

// Limited returns alloc under the [SetLimit] of dev, so that the memory it gives to
// [ndarray.FromNDAlloc] counts. With no limit set, it returns alloc.
func Limited(alloc ndarray.NDAlloc, dev dlpack.Device) ndarray.NDAlloc {
	return choiceFor(dev).budget.limit(alloc)
}

func setJointLimit(dev dlpack.Device, maxBytes int64, used *int64) error {
	if maxBytes < 0 {
		return fmt.Errorf("memory: set a limit: %w: the limit is negative: %d", ndarray.ErrShape, maxBytes)
	}
	if err := checkDevice(dev); err != nil {
		return fmt.Errorf("memory: set a limit: %w", err)
	}
	choices.Lock()
	defer choices.Unlock()
	c := choices.byDevice[dev]
	if c.budget == nil || used != nil && used != c.budget.used {
		c.budget = &budget{used: cmp.Or(used, new(int64))}
	}
	c.budget.max.Store(maxBytes)
	c.install(dev)
	return nil
}

// budget is a device's limit on live bytes.
type budget struct {
	max  atomic.Int64 // Zero for no limit.
	used *int64       // Atomic. It may lie in C memory, shared with other libraries.
}

// limited is an NDAlloc that charges what its source gives to a budget.
type limited struct {
	source ndarray.NDAlloc
	*budget
}

// limit puts alloc under b, if b sets a limit. Nil is the plain allocator.
func (b *budget) limit(alloc ndarray.NDAlloc) ndarray.NDAlloc {
	if b == nil || b.max.Load() == 0 {
		return alloc
	}
	if alloc == nil {
		alloc = ndarray.DeviceAlloc{}
	}
	return &limited{source: alloc, budget: b}
}

func (b *budget) reserve(size int64, dev dlpack.Device) error {
	for {
		used, limit := atomic.LoadInt64(b.used), b.max.Load()
		if limit > 0 && size > 0 && size > limit-used {
			return fmt.Errorf("%w: %d bytes on %v would pass the limit of %d, of which %d are in use",
				ndarray.ErrOutOfMemory, size, dev, limit, used)
		}
		if atomic.CompareAndSwapInt64(b.used, used, used+size) {
			return nil
		}
	}
}

// reserveOrReclaim reserves size bytes. Released memory that is still pending must not stand in the way.
func (b *budget) reserveOrReclaim(size int64, dev dlpack.Device) error {
	refusal := b.reserve(size, dev)
	if refusal == nil {
		return nil
	}
	api, _ := ndarray.LookupDevice(dev.Type) // SetLimit has found it.
	d, ok := api.(ndarray.Fencer)
	if !ok {
		return refusal
	}
	if err := d.FreePending(); err != nil {
		return errors.Join(refusal, err)
	}
	return b.reserve(size, dev)
}

func (l *limited) AllocData(t *dlpack.Tensor) error {
	size := t.NumBytes()
	if err := l.reserveOrReclaim(size, t.Device); err != nil {
		return err
	}
	allocated := false
	defer func() { // On a panic too, which a caller in C or Python survives.
		if !allocated {
			atomic.AddInt64(l.used, -size)
		}
	}()
	err := l.source.AllocData(t)
	allocated = err == nil
	return err
}

func (l *limited) FreeData(t *dlpack.Tensor) {
	defer atomic.AddInt64(l.used, -t.NumBytes())
	l.source.FreeData(t)
}
