package probe

/*
static int *volatile nowhere;
__attribute__((noinline)) static void crash(void) { *nowhere = 1; }
*/
import "C"

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
)

//ndbridge:export
func CrashInC() { C.crash() }

var garbage atomic.Pointer[[]byte]

// Churn allocates, sleeps, starts goroutines and collects, and returns n.
//
//ndbridge:export
func Churn(n int) int {
	var done sync.WaitGroup
	var count atomic.Int64
	for range n {
		done.Go(func() {
			data := make([]byte, 1<<16)
			garbage.Store(&data)
			time.Sleep(time.Millisecond)
			count.Add(1)
		})
	}
	runtime.GC()
	done.Wait()
	return int(count.Load())
}

// Preempt collects while a goroutine spins, which only SIGURG can stop.
//
//ndbridge:export
func Preempt() {
	var started, stop atomic.Bool
	go func() {
		for started.Store(true); !stop.Load(); {
		}
	}()
	for !started.Load() {
		time.Sleep(time.Millisecond)
	}
	runtime.GC()
	stop.Store(true)
}

var (
	closing sync.Mutex
	closed  atomic.Int64
)

// CloseLater keeps a, and closes it on a goroutine that holds a mutex.
//
//ndbridge:export
func CloseLater(a *ndarray.Array, seconds float64) error {
	shared, err := a.Share()
	time.AfterFunc(time.Duration(seconds*float64(time.Second)), func() {
		closing.Lock()
		defer closing.Unlock()
		shared.Close()
		closed.Add(1)
	})
	return err
}

// Closed counts what CloseLater has closed, under its mutex.
//
//ndbridge:export
func Closed() int64 {
	closing.Lock()
	defer closing.Unlock()
	return closed.Load()
}

// GoMemory returns an array over Go's heap.
//
//ndbridge:export
func GoMemory(n int) (*ndarray.Array, error) {
	data := make([]int64, n)
	for i := range data {
		data[i] = int64(i)
	}
	return ndarray.FromSlice(data)
}

type panickingAlloc struct{ ndarray.DeviceAlloc }

func (panickingAlloc) FreeData(*dlpack.Tensor) { panic("in FreeData") }

// PanicsWhenFreed returns an array whose allocator is broken.
//
//ndbridge:export
func PanicsWhenFreed() (*ndarray.Array, error) {
	return ndarray.FromNDAlloc(panickingAlloc{}, []int64{1}, dlpack.Int8, dlpack.CPU())
}

// Spin keeps all of Go's processors busy.
//
//ndbridge:export
func Spin(ctx context.Context, seconds float64) {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(seconds*float64(time.Second)))
	defer cancel()
	var done sync.WaitGroup
	for range 2 * runtime.GOMAXPROCS(0) {
		done.Go(func() {
			for ctx.Err() == nil {
				continue
			}
		})
	}
	done.Wait()
}
