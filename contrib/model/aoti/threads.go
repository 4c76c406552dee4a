//go:build cgo && linux

package aoti

// #include "torch.h"
import "C"

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ndbridge/ndbridge/contrib/model/internal/engine"
)

// OpenMP keeps a team of threads for each thread that has called it, and a goroutine may be on
// any. So a process has one team, which one goroutine leads. A run that is quick, or that finds
// the team busy, uses its caller's thread alone: under load that is also the most efficient.

// quickRun is about what it costs to wake the team.
const quickRun = 50 * time.Microsecond

// team is the process's OpenMP team.
type team struct {
	size   int
	places chan struct{} // Holds a token for each run that has the team, or waits for it.
	work   chan func()
}

// theTeam must first be called after libtorch is loaded.
var theTeam = sync.OnceValue(func() *team {
	t, started := &team{work: make(chan func())}, make(chan struct{})
	go func() {
		runtime.LockOSThread()
		t.size = int(C.ndb_aoti_default_threads())
		// Waiting behind more runs than this would take longer than running alone.
		t.places = make(chan struct{}, max(t.size/2, 1))
		close(started)
		for work := range t.work {
			work()
		}
	}()
	<-started
	return t
})

// scheduler decides where one model's runs go.
type scheduler struct {
	alone      bool         // Whether the team would be of no use.
	quickBytes atomic.Int64 // Inputs smaller than this have run quickly.
}

// run calls work, with whether it has the team, for inputs of a size.
func (s *scheduler) run(ctx context.Context, inputBytes int64, work func(withTeam bool)) error {
	t := theTeam()
	if s.alone || t.size == 1 {
		work(false)
		return nil
	}
	if inputBytes >= s.quickBytes.Load() {
		select {
		case t.places <- struct{}{}:
			defer func() { <-t.places }()
			return s.runWithTeam(ctx, inputBytes, work)
		default:
		}
	}
	s.timed(inputBytes, work, false)
	return nil
}

func (s *scheduler) runWithTeam(ctx context.Context, inputBytes int64, work func(bool)) error {
	done := make(chan struct{})
	select {
	case theTeam().work <- func() { s.timed(inputBytes, work, true); close(done) }:
		<-done
		return nil
	case <-ctx.Done():
		return engine.ContextError(ctx)
	}
}

func (s *scheduler) timed(inputBytes int64, work func(bool), withTeam bool) {
	began := time.Now()
	work(withTeam)
	switch took, known := time.Since(began), inputBytes < s.quickBytes.Load(); {
	case took < quickRun && !known:
		s.quickBytes.Store(inputBytes + 1)
	case took > 4*quickRun && known:
		s.quickBytes.Store(inputBytes)
	}
}
