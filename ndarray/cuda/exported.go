//go:build cgo

package cuda

import (
	"fmt"
	"slices"
	"sync"

	"github.com/ndbridge/ndbridge/dlpack"
)

// barrierAmount of exported memory is worth a barrier.
var barrierAmount = amount{bytes: 64 << 20, buffers: 256}

// exportedMemory holds our own memory that consumers have had. Their work may be on any
// stream, so it waits for a barrier that begins after its last deleter call.
type exportedMemory struct {
	mu     sync.Mutex // Never held over a driver call, so that a deleter never waits.
	memory []*fence
	amount amount

	draining sync.Mutex // It guards the barrier.
	barrier  barrier
}

var exported = exportedMemory{barrier: barrier{freeWaits: map[dlpack.Device]bool{}}}

func (m *exportedMemory) add(f *fence) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.memory = append(m.memory, f)
	m.amount.bytes += f.bytes
	m.amount.buffers++
}

func (m *exportedMemory) held() amount {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.amount
}

// drain waits for the GPUs and frees the memory, if there is at least so much of it.
// After a failure the memory stays pending.
func (m *exportedMemory) drain(least amount) error {
	if !m.held().reaches(least) {
		return nil
	}
	safe, err := m.take(least)
	if err != nil {
		return fmt.Errorf("cannot wait for the users of exported memory: %w", err)
	}
	for _, f := range safe {
		f.finish()
	}
	return nil
}

func (m *exportedMemory) take(least amount) ([]*fence, error) {
	m.draining.Lock()
	defer m.draining.Unlock()
	m.mu.Lock()
	due, size := m.memory, m.amount
	m.mu.Unlock()
	if !size.reaches(least) {
		return nil, nil // Another goroutine has taken it.
	}
	if err := m.barrier.wait(due); err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.memory = slices.Clone(m.memory[size.buffers:])
	m.amount.bytes -= size.bytes
	m.amount.buffers -= size.buffers
	return due, nil
}
