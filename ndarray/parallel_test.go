package ndarray_test

import (
	"cmp"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/ndbridge/ndbridge/ndarray"
)

func TestParallelForCoversEachIndexOnceWithinItsLimits(t *testing.T) {
	defer ndarray.SetNumThreads(0)
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.OneOf(rapid.Int64Range(-2, 200), rapid.Just[int64](math.MaxInt64)).Draw(t, "n")
		grain, threads := rapid.Int64Range(-1, 50).Draw(t, "grain"), rapid.IntRange(1, 5).Draw(t, "threads")
		ndarray.SetNumThreads(threads)
		var mu sync.Mutex
		var ranges [][2]int64
		var running, most int
		ndarray.ParallelFor(n, grain, func(start, end int64) {
			mu.Lock()
			running++
			ranges, most = append(ranges, [2]int64{start, end}), max(most, running)
			mu.Unlock()
			runtime.Gosched()
			mu.Lock()
			running--
			mu.Unlock()
		})
		slices.SortFunc(ranges, func(a, b [2]int64) int { return cmp.Compare(a[0], b[0]) })
		var next int64
		for _, r := range ranges {
			require.Equal(t, next, r[0])
			require.GreaterOrEqual(t, r[1]-r[0], max(min(grain, n), 1))
			next = r[1]
		}
		require.Equal(t, max(n, 0), next)
		require.LessOrEqual(t, most, threads)
	})
}

func TestParallelForRaisesAWorkersPanicOnceAllHaveEnded(t *testing.T) {
	ndarray.SetNumThreads(3)
	defer ndarray.SetNumThreads(0)
	for failing := range 3 {
		var started sync.WaitGroup
		var ended atomic.Int64
		started.Add(3)
		cause := func() (cause any) {
			defer func() { cause = recover() }()
			ndarray.ParallelFor(3, 1, func(start, _ int) {
				started.Done()
				if started.Wait(); start == failing {
					panic("bad row")
				}
				runtime.Gosched()
				ended.Add(1)
			})
			return nil
		}()
		require.Regexp(t, `(?s)bad row.*parallel_test\.go`, fmt.Sprint(cause))
		require.EqualValues(t, 2, ended.Load())
	}
}

func TestParallelForEndsWhenABodyExitsItsGoroutine(t *testing.T) {
	ndarray.SetNumThreads(3)
	defer ndarray.SetNumThreads(0)
	cause := make(chan any)
	go func() {
		defer func() { cause <- recover() }()
		ndarray.ParallelFor(100, 1, func(_, _ int) { runtime.Goexit() })
	}()
	require.NotNil(t, <-cause)
}

func TestParallelForWorksUnderSynctest(t *testing.T) {
	ndarray.SetNumThreads(2)
	defer ndarray.SetNumThreads(0)
	synctest.Test(t, func(t *testing.T) {
		var covered atomic.Int64
		ndarray.ParallelFor(8, 1, func(start, end int64) {
			time.Sleep(time.Hour)
			covered.Add(end - start)
		})
		require.EqualValues(t, 8, covered.Load())
	})
}
