//go:build !noasm && (amd64 || arm64)

package kernel

import (
	"runtime"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/ndbridge/ndbridge/dlpack"
)

func TestCastsIgnoreAndKeepTheCallersFloatMode(t *testing.T) {
	flushToZeroAndRoundDown := map[string]uint32{"amd64": 0xbfc0, "arm64": 1<<24 | 2<<22}[runtime.GOARCH]
	src, dst := slices.Repeat([]float64{0x1p-140, 1 + 0x3p-25}, 1<<18), make([]float32, 2<<18)
	useThreads(t, 3)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	setFloatMode(flushToZeroAndRoundDown)
	Copy([]int64{int64(len(src))}, vectorOf(unsafe.Pointer(&dst[0]), dlpack.Float32), vectorOf(unsafe.Pointer(&src[0]), dlpack.Float64))
	after := floatMode() &^ floatFlags
	setFloatMode(standardFloats)
	require.Equal(t, flushToZeroAndRoundDown, after)
	require.True(t, slices.Equal(slices.Repeat([]float32{0x1p-140, 1 + 0x1p-23}, 1<<18), dst))
}
