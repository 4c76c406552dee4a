package ndfile

import (
	"archive/zip"
	"bytes"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/ndtest"
)

// FuzzRead tries whole files of every format.
func FuzzRead(f *testing.F) {
	for _, content := range unusualFiles {
		f.Add([]byte(content))
	}
	for _, bad := range slices.Concat(badFiles, badArchives, badLegacyFiles) {
		f.Add([]byte(bad.content))
	}
	f.Fuzz(func(t *testing.T, content []byte) { checkAnyBytes(t, string(content)) })
}

// FuzzHeader keeps the length of a header right, and the checksums too.
func FuzzHeader(f *testing.F) {
	f.Add("{'descr': '>c8', 'fortran_order': True, 'shape': (1, 2L), }", make([]byte, 16))
	f.Add("{'descr': '<U2', 'fortran_order': True, 'shape': (1, 2), }", make([]byte, 16))
	f.Add("{'descr': '<M8[ms]', 'fortran_order': False, 'shape': (2,), }", make([]byte, 16))
	f.Add("{'descr': '|O', 'fortran_order': False, 'shape': (), }", []byte(pickledObjects))
	f.Add(object(tensor("a", "F4", "[2]", 0, 1), tensor("b", "I16", "[]", 1, 3), `"__metadata__":{"k":"v"}`), make([]byte, 3))
	f.Fuzz(func(t *testing.T, header string, data []byte) {
		checkAnyBytes(t, npy(header, string(data)))
		checkAnyBytes(t, safetensors(header, string(data)))
		checkAnyBytes(t, zipOf(zip.Store, "a.npy", npy(header, string(data))))
	})
}

var seedPickles = []string{
	"}(Va\n" + pickledView("I1\n", "I2\nI2\n", "I0\nI0\n") + "K\x01](G\x3f\xf0\x00\x00\x00\x00\x00\x00\x88N\x8a\x01\xffeu.",
	"ccollections\nOrderedDict\n((S'a\\n'\n" + pickledView("I0\n", "", "") + "ll\x85R}U\x01bNsb.",
	"ctorch\nShortTensor\n)\x81((U\x07storagectorch.cuda\nShortStorage\nU\x010U\x03cpuK\x02(U\x011K\x01K\x01ttQK\x00K\x01\x85K\x01\x85tb.",
	"ccopy_reg\n_reconstructor\n(cm\nC\nc__builtin__\ndict\n}" + pickledView("I0\n", "", "") + "NstRN}U\x08_modules}U\x01aNss\x86b.",
	"ctorch._tensor\n_rebuild_from_type_v2\n(ctorch._utils\n_rebuild_parameter\nctorch\nTensor\n" + pickledView("I0\n", "", "") + "\x85}Vx\nNstR.",
	"cnumpy.core.multiarray\n_reconstruct\n)R(K\x01K\x02\x85cnumpy\ndtype\nVO8\n\x85R\x89(Va\nNltb.",
	"cnumpy.core.multiarray\nscalar\ncnumpy\ndtype\nVM8\n\x85R(K\x04V<\nNNNK\x01K\x01K\x00N(C\x01DK\x01t\x86tbC\x08abc\x00\x00\x00\x00\x00\x86R.",
	"cnumpy.core.numeric\n_frombuffer\n(C\x02abcnumpy\ndtype\nVu1\n\x85R(K\x01K\x02tVK\n(K\x01K\x00ttR.",
	pickledNumPy, pickledVariable, pickledObjects,
}

// FuzzCheckpoint tries a pickle in torch's zip format, with the checksums right.
func FuzzCheckpoint(f *testing.F) {
	for _, pickle := range seedPickles {
		require.NoError(f, must(Read(strings.NewReader(checkpointOf(pickle, "abcd")))).Close())
		f.Add(pickle, "abcd")
	}
	f.Fuzz(func(t *testing.T, pickle, storage string) { checkAnyBytes(t, checkpointOf(pickle, storage)) })
}

// FuzzLegacyCheckpoint tries all that follows the head of torch's legacy format.
func FuzzLegacyCheckpoint(f *testing.F) {
	for _, pickle := range seedPickles {
		if strings.Contains(pickle, "Storage") {
			f.Add(pickle, "(V0\nl.", twoElements)
		} else {
			f.Add(pickle, "].", "")
		}
	}
	f.Fuzz(func(t *testing.T, object, keys, storages string) { checkAnyBytes(t, legacyOf(object, keys, storages)) })
}

// FuzzTarCheckpoint tries the members of torch's first format.
func FuzzTarCheckpoint(f *testing.F) {
	f.Add(tarObject, tarTensors, tarStorages)
	f.Fuzz(func(t *testing.T, object, tensors, storages string) {
		checkAnyBytes(t, tarOf(object, tensors, storages))
	})
}

// checkAnyBytes requires that bytes are either refused as a bad file, or give arrays that
// survive being written and read again, and that a stream gives the same as a file.
func checkAnyBytes(t *testing.T, content string) {
	ndtest.CheckLeaks(t)
	type stream struct{ io.ReadSeeker }
	some, err := Options{Prefix: "a"}.Read(stream{strings.NewReader(content)})
	require.True(t, err == nil || errors.Is(err, ErrFormat), "%v", err)
	some.Close()
	streamed, streamErr := Read(stream{strings.NewReader(content)})
	require.True(t, streamErr == nil || errors.Is(streamErr, ErrFormat), "%v", streamErr)
	defer streamed.Close()
	f, err := Read(strings.NewReader(content))
	if err != nil {
		require.ErrorIs(t, err, ErrFormat)
		return
	}
	defer f.Close()
	if !isZip([]byte(content)) { // An archive may have two ends, and a stream stops at the first.
		require.NoError(t, streamErr)
		require.Equal(t, f.Metadata, streamed.Metadata)
		require.ElementsMatch(t, slices.Collect(maps.Keys(f.Tensors)), slices.Collect(maps.Keys(streamed.Tensors)))
	}
	// Every array is tried alone, since no format that can be written holds all that can be read.
	for _, a := range append(slices.Collect(maps.Values(f.Tensors)), f.Array) {
		if a == nil || a.NumBytes() > 1<<20 { // A stride of 0 makes a large array of a small file.
			continue
		}
		var written bytes.Buffer
		one := &File{Array: a}
		if npyTypes[a.DType()] == nil {
			one = &File{Tensors: map[string]*ndarray.Array{"a": a}, Metadata: f.Metadata}
		}
		if err := Write(&written, one); !errors.Is(err, ndarray.ErrDType) && a.DType() != float4Pairs {
			require.NoError(t, err)
			requireSame(t, one, must(Read(&written)))
		}
	}
}
