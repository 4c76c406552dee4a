package ndfile

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ndbridge/ndbridge/ndarray/ndtest"
)

const (
	legacyHead  = "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.M\xe9\x03.}."
	twoElements = "\x02\x00\x00\x00\x00\x00\x00\x00\x01\x00\x02\x00"
)

func legacyOf(object, keys, storages string) string { return legacyHead + object + keys + storages }

var (
	pickledVariable = "ctorch.autograd.variable\nVariable\n" + pickledView("I0\n", "I2\n", "I1\n") + "\x85\x81(\x88\x89Ntb."
	// An object that refers to itself, with a path, a date and an item.
	pickledObjects = "cm\nC\n)\x81q\x00}(U\x01ph\x00U\x01qcpathlib\nPosixPath\n(V/\nVa\ntRU\x01rcdatetime\ndate\nU\x04\x07\xe8\x01\x02\x85RubK\x01K\x02s."
	oneView        = pickledView("I0\n", "I2\n", "I1\n") + "."
)

func tarOf(object, tensors, storages string) string {
	var archive strings.Builder
	for member := range slices.Chunk([]string{"sys_info", "", "pickle", object, "tensors", tensors, "storages", storages}, 2) {
		header := make([]byte, tarBlock)
		copy(header, member[0])
		copy(header[124:], fmt.Sprintf("%011o", len(member[1])))
		archive.WriteString(string(header) + member[1] + strings.Repeat("\x00", -len(member[1])&(tarBlock-1)))
	}
	return archive.String() + strings.Repeat("\x00", int(roundUp(int64(archive.Len()+2*tarBlock), tarRecord))-archive.Len())
}

const (
	tarObject   = "U\x011Q."
	tarTensors  = "K\x01.K\x01K\x02\x86.\x01\x00\x00\x00????\x02\x00\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	tarStorages = "K\x01.K\x00Nctorch\nShortStorage\n\x87." + twoElements + "((K\x02K\x00K\x00K\x02tl."
)

var badLegacyFiles = []refusal{
	{tarOf(tarObject, tarTensors, tarStorages)[:3000], "truncated"},
	{tarOf("U\x019Q.", tarTensors, tarStorages), "no tensor or storage"},
	{strings.Replace(tarOf("", "", ""), "pickle", "photos", 1), "take the file out"},
	{legacyHead[:12], "truncated"},
	{strings.Replace(legacyHead, "\x19", "\x18", 1), "torch.save did not write"},
	{strings.Replace(legacyHead, "\xe9", "\xea", 1), "version"},
	{legacyOf(oneView, "].", twoElements), "keys of its 1 storages"},
	{legacyOf(oneView, "(V1\nl.", twoElements), "belongs to nothing"},
	{legacyOf(oneView, "(V0\nl.", "\x03"+twoElements[1:]), "has 3 elements"},
	{legacyOf(oneView, "(V0\nl.", twoElements[:11]), "truncated"},
	{legacyOf(strings.Replace(oneView, "I2\n", "I1099511627776\n", 1), "(V0\nl.", "\x00\x00\x00\x00\x00\x01\x00\x00"), "truncated"},
	{legacyOf(strings.Replace(oneView, "I2\n", "I4611686018427387904\n", 1), "", ""), "cannot have"},
	{legacyOf("T\xff\xff\xff\x05", "", ""), "truncated"},
	{legacyOf("T\xff\xff\xff\x06", "", ""), "limit of 100000000 bytes"},
}

func TestALegacyCheckpointIsNeverReadPastItsEnd(t *testing.T) {
	ndtest.CheckLeaks(t)
	content := legacyOf(pickledObjects, "].", "") + legacyOf(pickledVariable, "(V0\nl.", twoElements) + "after"
	type onlyRead struct{ io.Reader }
	type alsoSeek struct{ io.ReadSeeker }
	for _, r := range []io.Reader{strings.NewReader(content), onlyRead{strings.NewReader(content)}, alsoSeek{strings.NewReader(content)}} {
		require.Equal(t, map[string]string{
			"": `{"class": "m.C"}`, "1": "2", "p": "<cycle>",
			"q": `{"class": "pathlib.PosixPath", "args": ["/a"]}`,
			"r": `{"class": "datetime.date", "args": ["2024-01-02"]}`,
		}, must(Read(r)).Metadata)
		second := must(Read(r))
		require.Equal(t, []int64{2}, second.Array.Shape())
		second.Close()
		require.Equal(t, "after", string(must(io.ReadAll(r))))
	}
}
