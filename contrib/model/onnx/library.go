//go:build cgo && unix

package onnx

// #include <stdlib.h>
// #include "api.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"unsafe"

	"github.com/ndbridge/ndbridge/contrib/model/internal/dl"
)

var library = dl.Engine{
	Env: "NDBRIDGE_ONNXRUNTIME", Package: "onnxruntime", Folder: "capi", Pattern: "libonnxruntime.*",
	Names: []string{"libonnxruntime.so", "libonnxruntime.so.1", "libonnxruntime.dylib"}, Symbol: "OrtGetApiBase", Open: loadLibrary,
}

// These are set once the library is loaded, for good.
var (
	libraryPath, libraryRelease string
	environment                 *C.OrtEnv // A process has one, which a program that uses ONNX Runtime itself shares.
	goOperators                 *C.OrtCustomOpDomain
)

func loadLibrary(path string) error {
	const telemetry = "ORT_DISABLE_TELEMETRY"
	if err := os.Setenv(telemetry, cmp.Or(os.Getenv(telemetry), "1")); err != nil {
		return err
	}
	loaded, err := dl.Open(path, dl.Lazy)
	if err != nil {
		return fmt.Errorf("want ONNX Runtime's library: %w", err)
	}
	base := loaded.Symbol("OrtGetApiBase")
	if base == nil {
		return errors.New("want ONNX Runtime's library, but this one has no OrtGetApiBase")
	}
	if libraryRelease = C.GoString(C.ndb_ort_find_table(base)); C.ndb_ort_table == nil {
		return fmt.Errorf("want ONNX Runtime 1.%d or later, got %s", C.NDB_ORT_VERSION, libraryRelease)
	}
	var s steps
	defer s.end()
	s.do(C.ortGetAllocatorWithDefaultOptions(&C.ndb_ort_default_allocator))
	s.do(C.ortCreateCpuMemoryInfo(C.OrtDeviceAllocator, C.OrtMemTypeDefault, &C.ndb_ort_host))
	if !s.do(C.ortCreateEnv(C.ORT_LOGGING_LEVEL_ERROR, s.text("ndbridge"), &environment)) {
		return s.err
	}
	if os.Getenv(telemetry) == "1" { // Older releases do not read the variable.
		s.do(C.ortDisableTelemetryEvents(environment))
	}
	if s.do(C.ortCreateCustomOpDomain(s.text("ndbridge"), &goOperators)) {
		s.do(C.ortCustomOpDomain_Add(goOperators, C.ndb_ort_call_operator()))
	}
	// This fails if the program has registered an allocator of its own, which then serves.
	C.ortReleaseStatus(C.ortRegisterAllocator(environment, C.ndb_ort_pooled_allocator()))
	libraryPath = path
	return s.err
}

func statusError(status *C.OrtStatus) error {
	if status == nil {
		return nil
	}
	defer C.ortReleaseStatus(status)
	return errors.New(strings.TrimSpace(C.GoString(C.ortGetErrorMessage(status))))
}

// steps is a series of calls to the API. It keeps their first error, and the strings that they need.
type steps struct {
	err   error
	texts []*C.char
}

// do reports whether every step so far has succeeded.
func (s *steps) do(status *C.OrtStatus) bool {
	s.err = cmp.Or(s.err, statusError(status))
	return s.err == nil
}

// text returns a C string that lasts until end.
func (s *steps) text(value string) *C.char {
	s.texts = append(s.texts, C.CString(value))
	return s.texts[len(s.texts)-1]
}

// take returns a string that the default allocator has made, and frees it.
func (s *steps) take(text *C.char) string {
	defer s.free(unsafe.Pointer(text))
	return C.GoString(text)
}

func (s *steps) free(data unsafe.Pointer) {
	if data != nil {
		s.do(C.ortAllocatorFree(C.ndb_ort_default_allocator, data))
	}
}

func (s *steps) end() {
	for _, text := range s.texts {
		C.free(unsafe.Pointer(text))
	}
	s.texts = nil
}
