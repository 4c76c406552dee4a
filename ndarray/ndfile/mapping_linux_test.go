package ndfile

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/ndtest"
)

func TestAFileCutShortUnderItsMapping(t *testing.T) {
	const isChild = "NDFILE_TEST_CHILD" // A failure would be a crash.
	if os.Getenv(isChild) == "" {
		child := exec.Command(must(os.Executable()), "-test.timeout=1m", "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), isChild+"=1")
		output, err := child.CombinedOutput()
		require.NoError(t, err, "%s", output)
		return
	}
	ndtest.CheckLeaks(t)
	path := tempFile(t, npyOf("'|u1'", "(2048, 2048)", string(make([]byte, 4<<20))))
	f := must(mapping.Load(path))
	defer f.Close()
	require.NoError(t, os.Truncate(path, 1<<20))

	require.ErrorIs(t, Write(new(bytes.Buffer), f), syscall.EFAULT)
	require.ErrorIs(t, Save(path, f), syscall.EFAULT)
	_, err := f.Array.Clone()
	require.ErrorIs(t, err, syscall.EFAULT)
	_, err = f.Array.Hash()
	require.ErrorIs(t, err, syscall.EFAULT)
	require.ErrorIs(t, f.Array.Fill(1), syscall.EFAULT)
	require.Contains(t, f.Array.String(), "unreadable")
	require.Len(t, must(os.ReadDir(filepath.Dir(path))), 1)
}

// mappingOf returns where path is mapped, or 0.
func mappingOf(path string) (start uintptr) {
	for line := range strings.Lines(string(must(os.ReadFile("/proc/self/maps")))) {
		if strings.Contains(line, path) {
			must(fmt.Sscanf(line, "%x-", &start))
			break
		}
	}
	return start
}

func TestTensorsLieInAMappingThatLastsUntilTheLastGoes(t *testing.T) {
	ndtest.CheckLeaks(t)
	const size = 2 << 30
	header := object(tensor("big", "F32", fmt.Sprint([]int{size / 4}), 0, size), tensor("small", "I8", "[1]", size, size+1))
	header = safetensors(fmt.Sprintf("%-248s", header), "")
	path := tempFile(t, header)
	require.NoError(t, os.Truncate(path, int64(len(header))+size+1))

	f := must(mapping.Load(path))
	require.Equal(t, mappingOf(path)+256, uintptr(must(f.Tensors["big"].Tensor()).Data))
	f.Tensors["big"].Close()
	require.NoError(t, f.Tensors["small"].Fill(7))
	again := must(mapping.Load(path))
	require.Equal(t, []int8{0}, must(ndarray.Data[int8](again.Tensors["small"])), "a write reached the file")
	again.Close()
	require.NotZero(t, mappingOf(path))
	f.Tensors["small"].Close()
	require.Zero(t, mappingOf(path))
}

func TestAMisalignedTensorIsAlignedUnlessItIsMapped(t *testing.T) {
	ndtest.CheckLeaks(t)
	content := safetensors(fmt.Sprintf("%-121s", object(tensor("a", "I32", "[1]", 0, 4))), "\x07\x00\x00\x00")
	path := tempFile(t, content)
	mapped, copied := must(mapping.Load(path)), must(Load(path))
	defer mapped.Close()
	defer copied.Close()
	require.Equal(t, mappingOf(path)+129, uintptr(must(mapped.Tensors["a"].Tensor()).Data))
	_, err := ndarray.Data[int32](mapped.Tensors["a"])
	require.ErrorContains(t, err, "clone it first")
	require.Equal(t, []int32{7}, must(ndarray.Data[int32](copied.Tensors["a"])))
	requireSame(t, copied, mapped)
}
