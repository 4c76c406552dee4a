package serve_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ndbridge/ndbridge/contrib/model"
	"github.com/ndbridge/ndbridge/contrib/model/serve"
	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/ndtest"
)

// The tests run on synctest's clock, so their times are exact.
const runTime = 100 * time.Millisecond

// These make the fake model fail.
const (
	bad    = -1
	panics = -2
	stalls = -3
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// scaler returns "y", which is "x" times a factor, and the "sum" of each row of that.
type scaler struct {
	factor   int64
	specs    []model.Spec
	total    bool // Whether to return an output that has no rows.
	closed   atomic.Bool
	canceled atomic.Int64

	mu     sync.Mutex
	shapes [][]int64
}

func (m *scaler) Inputs() []model.Spec  { return m.specs }
func (m *scaler) Outputs() []model.Spec { return nil }
func (m *scaler) Restarts() int64       { return m.factor }
func (m *scaler) Close() error          { m.closed.Store(true); return nil }

func (m *scaler) Run(ctx context.Context, inputs model.Tensors) (model.Tensors, error) {
	rows, err := ndarray.ToRows[int64](inputs["x"])
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	m.shapes = append(m.shapes, inputs["x"].Shape())
	m.mu.Unlock()
	wait := runTime
	if rows[0][0] == stalls {
		wait = time.Hour
	}
	select {
	case <-time.After(wait):
	case <-ctx.Done():
		m.canceled.Add(1)
		return nil, ctx.Err()
	}
	mask, all := inputs["mask"], slices.Concat(rows...)
	switch {
	case m.closed.Load():
		return nil, ndarray.ErrClosed
	case slices.Contains(all, panics):
		panic("told to")
	case slices.Contains(all, bad), mask != nil && !slices.Equal(mask.Shape(), inputs["x"].Shape()):
		return nil, model.ErrFailed
	}
	sums := make([]int64, len(rows))
	for i, row := range rows {
		for j := range row {
			row[j] *= m.factor
			sums[i] += row[j]
		}
	}
	outputs := model.Tensors{"y": must(ndarray.FromRows(rows)), "sum": must(ndarray.FromSlice(sums))}
	if m.total {
		outputs["total"] = must(ndarray.FromSlice([]int64{int64(len(all))}))
	}
	return outputs, nil
}

var ragged = []serve.Option{
	serve.WithMaxRuns(1), serve.WithBatching(8),
	serve.WithPadding("x", 1, 0), serve.WithPadding("mask", 1, 0), serve.WithUnpadding("y", 1, "x"),
}

// bubble runs a test with a served scaler that doubles.
func bubble(t *testing.T, options []serve.Option, test func(*testing.T, *scaler, *serve.Model)) {
	ndtest.CheckLeaks(t)
	synctest.Test(t, func(t *testing.T) {
		m := &scaler{factor: 2}
		s := serve.New(m, options...)
		defer s.Close()
		test(t, m, s)
	})
}

type result struct {
	y    [][]int64
	sums []int64
	err  error
	took time.Duration
}

func runTensors(ctx context.Context, s model.Model, inputs model.Tensors) result {
	defer inputs.Close()
	start := time.Now()
	outputs, err := s.Run(ctx, inputs)
	if err != nil {
		return result{err: err, took: time.Since(start)}
	}
	defer outputs.Close()
	return result{must(ndarray.ToRows[int64](outputs["y"])), must(ndarray.ToSlice[int64](outputs["sum"])), nil, time.Since(start)}
}

func run(ctx context.Context, s model.Model, rows ...[]int64) result {
	return runTensors(ctx, s, model.Tensors{"x": must(ndarray.FromRows(rows))})
}

// begin returns once the call is running, waiting or refused.
func begin(call func() result) <-chan result {
	done := make(chan result, 1)
	go func() { done <- call() }()
	synctest.Wait()
	return done
}

func start(ctx context.Context, s model.Model, row ...int64) <-chan result {
	return begin(func() result { return run(ctx, s, row) })
}

func within(t *testing.T, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	return ctx
}

func TestRunsAreLimitedAndTheQueueIsBounded(t *testing.T) {
	bubble(t, []serve.Option{serve.WithMaxRuns(2), serve.WithMaxQueue(3)}, func(t *testing.T, _ *scaler, s *serve.Model) {
		var calls []<-chan result
		for i := range int64(5) {
			calls = append(calls, start(t.Context(), s, i))
		}
		require.Equal(t, result{err: serve.ErrBusy}, run(t.Context(), s, []int64{1}))
		require.Equal(t, []int{2, 3}, []int{s.Stats().Running, s.Stats().Queued})
		for i, call := range calls {
			require.Equal(t, result{[][]int64{{2 * int64(i)}}, []int64{2 * int64(i)}, nil, time.Duration(i/2+1) * runTime}, <-call)
		}
		require.Equal(t, serve.Stats{
			Started: 5, Busy: 1, Runs: 5, WaitTime: 4 * runTime, RunTime: 5 * runTime, BatchSizes: map[int]int64{1: 5}, Restarts: 2,
		}, s.Stats())
	})
}

func TestACallThatWouldBeLateNeverRuns(t *testing.T) {
	bubble(t, []serve.Option{serve.WithMaxRuns(1)}, func(t *testing.T, m *scaler, s *serve.Model) {
		for range 3 {
			require.NoError(t, run(t.Context(), s, []int64{1}).err)
		}
		require.Equal(t, result{err: serve.ErrShed}, run(within(t, runTime/2), s, []int64{1}))
		first, expires := start(t.Context(), s, 1), start(within(t, runTime*3/2), s, 1)
		timely, waitsTooLong := start(within(t, runTime*5/2), s, 1), start(within(t, runTime*3/2), s, 1)
		require.Equal(t, result{err: serve.ErrShed, took: runTime}, <-expires)
		require.ErrorIs(t, (<-waitsTooLong).err, context.DeadlineExceeded)
		require.NoError(t, errors.Join((<-first).err, (<-timely).err))
		require.Len(t, m.shapes, 5)
		require.EqualValues(t, 3, s.Stats().Shed)

		time.Sleep(time.Minute) // The model may have become quicker, so a call is tried again.
		run(within(t, runTime/2), s, []int64{1})
		require.Len(t, m.shapes, 6)
	})
}

func TestOneCallThatStallsShedsNoOther(t *testing.T) {
	for before := range 4 {
		bubble(t, nil, func(t *testing.T, _ *scaler, s *serve.Model) {
			for range before {
				run(t.Context(), s, []int64{1})
			}
			time.Sleep(time.Minute)
			require.ErrorIs(t, run(within(t, time.Minute), s, []int64{stalls}).err, context.DeadlineExceeded)
			require.NoError(t, run(within(t, time.Minute), s, []int64{1}).err)
		})
	}
}

func TestDeadlinesUnderOverloadCostNoAnswers(t *testing.T) {
	bubble(t, []serve.Option{serve.WithMaxRuns(2)}, func(t *testing.T, _ *scaler, s *serve.Model) {
		var answered atomic.Int64
		var clients sync.WaitGroup
		end := time.Now().Add(100 * runTime)
		for i := range 32 {
			clients.Go(func() {
				for time.Now().Before(end) {
					time.Sleep(time.Duration(i+1) * time.Millisecond)
					if run(within(t, runTime*5/2), s, []int64{1}).err == nil {
						answered.Add(1)
					}
				}
			})
		}
		clients.Wait()
		require.Greater(t, answered.Load(), int64(190))
	})
}

func TestWaitingCallsAreGroupedByLength(t *testing.T) {
	bubble(t, ragged, func(t *testing.T, m *scaler, s *serve.Model) {
		first := start(t.Context(), s, 1)
		var calls []<-chan result
		for _, length := range []int{3, 40, 4, 50, 2} {
			calls = append(calls, start(t.Context(), s, slices.Repeat([]int64{1}, length)...))
		}
		require.Equal(t, runTime, (<-first).took)
		require.Equal(t, result{[][]int64{{2, 2, 2}}, []int64{6}, nil, 2 * runTime}, <-calls[0])
		require.Len(t, (<-calls[1]).y[0], 40)
		require.Equal(t, [][]int64{{1, 1}, {3, 4}, {2, 50}}, m.shapes)
		require.Equal(t, map[int]int64{1: 1, 2: 1, 3: 1}, s.Stats().BatchSizes)
	})
}

func TestEachCallerGetsWhatItWouldAlone(t *testing.T) {
	bubble(t, ragged, func(t *testing.T, m *scaler, s *serve.Model) {
		var clients sync.WaitGroup
		for seed := range uint64(24) {
			clients.Go(func() {
				random := rand.New(rand.NewPCG(seed, 0))
				for range 30 {
					rows, length := make([][]int64, 1+random.IntN(3)*random.IntN(5)), 1+random.IntN(9)
					for i := range rows {
						for range length {
							rows[i] = append(rows[i], random.Int64N(300)+bad)
						}
					}
					ctx, cancel := context.WithCancel(t.Context())
					time.AfterFunc(time.Duration(random.Int64N(int64(100*runTime))), cancel)
					got := run(ctx, s, rows...)
					want := run(t.Context(), &scaler{factor: 2}, rows...)
					if got.took = want.took; !errors.Is(got.err, context.Canceled) || ctx.Err() == nil {
						assert.Equal(t, want, got)
					}
				}
			})
		}
		clients.Wait()
		require.Greater(t, len(s.Stats().BatchSizes), 3)
		for _, shape := range m.shapes {
			require.LessOrEqual(t, shape[0], int64(9)) // The largest call, which goes alone.
		}
	})
}

func TestABadInputFailsOnlyItsOwnCall(t *testing.T) {
	masked := func(s *serve.Model, length, maskLength int) <-chan result {
		return begin(func() result {
			ones := func(n int) *ndarray.Array { return must(ndarray.FromSlice(slices.Repeat([]int64{1}, n), 1, int64(n))) }
			return runTensors(context.Background(), s, model.Tensors{"x": ones(length), "mask": ones(maskLength)})
		})
	}
	bubble(t, ragged, func(t *testing.T, _ *scaler, s *serve.Model) {
		good := []<-chan result{start(t.Context(), s, 1), start(t.Context(), s, 1), masked(s, 4, 4)}
		failing := []<-chan result{start(t.Context(), s, bad), start(t.Context(), s, panics), masked(s, 3, 4), masked(s, 4, 3)}
		good = append(good, start(t.Context(), s, 1))
		closed := begin(func() result { return runTensors(t.Context(), s, model.Tensors{"x": nil}) })
		for _, call := range good {
			require.NoError(t, (<-call).err)
		}
		for _, call := range failing {
			require.ErrorIs(t, (<-call).err, model.ErrFailed)
		}
		require.ErrorIs(t, (<-closed).err, ndarray.ErrClosed)
	})
}

func TestABatchIsCanceledOnlyByAllOfItsCallers(t *testing.T) {
	for _, all := range []bool{false, true} {
		bubble(t, ragged, func(t *testing.T, m *scaler, s *serve.Model) {
			ctx, cancel := context.WithCancel(t.Context())
			other := map[bool]context.Context{false: t.Context(), true: ctx}[all]
			start(t.Context(), s, 1)
			leaves, second := start(ctx, s, 1), start(other, s, 2)
			time.AfterFunc(runTime*3/2, cancel)
			require.Equal(t, result{err: context.Canceled, took: runTime * 3 / 2}, <-leaves)
			require.Equal(t, all, (<-second).err != nil)
			synctest.Wait()
			require.Equal(t, all, m.canceled.Load() > 0)
		})
	}
}

func TestOutputsWithoutRowsAreNeverSplit(t *testing.T) {
	bubble(t, ragged, func(t *testing.T, m *scaler, s *serve.Model) {
		m.total = true
		start(t.Context(), s, 1)
		a, b := start(t.Context(), s, 2), start(t.Context(), s, 3)
		require.Equal(t, []int64{4, 6}, append((<-a).sums, (<-b).sums...))
		require.Equal(t, [][]int64{{1, 1}, {2, 1}, {1, 1}, {1, 1}}, m.shapes)

		fixed := &scaler{specs: []model.Spec{{Name: "x", Shape: []int64{1, -1}}, {Name: "mask"}}}
		require.NoError(t, s.Swap(fixed))
		start(t.Context(), s, 1)
		start(t.Context(), s, 2)
		<-start(t.Context(), s, 3)
		require.Equal(t, [][]int64{{1, 1}, {1, 1}, {1, 1}}, fixed.shapes)
	})
}

func TestSwapDrainsTheOldModel(t *testing.T) {
	bubble(t, ragged, func(t *testing.T, old *scaler, s *serve.Model) {
		running, waiting := start(t.Context(), s, 1), start(t.Context(), s, 1)
		next := &scaler{factor: 3}
		require.NoError(t, s.Swap(next))
		require.True(t, old.closed.Load())
		require.Equal(t, []int64{2, 3}, append((<-running).sums, (<-waiting).sums...))
		require.NoError(t, s.Swap(next))
		require.False(t, next.closed.Load())
		require.Equal(t, []int64{1, 5}, []int64{s.Stats().Swaps, s.Stats().Restarts})
	})
}

// Close waits on a mutex, which would stop synctest's clock.
func TestCloseLetsWaitingCallsFinish(t *testing.T) {
	ndtest.CheckLeaks(t)
	m := &scaler{factor: 2}
	s := serve.New(m, ragged...)
	var calls sync.WaitGroup
	for range 3 {
		calls.Go(func() { assert.NoError(t, run(t.Context(), s, []int64{1}).err) })
	}
	require.Eventually(t, func() bool { now := s.Stats(); return int(now.Started)+now.Queued == 3 }, time.Minute, time.Millisecond)
	require.NoError(t, s.Close())
	calls.Wait()
	require.True(t, m.closed.Load())
	require.ErrorIs(t, run(t.Context(), s, []int64{1}).err, ndarray.ErrClosed)
	require.ErrorIs(t, s.Swap(&scaler{}), ndarray.ErrClosed)
}

func TestOptionsThatDoNotFitAreNamed(t *testing.T) {
	m := &scaler{specs: []model.Spec{{Name: "x", Shape: []int64{-1, -1, 3}}}}
	for want, option := range map[string]serve.Option{
		`WithPadding("ids")`:     serve.WithPadding("ids", 1, 0),
		"axis 2 of x":            serve.WithPadding("x", 2, 0),
		"want an axis after 0":   serve.WithPadding("x", 0, 0),
		`"x" has no WithPadding`: serve.WithUnpadding("y", 1, "x"),
	} {
		require.ErrorContains(t, run(t.Context(), serve.New(m, option), []int64{1}).err, want)
	}
	s := serve.New(&scaler{}, serve.WithPadding("ids", 1, 0))
	require.ErrorIs(t, s.Swap(m), model.ErrName)
}
