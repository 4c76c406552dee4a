//go:build cgo

package core

import (
	"errors"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ndbridge/ndbridge/ndarray"
)

// TestMain hides any GPU, real or simulated, since the tensors here have made-up addresses.
func TestMain(m *testing.M) {
	if err := errors.Join(os.Setenv("CUDA_VISIBLE_DEVICES", ""), os.Setenv("CUDASIM_DEVICES", "0")); err != nil {
		panic(err)
	}
	m.Run()
}

// rounds scales a quick test to its short or its full form.
func rounds(quick int) int {
	switch {
	case os.Getenv("NDBRIDGE_FULL") != "":
		return 20 * quick
	case testing.Short():
		return quick / 10
	}
	return quick
}

func requireNothingLive(t *testing.T) {
	t.Helper()
	stats := ndarray.ReadStats()
	require.Equal(t, ndarray.Stats{PeakBytes: stats.PeakBytes}, stats)
	require.Zero(t, ndarray.ReadScopeStats().Members)
}
