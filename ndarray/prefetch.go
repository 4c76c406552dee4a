package ndarray

import (
	"context"
	"io"
	"iter"
	"reflect"
	"runtime"

	"github.com/ndbridge/ndbridge/internal/checked"
	"github.com/ndbridge/ndbridge/internal/panics"
)

// Prefetch yields load's result for each key, in the order of the keys. While
// the loop's body runs, the next results are loaded in parallel: at most ahead
// of them, or GOMAXPROCS if ahead is not positive. Keys are taken between
// iterations, so the sequence should not block.
//
// The first error ends the sequence, in its turn. So does the end of ctx, and a
// panic in load, which becomes an error with the stack.
//
// However the loop ends, the context that load gets is cancelled, the running
// loads are waited for, and each result that was not yielded is closed, even
// one that came with an error. If T has no Close method, that closes the values
// in its exported fields and its elements that have one, such as arrays. No
// pointer inside T is followed, so give a T that holds []*Sample a Close method.
// What is yielded is the caller's to close.
func Prefetch[K, T any](ctx context.Context, keys iter.Seq[K], ahead int, load func(context.Context, K) (T, error)) iter.Seq2[T, error] {
	if ahead <= 0 {
		ahead = runtime.GOMAXPROCS(0)
	}
	return func(yield func(T, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		var queue []*fetch[T]
		defer func() {
			cancel()
			for _, f := range queue {
				<-f.done
				closeWithin(reflect.ValueOf(f.value))
			}
		}()
		// ready waits for the oldest load. If that fails it ends the sequence.
		ready := func() bool {
			err := queue[0].wait(ctx)
			if err != nil {
				var zero T
				cancel()
				yield(zero, err)
			}
			return err == nil
		}
		deliver := func() bool {
			value := queue[0].value
			queue[0], queue = nil, queue[1:]
			return yield(value, nil)
		}
		for key := range keys {
			full := len(queue) == ahead
			if full && !ready() {
				return
			}
			queue = append(queue, startFetch(ctx, key, load))
			if full && !deliver() {
				return
			}
		}
		for len(queue) > 0 {
			if !ready() || !deliver() {
				return
			}
		}
	}
}

// fetch is one running load. Its outcome may be read once done is closed.
type fetch[T any] struct {
	done  chan struct{}
	value T
	err   error
}

func startFetch[K, T any](ctx context.Context, key K, load func(context.Context, K) (T, error)) *fetch[T] {
	f := &fetch[T]{done: make(chan struct{})}
	go func() {
		checked.CatchFaults()
		returned := false
		defer func() {
			if !returned {
				f.err = panics.New(recover())
			}
			close(f.done)
		}()
		f.value, f.err = load(ctx, key)
		returned = true
	}()
	return f
}

func (f *fetch[T]) wait(ctx context.Context) error {
	select {
	case <-f.done:
		if ctx.Err() == nil {
			return f.err
		}
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// closeWithin closes v, or else whatever can be closed in its fields and
// elements. It follows no pointer but the first, so it meets no cycle of them.
func closeWithin(v reflect.Value) {
	if v.Kind() == reflect.Pointer && !v.IsNil() && !v.Type().Implements(reflect.TypeFor[io.Closer]()) {
		v = v.Elem()
	}
	closeValue(v)
}

func closeValue(v reflect.Value) {
	if v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	if !v.IsValid() || !v.CanInterface() || v.IsZero() {
		return
	}
	if closer, ok := reflect.TypeAssert[io.Closer](v); ok {
		_ = closer.Close() // Nobody is left to hear of a failure.
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			closeValue(v.Field(i))
		}
	case reflect.Slice, reflect.Array:
		if v.Type().Elem().Kind() > reflect.Complex128 { // Numbers come first among the kinds.
			for i := range v.Len() {
				closeValue(v.Index(i))
			}
		}
	case reflect.Map:
		for _, element := range v.Seq2() {
			closeValue(element)
		}
	}
}
