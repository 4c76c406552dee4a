package engine

import (
	"context"
	"sync"
	"sync/atomic"
)

// Gate lets calls into a model until it is closed. The zero value is open.
type Gate struct {
	closing atomic.Bool
	calls   sync.RWMutex
	once    sync.Once
}

// Enter admits a call, unless ctx has ended. If it succeeds, call Leave.
func (g *Gate) Enter(ctx context.Context) error {
	if err := ContextError(ctx); err != nil {
		return err
	}
	if !g.calls.TryRLock() { // Only Close ever blocks a reader.
		return ErrClosed
	}
	if g.closing.Load() {
		g.Leave()
		return ErrClosed
	}
	return nil
}

// Leave ends a call.
func (g *Gate) Leave() { g.calls.RUnlock() }

// Close refuses new calls, waits for the others, and runs free, once.
func (g *Gate) Close(free func()) {
	g.once.Do(func() {
		g.closing.Store(true)
		g.calls.Lock()
		defer g.calls.Unlock()
		free()
	})
}
