package ndfile

import (
	"bytes"
	"io"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/ndtest"
)

// drawArray returns random bits in a random layout that fills whole bytes.
func drawArray(t *rapid.T, dtypes []dlpack.DType) *ndarray.Array {
	dtype := rapid.SampledFrom(dtypes).Draw(t, "dtype")
	shape := rapid.SliceOfN(rapid.Int64Range(0, 4), 0, 4).Draw(t, "shape")
	if dtype.Bits() < 8 {
		shape = append(shape, 4)
	}
	size := int(must(newEntry(dtype, shape)).size)
	raw := must(ndarray.FromSlice(rapid.SliceOfN(rapid.Byte(), size, size).Draw(t, "bytes")))
	defer raw.Close()
	a := must(raw.View(shape, dtype, 0))
	defer a.Close()
	return must(a.Transpose(rapid.Permutation([]int{0, 1, 2, 3, 4}[:len(shape)]).Draw(t, "axes")...))
}

func TestEveryDTypeAndLayoutSurvives(t *testing.T) {
	ndtest.CheckLeaks(t)
	path := filepath.Join(t.TempDir(), "data")
	rapid.Check(t, func(t *rapid.T) {
		single := &File{Array: drawArray(t, slices.Sorted(maps.Keys(npyTypes)))}
		defer single.Close()
		named := &File{Tensors: map[string]*ndarray.Array{}, Metadata: rapid.MapOfN(rapid.String(), rapid.String(), 0, 2).Draw(t, "metadata")}
		defer named.Close()
		for _, name := range rapid.SliceOfNDistinct(rapid.String(), 0, 4, rapid.ID).Draw(t, "names") {
			named.Tensors[name] = drawArray(t, slices.Sorted(maps.Values(safetensorsTypes)))
		}
		archived := &File{Tensors: map[string]*ndarray.Array{"a": single.Array, "b/c": single.Array}, Metadata: named.Metadata}
		var npyBytes, namedBytes, npzBytes, compressed bytes.Buffer
		require.NoError(t, Options{Format: "npz"}.Write(&npzBytes, archived))
		require.NoError(t, Options{Format: "npz-compressed"}.Write(&compressed, archived))
		requireSame(t, archived, must(Read(&compressed)))
		require.NoError(t, Write(&npyBytes, single))
		require.NoError(t, Write(&namedBytes, named))
		for want, stream := range map[*File]*bytes.Buffer{single: &npyBytes, named: &namedBytes, archived: &npzBytes} {
			require.NoError(t, os.WriteFile(path, stream.Bytes(), 0o600))
			before := ndarray.ReadStats().LiveBuffers
			mapped := must(mapping.Load(path))
			if runtime.GOOS == "linux" {
				require.LessOrEqual(t, ndarray.ReadStats().LiveBuffers, before+1, "a tensor was copied")
			}
			requireSame(t, want, mapped)
			requireSame(t, want, must(Load(path)))
			requireSame(t, want, must(Read(stream)))
			require.NoError(t, os.Remove(path))
		}
	})
}

func TestWhatAFormatCannotHoldIsRefusedBeforeWriting(t *testing.T) {
	ndtest.CheckLeaks(t)
	var stream bytes.Buffer
	zeros := func(dtype dlpack.DType) *ndarray.Array {
		a := must(ndarray.Zeros([]int64{3}, dtype, dlpack.CPU()))
		t.Cleanup(func() { a.Close() })
		return a
	}
	write := func(name string, a *ndarray.Array) error {
		return Write(&stream, &File{Tensors: map[string]*ndarray.Array{"a": zeros(dlpack.Int64), name: a}})
	}
	require.ErrorIs(t, Write(&stream, &File{Array: zeros(dlpack.BFloat16)}), ndarray.ErrDType)
	require.ErrorIs(t, Write(&stream, &File{}), ndarray.ErrClosed)
	require.ErrorIs(t, Write(nil, &File{Array: zeros(dlpack.Int8)}), os.ErrInvalid)
	require.ErrorIs(t, write("b", zeros(dlpack.Complex128)), ndarray.ErrDType)
	require.ErrorIs(t, write("b", zeros(dlpack.Float4E2M1FN)), ndarray.ErrShape)
	require.ErrorIs(t, write("b", nil), ndarray.ErrClosed)
	require.ErrorIs(t, write(metadataKey, zeros(dlpack.Int8)), ErrFormat)
	require.ErrorIs(t, write("\xff", zeros(dlpack.Int8)), ErrFormat)
	require.ErrorIs(t, Write(&stream, &File{Tensors: map[string]*ndarray.Array{}, Metadata: map[string]string{"k": "\xff"}}), ErrFormat)
	require.ErrorIs(t, Write(&stream, &File{Array: zeros(dlpack.Int8), Metadata: map[string]string{"k": "v"}}), ErrFormat)
	require.ErrorIs(t, Write(&stream, &File{Array: zeros(dlpack.Int8), Tensors: map[string]*ndarray.Array{"a": nil}}), ErrFormat)
	require.ErrorIs(t, Write(&stream, nil), ndarray.ErrClosed)
	require.Zero(t, stream.Len())
}

func TestAFailedSaveLeavesTheOldFile(t *testing.T) {
	path := tempFile(t, "old")
	err := replaceFile(path, func(w io.Writer) error {
		must(io.WriteString(w, "half"))
		return syscall.ENOSPC
	})
	require.ErrorIs(t, err, syscall.ENOSPC)
	require.Equal(t, "old", string(must(os.ReadFile(path))))
	require.Len(t, must(os.ReadDir(filepath.Dir(path))), 1)
}

func TestSavingOverAMappedFile(t *testing.T) {
	ndtest.CheckLeaks(t)
	path := filepath.Join(t.TempDir(), "data")
	a := must(ndarray.Empty([]int64{1 << 16}, dlpack.Int32, dlpack.CPU()))
	defer a.Close()
	require.NoError(t, a.FillRandom(2))
	require.NoError(t, Save(path, &File{Array: a}))
	old := must(mapping.Load(path))
	head := must(old.Array.Slice(0, 0, 3, 1))
	defer head.Close()
	want := &File{Tensors: map[string]*ndarray.Array{"head": head}}
	require.NoError(t, Save(path, want))
	requireSame(t, want, must(Load(path)))
	requireSame(t, &File{Array: a}, old)
}

// closingWriter closes a scope when the header arrives.
type closingWriter struct {
	bytes.Buffer
	scope *ndarray.Scope
}

func (w *closingWriter) Write(p []byte) (int, error) {
	w.scope.Close()
	return w.Buffer.Write(p)
}

func TestAWriteOutlastsTheScopeOfItsArray(t *testing.T) {
	ndtest.CheckLeaks(t)
	w := &closingWriter{scope: ndarray.NewScope()}
	columns := must(must(w.scope.Adopt(ndarray.FromSlice([]byte("abcdef"), 2, 3))).Transpose())
	require.NoError(t, Write(w, &File{Array: columns}))
	require.True(t, bytes.HasSuffix(w.Bytes(), []byte("abcdef")))
}
