package ndfile

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/ndtest"
)

func TestJoinedChecksumsAreThoseOfTheWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		first, second := rapid.SliceOf(rapid.Byte()).Draw(t, "first"), rapid.SliceOf(rapid.Byte()).Draw(t, "second")
		joined := joinChecksums(crc32.ChecksumIEEE(first), crc32.ChecksumIEEE(second), int64(len(second)))
		require.Equal(t, crc32.ChecksumIEEE(slices.Concat(first, second)), joined)
	})
}

// assorted has tensors that stay alone, share slabs, and are read in several pieces.
func assorted(t *testing.T, format string) (*File, []byte) {
	f := &File{Tensors: map[string]*ndarray.Array{}, Metadata: map[string]string{"k": "v"}}
	t.Cleanup(func() { f.Close() })
	for i, size := range []int64{0, 3, minInSlab + 1, 3<<20 + 5, 3 << 20, 3 << 20, 70_001, 2*pieceSize + 1} {
		a := must(ndarray.Empty([]int64{size}, dlpack.Uint8, dlpack.CPU()))
		f.Tensors[fmt.Sprint("t", i)] = a
		require.NoError(t, a.FillRandom(uint64(i)))
	}
	var file bytes.Buffer
	require.NoError(t, Options{Format: format}.Write(&file, f))
	return f, file.Bytes()
}

func TestTensorsOfEverySizeAreAlignedAndVerified(t *testing.T) {
	ndtest.CheckLeaks(t)
	for _, format := range []string{"safetensors", "npz"} {
		want, content := assorted(t, format)
		for _, r := range []io.Reader{bytes.NewReader(content), bytes.NewBuffer(content)} {
			got := must(Read(r))
			for _, a := range got.Tensors {
				view := must(a.Tensor())
				require.Zero(t, (uint64(uintptr(view.Data))+view.ByteOffset)%dataAlignment)
			}
			requireSame(t, want, got)
		}
		for place := 1 << 20; format == "npz" && place < len(content); place += 3 << 20 {
			content[place] ^= 1
			_, err := Read(bytes.NewReader(content))
			require.ErrorContains(t, err, "checksum")
			content[place] ^= 1
		}
	}
}

// meteredFile fails once so many bytes have been read.
type meteredFile struct {
	io.ReaderAt
	left atomic.Int64
}

func (f *meteredFile) ReadAt(p []byte, offset int64) (int, error) {
	if f.left.Add(-int64(len(p))) < 0 {
		return 0, io.ErrClosedPipe
	}
	return f.ReaderAt.ReadAt(p, offset)
}

func TestOnlyWhatIsChosenIsRead(t *testing.T) {
	ndtest.CheckLeaks(t)
	for _, format := range []string{"safetensors", "npz"} {
		_, content := assorted(t, format)
		read := func(o Options) (*File, error) {
			file := &meteredFile{ReaderAt: bytes.NewReader(content)}
			file.left.Store(100_000)
			return o.Read(io.NewSectionReader(file, 0, int64(len(content))))
		}
		f := must(read(Options{Only: []string{"t1"}, Prefix: "t6"}))
		require.Equal(t, []string{"t1", "t6"}, slices.Sorted(maps.Keys(f.Tensors)))
		require.Equal(t, map[string]string{"k": "v"}, f.Metadata)
		f.Close()
		require.Empty(t, must(read(Options{Only: []string{}})).Tensors)

		_, err := read(Options{Only: []string{"t1", "t"}})
		require.ErrorContains(t, err, `has the name "t"`)
		_, err = read(Options{})
		require.ErrorIs(t, err, io.ErrClosedPipe)
		require.NotErrorIs(t, err, ErrFormat)
	}
}
