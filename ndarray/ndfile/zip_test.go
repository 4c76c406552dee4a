package ndfile

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/ndtest"
)

// zipOf takes each member's name, and then its content.
func zipOf(method uint16, members ...string) string {
	var archive strings.Builder
	w := zip.NewWriter(&archive)
	for member := range slices.Chunk(members, 2) {
		must(io.WriteString(must(w.CreateHeader(&zip.FileHeader{Name: member[0], Method: method})), member[1]))
	}
	must(0, w.Close())
	return archive.String()
}

func checkpointOf(pickle, storage string) string {
	return zipOf(zip.Store, "x/data.pkl", pickle, "x/data/0", storage)
}

// pickledView is an int16 tensor on storage 0.
func pickledView(offset, shape, strides string) string {
	const storage = "(Vstorage\nctorch\nShortStorage\nV0\nVcpu\nI2\ntQ"
	return "ctorch._utils\n_rebuild_tensor_v2\n(" + storage + offset + "(" + shape + "t(" + strides + "t\x89}tR"
}

// pickledNumPy is a big-endian array of 1 and 2, as NumPy 1 writes it.
const pickledNumPy = "\x80\x02cnumpy.core.multiarray\n_reconstruct\n)R(K\x01K\x02\x85cnumpy\ndtype\nVi2\n\x85R(K\x03V>\ntb\x89" +
	"c_codecs\nencode\nX\x04\x00\x00\x00\x00\x01\x00\x02Vlatin1\n\x86Rtb."

// The places of fields in an entry of a zip archive's directory.
const (
	flagsField, checksumField, packedField, sizeField, offsetField = 8, 16, 20, 24, 42
)

// withField changes the last entry of the directory.
func withField(archive string, field int, value uint32) string {
	changed := []byte(archive)
	binary.LittleEndian.PutUint32(changed[strings.LastIndex(archive, zipDirectory)+field:], value)
	return string(changed)
}

var (
	oneByte = npyOf("'|u1'", "()", "x")
	// Each of its 40 lists holds the one before twice.
	doubling = "Nq\x00" + strings.Repeat("0(h\x00h\x00lq\x00", 40) + "."
)

var badArchives = []refusal{
	{zipOf(zip.Store, "a.npy", oneByte)[:100], "truncated"},
	{zipOf(zip.Store, "a.npy", oneByte, "a.npy", oneByte), "twice"},
	{zipOf(zip.Store, "\xff.npy", oneByte), "not UTF-8"},
	{zipOf(zip.Store, "a.npy", ""), "not a .npy file"},
	{zipOf(zip.Store, "a.npy", npyOf("'<V2'", "()", "xx")), "Options.DType"},
	{zipOf(zip.Deflate, "a.npy", npyOf("'<f4'", "(1099511627776,)", "")), "truncated"},
	{zipOf(zip.Deflate, "a.npy", npyOf("'<U999999999'", "()", "")), "truncated"},
	{withField(zipOf(zip.Store, "a.npy", oneByte), flagsField, 1), "encrypted"},
	{withField(zipOf(zip.Store, "a.npy", oneByte), packedField, 1<<30), "do not fit"},
	{withField(zipOf(zip.Store, "a.npy", oneByte), sizeField, 1), "cannot expand"},
	{withField(zipOf(zip.Deflate, "a.npy", oneByte), sizeField, 1<<30), "cannot expand"},
	{withField(zipOf(zip.Deflate, "a.npy", oneByte), checksumField, 1), "checksum"},
	{withField(zipOf(zip.Store, "a.npy", oneByte, "b.npy", oneByte), offsetField, 0), "overlaps"},
	{zipOf(zip.Store, "x/data.pkl", "N.", "x/constants.pkl", ")."), "TorchScript"},
	{zipOf(zip.Store, "x/archive_format", "pt2"), ".pt2"},
	{zipOf(zip.Store, "x/data.pkl", "N.", "x/byteorder", "middle"), "byte order"},
	{zipOf(zip.Store, "x/data.pkl", pickledView("I0\n", "", "")+"."), "no storage"},
	{checkpointOf(pickledView("I0\n", "", "")+".", "xx"), "too few for 2 elements"},
	{checkpointOf(pickledView("I2\n", "", "")+".", "xxxx"), "does not fit"},
	{checkpointOf(pickledView("I-1\n", "", "")+".", "xxxx"), "does not fit"},
	{checkpointOf(pickledView("I1\n", "I2\n", "I1\n")+".", "xxxx"), "does not fit"},
	{checkpointOf(pickledView("I0\n", "I5\n", "I4611686018427387904\n")+".", "xxxx"), "does not fit"},
	{checkpointOf(pickledView("I0\n", "I4611686018427387904\n", "I0\n")+".", "xxxx"), "overflows"},
	{checkpointOf(pickledView("I1\n", "I2\n", "I-1\n")+".", "xxxx"), "for each axis"},
	{checkpointOf(pickledView("I0\n", "I2\n", "")+".", "xxxx"), "a stride for each axis"},
	{checkpointOf("cnumpy.core.multiarray\n_reconstruct\n)R.", ""), "want a storage"},
	{checkpointOf("N)R.", ""), "not a function"},
	{checkpointOf("ctorch._utils\n_rebuild_sparse_tensor\n)R.", ""), "not a plain, dense tensor"},
	{strings.Replace(zipOf(zip.Store, "a.npy", oneByte), "a.npy", "b.npy", 1), "another name"},
	{zipOf(zip.Store, "a.npy", npyOf("'<U0'", "(4000, 4000, 4000)", "")), "limit of 10000000 steps"},
	{zipOf(zip.Store, "a.npy", npyOf("'|O'", "()", pickledView("I0\n", "", "")+".")), "only torch.save has storages"},
	{checkpointOf(doubling, ""), "limit of 100000000 bytes"},
	{checkpointOf(strings.Repeat("]", 5000)+strings.Repeat("a", 4999)+".", ""), "100 levels"},
	{checkpointOf("\x8e\x00\x00\x00\x00\x00\x01\x00\x00", ""), "truncated"},
	{checkpointOf("N", ""), "truncated"},
	{checkpointOf("\xff", ""), "instruction 0xff"},
	{checkpointOf("h\x07.", ""), "nothing was stored"},
	{checkpointOf("N(\x85.", ""), "too few values"},
	{checkpointOf("}(Nu.", ""), "has no value"},
	{checkpointOf("V\\U00110000\n.", ""), "not valid Unicode"},
}

func TestExpansionIsRefusedBeforeAnythingIsInflated(t *testing.T) {
	ndtest.CheckLeaks(t)
	var archive strings.Builder
	w := zip.NewWriter(&archive)
	for _, name := range []string{"a.npy", "b.npy", "c.npy"} {
		header := &zip.FileHeader{Name: name, Method: zip.Deflate, CompressedSize64: 1 << 20, UncompressedSize64: 1 << 30}
		must(must(w.CreateRaw(header)).Write(make([]byte, 1<<20)))
	}
	require.NoError(t, w.Close())
	everyWay(t, archive.String(), func(_ *File, err error) { require.ErrorContains(t, err, "limit of 2147483648 bytes") })
}

func TestAPicklesWorkIsLimited(t *testing.T) {
	list := "c__builtin__\nset\nq\x00(" + strings.Repeat("N", 100_000) + "l\x85q\x01"
	_, err := Read(strings.NewReader(checkpointOf(list+strings.Repeat("h\x00h\x01R0", 100_000)+".", "")))
	require.ErrorContains(t, err, "limit of 10000000 steps")
}

func TestReadFindsTheEndOfAnArchive(t *testing.T) {
	ndtest.CheckLeaks(t)
	nested := must(ndarray.FromSlice([]byte(zipOf(zip.Store, "a.npy", oneByte) + zipOf(zip.Store))))
	want := &File{Tensors: map[string]*ndarray.Array{"nested": nested}, Metadata: map[string]string{"k": "v"}}
	defer want.Close()
	var stream bytes.Buffer
	for range 2 {
		require.NoError(t, Options{Format: "npz"}.Write(&stream, want))
	}
	for _, r := range []io.Reader{bytes.NewReader(stream.Bytes()), iotest.OneByteReader(bytes.NewReader(stream.Bytes()))} {
		requireSame(t, want, must(Read(r)))
		requireSame(t, want, must(Read(r)))
		_, err := Read(r)
		require.ErrorIs(t, err, io.EOF)
	}
	_, err := Read(&stream)
	require.ErrorContains(t, err, "must come last")
}

func TestOptionsNameVoidData(t *testing.T) {
	ndtest.CheckLeaks(t)
	path := tempFile(t, zipOf(zip.Store, "a.npy", npyOf("'<V2'", "(1,)", "\xc0\x3f"), "b.npy", npyOf("'>V2'", "(1,)", "\x3f\xc0")))
	f := must(Options{DType: dlpack.BFloat16}.Load(path))
	defer f.Close()
	for _, name := range []string{"a", "b"} {
		wide := must(f.Tensors[name].AsType(dlpack.Float32))
		require.Equal(t, []float32{1.5}, must(ndarray.Data[float32](wide)))
		wide.Close()
	}
}

func TestLargeArchivesInARowFromAStreamThatSeeks(t *testing.T) {
	ndtest.CheckLeaks(t)
	want := &File{Tensors: map[string]*ndarray.Array{"a": must(ndarray.Empty([]int64{2*spoolPiece + 1}, dlpack.Uint8, dlpack.CPU()))}}
	defer want.Close()
	require.NoError(t, want.Tensors["a"].FillRandom(1))
	var stream bytes.Buffer
	for range 2 {
		require.NoError(t, Options{Format: "npz"}.Write(&stream, want))
	}
	r := struct{ io.ReadSeeker }{bytes.NewReader(stream.Bytes())}
	requireSame(t, want, must(Read(r)))
	requireSame(t, want, must(Read(r)))
	_, err := Read(r)
	require.ErrorIs(t, err, io.EOF)
}
