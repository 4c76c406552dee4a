package ndfile

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"strconv"

	"github.com/ndbridge/ndbridge/ndarray/ndfile/internal/pickle"
)

// plainText leaves a string as it is, and writes anything else as JSON.
func plainText(value any) string {
	switch v := value.(type) {
	case string:
		return v
	case []byte:
		return base64.StdEncoding.EncodeToString(v)
	case *pickle.Global:
		return v.Name
	}
	return string(appendJSON(nil, value))
}

// appendJSON spells numbers as Python's json does, so that it reads them back.
func appendJSON(text []byte, value any) []byte {
	switch v := value.(type) {
	case nil:
		return append(text, "null"...)
	case bool, int64, pickle.BigInt:
		return fmt.Append(text, v)
	case float64:
		return append(text, pythonFloat(v)...)
	case *pickle.List:
		text = append(text, '[')
		for i, item := range v.Items {
			if i > 0 {
				text = append(text, ", "...)
			}
			text = appendJSON(text, item)
		}
		return append(text, ']')
	case *pickle.Object:
		text = appendJSON(append(text, `{"class": `...), v.Class)
		if len(v.Args.Items) > 0 {
			text = appendJSON(append(text, `, "args": `...), &v.Args)
		}
		return append(text, '}')
	}
	quoted, _ := json.Marshal(plainText(value)) // No string fails.
	return append(text, quoted...)
}

func pythonFloat(x float64) string {
	switch size := math.Abs(x); {
	case math.IsInf(x, 1):
		return "Infinity"
	case math.IsInf(x, -1):
		return "-Infinity"
	case size != 0 && (size < 1e-4 || size >= 1e16):
		return strconv.FormatFloat(x, 'e', -1, 64)
	case x == math.Trunc(x):
		return strconv.FormatFloat(x, 'f', 1, 64)
	}
	return strconv.FormatFloat(x, 'f', -1, 64)
}
