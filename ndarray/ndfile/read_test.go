package ndfile

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/ndtest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func npy(header, data string) string {
	return string(binary.LittleEndian.AppendUint16([]byte(npyMagic+"\x01\x00"), uint16(len(header)))) + header + data
}

func npyOf(descr, shape, data string) string {
	return npy(fmt.Sprintf("{'descr': %s, 'fortran_order': False, 'shape': %s}", descr, shape), data)
}

func safetensors(header, data string) string {
	return string(binary.LittleEndian.AppendUint64(nil, uint64(len(header)))) + header + data
}

func tensor(name, dtype, shape string, begin, end int64) string {
	return fmt.Sprintf(`%q:{"dtype":%q,"shape":%s,"data_offsets":[%d,%d]}`, name, dtype, shape, begin, end)
}

func object(fields ...string) string { return "{" + strings.Join(fields, ",") + "}" }

func tempFile(t testing.TB, content string) string {
	path := filepath.Join(t.TempDir(), "data")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

var mapping = Options{Map: true}

// everyWay gives check the outcome of each way to read a file.
func everyWay(t *testing.T, content string, check func(*File, error)) {
	path := tempFile(t, content)
	for _, read := range []func() (*File, error){
		func() (*File, error) { return Load(path) },
		func() (*File, error) { return mapping.Load(path) },
		func() (*File, error) { return Read(strings.NewReader(content)) },
		func() (*File, error) { return Read(iotest.HalfReader(strings.NewReader(content))) },
	} {
		f, err := read()
		check(f, err)
		f.Close()
	}
}

// unusualFiles all hold the int16 values 1 and 2, under the name "a" if they have names.
var unusualFiles = []string{
	npyOf("'<i2'", "(2,)", "\x01\x00\x02\x00 and more"),
	npyOf("'<i2'", "(2,) ", "\x01\x00\x02\x00"),
	npyOf("'>h'", "(1, 2)", "\x00\x01\x00\x02"),
	npyOf("'int16'", "(+2 , 1 ,)", "\x01\x00\x02\x00"),
	npy("{ u\"shape\" : (2L,\n1L), # Python 2\n'fortran_order':True,'descr':u'=i2',}\r\n", "\x01\x00\x02\x00"),
	npyMagic + "\x03\x00\x32\x00\x00\x00{'descr':'<i2','fortran_order':False,'shape':(2,)}\x01\x00\x02\x00",
	safetensors(object(tensor("a", "I16", "[2]", 1, 5), tensor("", "U8", "[]", 0, 1)), "x\x01\x00\x02\x00"),
	safetensors(object(tensor("a", "I16", "[2]", 1, 5), tensor("b", "U8", "[]", 0, 1)), "x\x01\x00\x02\x00"),
	safetensors(object(tensor("a", "I16", "[ 1,\n2 ]", 0, 4), tensor("z", "F64", "[0]", 0, 0), `"__metadata__":null`), "\x01\x00\x02\x00"),
	safetensors("\n "+`{"\u0061":{"note":[{}],"data_offsets":[0,4],"shape":[2],"dtype":"I16"}}`+"\t\n", "\x01\x00\x02\x00"),
	zipOf(zip.Store, "folder/", "", "a.npy", npyOf("'<i2'", "(2,)", "\x01\x00\x02\x00")),
	zipOf(zip.Deflate, "a", npyOf("'>i2'", "(2,)", "\x00\x01\x00\x02"), "b.npy", npyOf("'<U1'", "()", "b\x00\x00\x00")),
	checkpointOf(pickledView("I0\n", "I2\n", "I1\n")+".", "\x01\x00\x02\x00"),
	checkpointOf("}Va\n"+pickledView("I1\n", "I1\nI2\n", "I9\nI2\n")+"s.", "..\x01\x00..\x02\x00"),
	checkpointOf(pickledNumPy, ""),
	checkpointOf("cos\ngetpid\n)R0"+pickledView("I0\n", "I2\n", "I1\n")+".", "\x01\x00\x02\x00"),
	legacyOf("}U\x01a"+pickledView("I0\n", "I2\n", "I1\n")+"s.", "(S'0'\nl.", twoElements),
	tarOf(tarObject, tarTensors, tarStorages),
	legacyOf(pickledVariable, "(U\x010l.", twoElements),
	zipOf(zip.Store, "a.npy", npyOf("'<i2'", "(2,)", "\x01\x00\x02\x00"), "b.npy", npyOf("'|O'", "()", pickledObjects)),
}

func TestUnusualFilesLoad(t *testing.T) {
	ndtest.CheckLeaks(t)
	for _, content := range unusualFiles {
		everyWay(t, content, func(f *File, err error) {
			require.NoError(t, err, "%q", content)
			a := f.Array
			if a == nil {
				a = f.Tensors["a"]
			}
			aligned := must(a.Clone())
			defer aligned.Close()
			require.Equal(t, []int16{1, 2}, must(ndarray.Data[int16](aligned)), "%q", content)
		})
	}
}

type refusal struct{ content, cause string }

var badFiles = []refusal{
	{"", "empty"},
	{"\x93NUM", "truncated"},
	{"PK\x03\x04\x2d\x00\x00\x00", "zip archive"},
	{"\x80\x04\x95\x1a\x00\x01\x00\x00", "pickle"},
	{"just some text", "neither .npy nor"},
	{npyMagic + "\x04\x00", "version is 4.0"},
	{npyMagic + "\x02\x00\xff\xff\xff\xff", "over the limit"},
	{npyMagic + "\x01\x00\xff\xff{", "truncated"},
	{npyOf("'|O'", "(1,)", ""), "object dtype"},
	{npyOf("[('x', '<f4')]", "(1,)", ""), "structured dtype"},
	{npyOf("'<U3'", "(1,)", ""), "string dtype"},
	{npyOf("'<f16'", "(1,)", ""), `"<f16"`},
	{npyOf("''", "(1,)", ""), "not a dtype"},
	{npyOf("print('x')", "(1,)", ""), "want a string"},
	{npyOf("'<f4'", "(-1,)", ""), "want a length"},
	{npyOf("'<f4'", "(1)", "abcd"), "not a tuple"},
	{npyOf("'<f4'", "(4294967296, 4294967296)", ""), "overflows"},
	{npyOf("'<f4'", "("+strings.Repeat("1,", 65)+")", "abcd"), "more than 64 axes"},
	{npyOf("'>f4'", "(1099511627776,)", "abcd"), "truncated"},
	{npyOf("'<f4'", "(), 'x': 1", ""), "unknown key"},
	{npy("{'descr': '<f4', 'shape': ()}", "abcd"), `"fortran_order" is missing`},
	{npy("{'fortran_order': 1}", ""), "True or False"},
	{npy("{'descr", ""), "no end"},
	{npy("{} {}", ""), "nothing after"},
	{"\x01\xe1\xf5\x05\x00\x00\x00\x00{", "limit of 100000000"},
	{"\x00\xe1\xf5\x05\x00\x00\x00\x00{", "truncated"},
	{safetensors("", ""), "invalid JSON"},
	{safetensors(" 1", ""), "want a JSON object"},
	{safetensors("{", ""), "invalid JSON"},
	{safetensors(`{"a":`, ""), "invalid JSON"},
	{safetensors("{}x", ""), "after top-level value"},
	{safetensors(strings.Repeat("[", 20000), ""), "max depth"},
	{safetensors(`{"__metadata__":{"a":null}}`, ""), "want a string"},
	{safetensors(`{"__metadata__":{"\ud800":""}}`, ""), "surrogate"},
	{safetensors(`{"a":{"DType":"U8","shape":[],"data_offsets":[0,1]}}`, "x"), "want a dtype"},
	{safetensors(`{"a":{"dtype":"U8","dtype":"I8","shape":[],"data_offsets":[0,1]}}`, "x"), "twice"},
	{safetensors("{\"\xff\":1}", ""), "UTF-8"},
	{safetensors(`{"__metadata__":{"a":1}}`, ""), "__metadata__"},
	{safetensors(`{"a":{"dtype":"U8","data_offsets":[0,1]}}`, "x"), "want a dtype, a shape"},
	{safetensors(object(tensor("a", "F128", "[]", 0, 1)), "x"), "unknown dtype"},
	{safetensors(object(tensor("a", "U8", "[null]", 0, 0)), ""), "want a number"},
	{safetensors(object(tensor("a", "U8", "[-1]", 0, 0)), ""), "want a number"},
	{safetensors(object(tensor("a", "U8", "1", 0, 1)), "x"), "want a list"},
	{safetensors(object(tensor("a", "U8", "["+strings.Repeat("1,", 64)+"1]", 0, 1)), "x"), "more than 64 axes"},
	{safetensors(object(tensor("a", "F4", "[3]", 0, 2)), "xx"), "whole bytes"},
	{safetensors(object(tensor("a", "F32", "[2]", 0, 4)), "abcd"), "has 8 bytes"},
	{safetensors(object(tensor("a", "U8", "[1]", 1, 2)), "ab"), "gaps"},
	{safetensors(object(tensor("a", "U8", "[2]", 0, 2), tensor("b", "U8", "[1]", 1, 2)), "ab"), "overlap"},
	{safetensors(object(tensor("a", "U8", "[1]", 0, 1), tensor("a", "U8", "[1]", 1, 2)), "ab"), "twice"},
	{safetensors(object(tensor("a", "U8", "[1]", 0, 1), tensor("b", "U8", "[1099511627776]", 1, 1<<40+1)), "ab"), "truncated"},
}

func TestBadFilesAreRefusedCheaply(t *testing.T) {
	ndtest.CheckLeaks(t)
	for _, bad := range slices.Concat(badFiles, badArchives, badLegacyFiles) {
		var before, after runtime.MemStats
		peak := ndarray.ReadStats().PeakBytes
		runtime.ReadMemStats(&before)
		everyWay(t, bad.content, func(_ *File, err error) {
			require.ErrorIs(t, err, ErrFormat, "%q", bad.content)
			require.ErrorContains(t, err, bad.cause)
			require.Equal(t, bad.content == "", errors.Is(err, io.EOF), "%v", err)
		})
		runtime.ReadMemStats(&after)
		require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(8<<20))
		require.Less(t, ndarray.ReadStats().PeakBytes-peak, int64(4<<20))
	}
	_, err := Load(tempFile(t, safetensors("{}", "x")))
	require.ErrorContains(t, err, "1 trailing bytes")
}

func TestMemoryGrowsInStepsOnlyIfTheReaderHasNoLen(t *testing.T) {
	ndtest.CheckLeaks(t)
	data := strings.Repeat("0123456789", 200_000)
	content := safetensors(object(tensor("a", "U8", "[2000000]", 0, 2_000_000)), data)
	sizes := func(r io.Reader) (sizes []int64) {
		s := &source{stream: r, end: unknownEnd}
		require.NoError(t, s.readGrowing(int64(len(data)), "the data", func(n int64) (hostBytes, error) {
			sizes = append(sizes, n)
			return hostBytes{bytes: make([]byte, n)}, nil
		}))
		return sizes
	}
	require.Equal(t, []int64{2_000_000}, sizes(strings.NewReader(data)))
	require.Equal(t, []int64{250_000, 2_000_000}, sizes(iotest.HalfReader(strings.NewReader(data))))
	for _, r := range []io.Reader{strings.NewReader(content), iotest.HalfReader(strings.NewReader(content))} {
		f, err := Read(r)
		require.NoError(t, err)
		got, err := ndarray.Data[byte](f.Tensors["a"])
		require.NoError(t, err)
		require.True(t, string(got) == data)
		f.Close()
	}
}

func TestFailuresOfTheSourceAreNotFormatErrors(t *testing.T) {
	ndtest.CheckLeaks(t)
	_, err := Load(filepath.Join(t.TempDir(), "missing"))
	require.ErrorIs(t, err, os.ErrNotExist)
	_, err = Load(t.TempDir())
	require.ErrorIs(t, err, syscall.EISDIR)
	_, err = Read(io.MultiReader(strings.NewReader(npyOf("'<f4'", "()", "ab")), iotest.ErrReader(io.ErrClosedPipe)))
	require.ErrorIs(t, err, io.ErrClosedPipe)
	require.NotErrorIs(t, err, ErrFormat)
	_, err = Read(nil)
	require.ErrorIs(t, err, os.ErrInvalid)
}

func TestReadStopsAtTheEndOfEachFile(t *testing.T) {
	ndtest.CheckLeaks(t)
	a := must(ndarray.Empty([]int64{9<<20 + 3}, dlpack.Uint8, dlpack.CPU())) // Three steps of growth.
	defer a.Close()
	require.NoError(t, a.FillRandom(1))
	metadata := map[string]string{"long": strings.Repeat("x", 3<<20)}
	var stream bytes.Buffer
	require.NoError(t, Write(&stream, &File{Tensors: map[string]*ndarray.Array{"a": a}, Metadata: metadata}))
	require.NoError(t, Write(&stream, &File{Array: a}))
	first, second := must(Read(&stream)), must(Read(&stream))
	defer first.Close()
	defer second.Close()
	require.True(t, must(ndarray.Equal(a, first.Tensors["a"])) && must(ndarray.Equal(a, second.Array)))
	require.Equal(t, metadata, first.Metadata)
	_, err := Read(&stream)
	require.ErrorIs(t, err, io.EOF)
}

// requireSame closes got.
func requireSame(t require.TestingT, want, got *File) {
	defer got.Close()
	if want.Array != nil {
		require.True(t, must(ndarray.Equal(want.Array, got.Array)))
	}
	require.Len(t, got.Tensors, len(want.Tensors))
	for name, a := range want.Tensors {
		require.True(t, must(ndarray.Equal(a, got.Tensors[name])), name)
	}
	require.Equal(t, fmt.Sprint(want.Metadata), fmt.Sprint(got.Metadata))
}
