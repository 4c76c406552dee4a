//go:build cgo

package ndarray_test

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/checked"
	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/memory"
)

const (
	usedAfterClose = "a slice was used after its array was closed"
	wroteToIn      = "a slice of an In, or of another read-only argument, was written"
)

// inCheckedChild runs this test again in a process with the mode on, and returns its
// output. In that process, it runs body.
func inCheckedChild(t *testing.T, body func()) (output string, err error) {
	if os.Getenv("NDBRIDGE_TEST_CHILD") != "" {
		body()
		t.SkipNow()
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	child := exec.CommandContext(ctx, os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), "NDBRIDGE_TEST_CHILD=1", "NDBRIDGE_CHECK=1")
	text, err := child.CombinedOutput()
	if child.ProcessState == nil {
		t.Skipf("the test binary cannot start itself, as under an emulator: %v", err)
	}
	return string(text), err
}

var sink float32

// closedSlice returns the elements of an array that it has closed.
func closedSlice(t *testing.T, count int64) []float32 {
	a, data, err := ndarray.Make[float32](count)
	require.NoError(t, err)
	a.Close()
	return data
}

func TestEachMisuseEndsTheProcessAndNamesTheOrigin(t *testing.T) {
	afterClose := func(t *testing.T, count int64) {
		kept := closedSlice(t, count)
		keeper(t)(ndarray.Empty([]int64{count}, dlpack.Float32, dlpack.CPU())) // It would take the memory.
		sink = kept[count-1]
	}
	for name, misuse := range map[string]func(*testing.T){
		"small": func(t *testing.T) { afterClose(t, 1) },
		"large": func(t *testing.T) { afterClose(t, 9<<20) },
		"pooled": func(t *testing.T) {
			require.NoError(t, memory.SetAllocator(dlpack.CPU(), memory.NewPool(nil, 1<<20)))
			afterClose(t, 100)
		},
		"shared": func(t *testing.T) {
			require.NoError(t, memory.SetAllocator(dlpack.CPU(), memory.Shared{}))
			afterClose(t, 100)
		},
	} {
		t.Run(name, func(t *testing.T) {
			output, err := inCheckedChild(t, func() { misuse(t) })
			require.Error(t, err)
			require.Regexp(t, `(?s)^ndbridge: checked mode: `+usedAfterClose+`.*made at:.*checked_linux_test.go:\d+ in ndarray_test.closedSlice.*fault`, output)
		})
	}
}

func TestAWriteToAnInEndsTheProcess(t *testing.T) {
	output, err := inCheckedChild(t, func() {
		in, _ := ndarray.NewIn([]float32{1, 2})
		in.Data()[1] = 3
	})
	require.Error(t, err)
	require.Regexp(t, wroteToIn+`.*\n.*in ndarray.NewIn.*\n.*in ndarray_test.TestAWriteToAnInEndsTheProcess`, output)
}

func TestAWorkersMisuseIsAPanicThatNamesTheOrigin(t *testing.T) {
	output, err := inCheckedChild(t, func() {
		kept := closedSlice(t, 4)
		read := func(context.Context, int) (float32, error) { return kept[0], nil }
		for _, err := range ndarray.Prefetch(t.Context(), slices.Values([]int{0}), 1, read) {
			assert.ErrorContains(t, err, usedAfterClose)
		}
		_, err := keeper(t)(ndarray.FromSlice(kept)).Clone()
		require.ErrorContains(t, err, "ndarray_test.closedSlice")
	})
	require.NoError(t, err, output)
}

func TestACheckedInFollowsItsSlice(t *testing.T) {
	output, err := inCheckedChild(t, func() {
		data := make([]int32, 5000)
		in, _ := ndarray.NewIn(data)
		first := in.Data()
		for i := range int32(300) {
			data[4999] = i
			require.Equal(t, i, in.Data()[4999])
		}
		runtime.GC()
		runtime.GC()
		require.Zero(t, first[0])
	})
	require.NoError(t, err, output)
}

func TestALongCheckedRunStaysWithinBounds(t *testing.T) {
	output, err := inCheckedChild(t, func() {
		require.True(t, checked.On)
		var open []*ndarray.Array
		for i := range 40_000 { // Every other stays open, so that no two mappings merge.
			a, data, err := ndarray.Make[int32](3)
			require.NoError(t, err)
			if data[0] = int32(i); i%2 == 0 {
				open = append(open, a)
			} else {
				a.Close()
			}
		}
		require.Less(t, mappings(t), 22_000)
		for _, a := range open {
			a.Close()
		}
		for range 20_000 {
			in, _ := ndarray.NewIn([]float32{1})
			sink = in.Data()[0]
		}
		require.Eventually(t, func() bool { runtime.GC(); return mappings(t) < 9000 }, time.Minute, 10*time.Millisecond)
	})
	require.NoError(t, err, output)
	require.Contains(t, output, "16384 arrays are open")
}

func mappings(t *testing.T) int {
	list, err := os.ReadFile("/proc/self/maps")
	require.NoError(t, err)
	return bytes.Count(list, []byte("\n"))
}
