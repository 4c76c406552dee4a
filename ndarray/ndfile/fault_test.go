package ndfile

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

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
	f := must(Load(path))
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
