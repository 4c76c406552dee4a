package ndarray_test

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestGoDocListsTheConstructorsUnderArray(t *testing.T) {
	if _, err := exec.LookPath("go"); err != nil || testing.Short() {
		t.Skip("it needs the go command, which another system's emulator lacks")
	}
	text, err := exec.Command("go", "doc", "Array").Output()
	require.NoError(t, err)
	for _, constructor := range []string{"func Empty(", "func FromSlice[", "func Make["} {
		require.Contains(t, string(text), constructor)
	}
}
