package memory_test

import (
	"context"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/memory"
	"github.com/ndbridge/ndbridge/ndarray/ndtest"
)

func TestAnotherProcessWritesSharedMemory(t *testing.T) {
	ndtest.CheckLeaks(t)
	s := ndarray.NewScope()
	defer s.Close()
	if os.Getenv("SHARED_TEST_CHILD") != "" {
		all := must(s.Adopt(memory.OpenShared(os.NewFile(3, "shared"))))
		require.NoError(t, must(all.View([]int64{2}, dlpack.Int32, 8)).Fill(7))
		return
	}
	a := must(s.Adopt(memory.EmptyShared([]int64{4}, dlpack.Int32)))
	file, offset, err := memory.SharedFile(must(a.Slice(0, 2, 4, 1)))
	require.NoError(t, err)
	defer file.Close()
	assert.EqualValues(t, 8, offset)
	assert.Error(t, file.Truncate(0))

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	child := exec.CommandContext(ctx, must(os.Executable()), "-test.run=^"+t.Name()+"$")
	child.Env, child.ExtraFiles = append(os.Environ(), "SHARED_TEST_CHILD=1"), []*os.File{file}
	output, err := child.CombinedOutput()
	require.NoError(t, err, string(output))
	assert.Equal(t, []int32{0, 0, 7, 7}, must(ndarray.Data[int32](a)))
}

func TestSharedMemoryLeavesNoDescriptorOrMapping(t *testing.T) {
	require.NoError(t, memory.SetAllocator(cpu, memory.Shared{}))
	defer func() { require.NoError(t, memory.SetAllocator(cpu, nil)) }()
	descriptors := len(must(os.ReadDir("/proc/self/fd")))
	for _, size := range []int64{0, 1, 1 << 20} {
		a := must(empty(size, cpu))
		assert.Contains(t, string(must(os.ReadFile("/proc/self/maps"))), "memfd:ndbridge")
		a.Close()
	}
	assert.NotContains(t, string(must(os.ReadFile("/proc/self/maps"))), "memfd:ndbridge")
	assert.Len(t, must(os.ReadDir("/proc/self/fd")), descriptors)
}

func TestSharedRefusals(t *testing.T) {
	assert.ErrorIs(t, errorOf(allocate(memory.Shared{}, 1, dlpack.CUDA(0))), ndarray.ErrDevice)
	assert.ErrorIs(t, errorOf(allocate(memory.Shared{}, 1<<45, cpu)), ndarray.ErrOutOfMemory)
	private := must(empty(1, cpu))
	defer private.Close()
	_, _, err := memory.SharedFile(private)
	assert.ErrorContains(t, err, "not in shared memory")
	ordinary := must(os.Open("doc.go"))
	defer ordinary.Close()
	for _, file := range []*os.File{nil, ordinary} {
		assert.ErrorIs(t, errorOf(memory.OpenShared(file)), ndarray.ErrMalformed)
	}
}

func TestAPoolNeverReusesSharedMemory(t *testing.T) {
	pool := memory.NewPool(memory.Shared{}, 1<<20)
	defer pool.Close()
	for range 2 {
		must(ndarray.FromNDAlloc(pool, []int64{64}, dlpack.Uint8, cpu)).Close()
	}
	require.Equal(t, memory.PoolStats{Misses: 2}, pool.ReadStats())
}
