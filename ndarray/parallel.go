package ndarray

import (
	"sync"
	"sync/atomic"

	"github.com/ndbridge/ndbridge/internal/checked"
	"github.com/ndbridge/ndbridge/internal/panics"
	"github.com/ndbridge/ndbridge/ndarray/internal/helper"
	"github.com/ndbridge/ndbridge/ndarray/internal/kernel"
)

// SetNumThreads sets how many goroutines one large copy or one [ParallelFor] may use,
// and returns the number before. Zero or less restores the default, GOMAXPROCS.
func SetNumThreads(n int) int {
	previous := kernel.Threads()
	kernel.SetThreads(n)
	return previous
}

// ParallelFor calls body on ranges that cover each index from 0 to n-1 once, on as many
// goroutines as [SetNumThreads] allows, and returns when all have ended. A range runs from
// start up to, but not including, end. It has at least grain indices, unless n is smaller:
// choose a grain that takes some tens of microseconds.
//
// If body panics, no more ranges start. Once the others have ended, ParallelFor panics on
// the calling goroutine, with the text and stack of the first panic. In an exported
// function, that becomes the call's error.
func ParallelFor[Index int | int64](n, grain Index, body func(start, end Index)) {
	const rangesEach = 8 // So that a slow goroutine leaves its share to the others.
	most := n / max(grain, 1)
	workers := most
	if most > 1 { // Asking takes the scheduler's lock.
		workers = min(Index(kernel.Threads()), most)
	}
	if workers <= 1 {
		if n > 0 {
			body(0, n)
		}
		return
	}
	ranges := workers * min(rangesEach, most/workers)
	startOf := func(i Index) Index { return n/ranges*i + min(i, n%ranges) }
	runInParallel(int(workers), int64(ranges), func(i int64) { body(startOf(Index(i)), startOf(Index(i)+1)) })
}

// runInParallel runs the tasks from 0 to count-1. The caller is one of the workers. It waits for
// the tasks and not for the helpers, so one that starts late costs nothing.
func runInParallel(workers int, count int64, task func(int64)) {
	var (
		next, ended atomic.Int64
		failure     atomic.Pointer[panics.Error]
		running     sync.WaitGroup
	)
	run := func(i int64) {
		finished := false
		defer func() {
			if !finished {
				failure.CompareAndSwap(nil, panics.New(recover()))
			}
			if ended.Add(1) == count {
				running.Done()
			}
		}()
		if failure.Load() == nil {
			task(i)
		}
		finished = true
	}
	work := func() {
		for i := next.Add(1) - 1; i < count; i = next.Add(1) - 1 {
			run(i)
		}
	}
	running.Add(1)
	helper.Start(workers-1, func() {
		checked.CatchFaults()
		work()
	})
	defer func() { // Deferred, since a task may call runtime.Goexit.
		work() // Which leaves tasks to pass over.
		helper.Poll(helper.WakeTime, func() bool { return ended.Load() == count })
		running.Wait()
		if err := failure.Load(); err != nil {
			panic(err)
		}
	}()
	work()
}
