package api

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSnakeCase(t *testing.T) {
	for name, want := range map[string]string{
		"NMS": "nms", "ToRGB": "to_rgb", "HTTPServer": "http_server", "batchSize": "batch_size", "TopK": "top_k",
		"Conv2D": "conv2d", "Float32Sum": "float32_sum", "UserIDs": "user_ids", "BoxIoU": "box_iou",
		"IsOn": "is_on", "AddAsFloat": "add_as_float", "snake_Case": "snake_case", "ÜberAll": "über_all",
		"ParseIPv4Header": "parse_ipv4_header", "MergeLoRAWeights": "merge_lora_weights", "SiLU": "silu",
	} {
		require.Equal(t, want, SnakeCase(name))
	}
}

func TestProblemsHaveFileLineAndRemedy(t *testing.T) {
	for _, name := range []string{"refused", "operators", "gpu"} {
		t.Run(name, func(t *testing.T) { checkProblems(t, name) })
	}
}

// Each line of the fixture with a "want" comment must be refused in those words, and no other.
func checkProblems(t *testing.T, name string) {
	file := "testdata/" + name + "/" + name + ".go"
	source, err := os.ReadFile(file)
	require.NoError(t, err)
	_, err = Load(nil, []string{"./testdata/" + name})
	require.Error(t, err)
	wanted := 0
	for i, line := range strings.Split(string(source), "\n") {
		if _, words, ok := strings.Cut(line, "// want "); ok {
			wanted++
			require.Regexp(t, "(?m)^"+file+":"+strconv.Itoa(i+1)+":.*"+regexp.QuoteMeta(words), err.Error())
		}
	}
	require.Len(t, strings.Split(err.Error(), "\n"), wanted, err.Error())
}

func TestNothingToExport(t *testing.T) {
	_, err := Load(nil, []string{"errors"})
	require.ErrorContains(t, err, "nothing to export in errors: write //ndbridge:export")
}

func TestAPackageThatPythonWouldHideIsRefused(t *testing.T) {
	_, err := Load(nil, []string{"./testdata/queue"})
	require.ErrorContains(t, err, "queue.go:5:1: import queue would find the module in Python's standard library")
}
