package pickle

import (
	"fmt"
	"strings"
)

// describer returns a function that makes the arguments of a class readable, or nil.
// A path is saved in parts, and a date as packed bytes.
func describer(class string) func(args []any) []any {
	switch strings.Replace(class, "pathlib._local.", "pathlib.", 1) { // Python 3.13's name.
	case "pathlib.PosixPath", "pathlib.PurePosixPath":
		return func(args []any) []any { return joinPath(args, "/") }
	case "pathlib.WindowsPath", "pathlib.PureWindowsPath":
		return func(args []any) []any { return joinPath(args, `\`) }
	case "datetime.date":
		return unpacking(4, dateText)
	case "datetime.time":
		return unpacking(6, timeText)
	case "datetime.datetime":
		return unpacking(10, func(b []byte) string { return dateText(b) + "T" + timeText(b[4:]) })
	}
	return nil
}

func joinPath(args []any, separator string) []any {
	var path []byte
	for _, arg := range args {
		part, ok := arg.(string)
		if !ok {
			return args
		} else if strings.HasPrefix(part, separator) {
			path = path[:0]
		} else if len(path) > 0 && path[len(path)-1] != separator[0] {
			path = append(path, separator...)
		}
		path = append(path, part...)
	}
	return []any{string(path)}
}

// unpacking replaces a first argument of so many bytes. A time zone may follow it.
func unpacking(size int, text func([]byte) string) func([]any) []any {
	return func(args []any) []any {
		if len(args) > 0 {
			if packed, _ := Bytes(args[0]); len(packed) == size {
				return append([]any{text(packed)}, args[1:]...)
			}
		}
		return args
	}
}

// foldBit may be set in a month or an hour, for a time that a change of the clocks repeats.
const foldBit = 0x80

func dateText(b []byte) string {
	return fmt.Sprintf("%04d-%02d-%02d", int(b[0])<<8|int(b[1]), b[2]&^foldBit, b[3])
}

func timeText(b []byte) string {
	text := fmt.Sprintf("%02d:%02d:%02d.%06d", b[0]&^foldBit, b[1], b[2], int(b[3])<<16|int(b[4])<<8|int(b[5]))
	return strings.TrimSuffix(text, ".000000")
}
