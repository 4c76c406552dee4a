// Package sim runs Go tests on the simulated CUDA driver in ../libcuda, and steers it.
// With NDBRIDGE_REAL_GPU=1 the tests use the machine's own driver instead.
package sim

/*
#cgo CFLAGS: -I${SRCDIR}/../../../include
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdlib.h>

#include "private/block.h"

#define DRIVER(type, name) ((__typeof__(type) *)dlsym(dlopen("libcuda.so.1", RTLD_NOW), name))

static void fail(long nth, int code) { DRIVER(void(long, int), "cudasim_fail")(nth, code); }
static void seed(uint64_t value) { DRIVER(void(uint64_t), "cudasim_seed")(value); }
static long count(char *what) { return DRIVER(long(char *), "cudasim_count")(what); }
static char *finish(void) { return DRIVER(char *(void), "cudasim_finish")(); }

static int begin_capture(uintptr_t s) {
  void *context;
  DRIVER(int(void **, int), "cuDevicePrimaryCtxRetain")(&context, 0);
  DRIVER(int(void *), "cuCtxPushCurrent_v2")(context);
  return DRIVER(int(uintptr_t, int), "cuStreamBeginCapture_v2")(s, 0);
}
static int end_capture(uintptr_t s, int replays) {
  void *graph, *executable, *context;
  int result = DRIVER(int(uintptr_t, void **), "cuStreamEndCapture")(s, &graph);
  if (!result && replays) {
    result = DRIVER(int(void **, void *, uint64_t), "cuGraphInstantiateWithFlags")(&executable, graph, 0);
    while (!result && replays--) result = DRIVER(int(void *, uintptr_t), "cuGraphLaunch")(executable, s);
  }
  DRIVER(int(void **), "cuCtxPopCurrent_v2")(&context);
  return result;
}
static uintptr_t current_context(void) {
  uintptr_t context = 0;
  DRIVER(int(uintptr_t *), "cuCtxGetCurrent")(&context);
  return context;
}

typedef struct foreign {
  ndb_versioned managed;
  int64_t length;
  int32_t deletions;
} foreign;

static void count_deletion(ndb_versioned *m) { __atomic_fetch_add(&((foreign *)m)->deletions, 1, __ATOMIC_SEQ_CST); }
static foreign *new_foreign(uintptr_t address, int device, int64_t length) {
  foreign *f = calloc(1, sizeof *f);
  f->length = length;
  f->managed = (ndb_versioned){1, 3, NULL, count_deletion, 0,
      {(void *)address, {NDB_CUDA, device}, 1, {NDB_INT, 32, 1}, &f->length, NULL, 0}};
  return f;
}
*/
import "C"

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"unsafe"

	"github.com/ndbridge/ndbridge/dlpack"
	_ "github.com/ndbridge/ndbridge/include" // The header above.
)

// IsReal reports whether the tests are on the machine's own driver.
func IsReal() bool { return os.Getenv("NDBRIDGE_REAL_GPU") == "1" }

// Main is for TestMain. It builds the simulated driver, and starts the test binary
// again with that first in the library search path.
func Main(m *testing.M) {
	if IsReal() || os.Getenv("CUDASIM_DIR") != "" {
		os.Exit(m.Run())
	}
	fmt.Fprintln(os.Stderr, "cannot start on the simulated driver:", restart())
	os.Exit(1)
}

func restart() error {
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return err
	}
	root := filepath.Dir(strings.TrimSpace(string(module)))
	sources := filepath.Join(root, "tests", "cuda", "libcuda")
	if output, err := exec.Command("flock", sources, "make", "-C", sources).CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	dir := filepath.Join(root, "build", "cudasim")
	for name, value := range map[string]string{"CUDASIM_DIR": dir, "LD_LIBRARY_PATH": filepath.Join(dir, "current")} {
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	return syscall.Exec(self, os.Args, os.Environ())
}

// Only skips a test that steers the simulated driver when the real one is in use.
func Only(t testing.TB) {
	if IsReal() {
		t.Skip("needs the simulated driver")
	}
}

// Fail makes the nth driver call from now fail with code. An n of 0 cancels.
func Fail(n, code int) { C.fail(C.long(n), C.int(code)) }

// Seed starts a random schedule, or with 0 the laziest one.
func Seed(seed uint64) { C.seed(C.uint64_t(seed)) }

// Count is cudasim_count.
func Count(what string) int {
	name := C.CString(what)
	defer C.free(unsafe.Pointer(name))
	return int(C.count(name))
}

// Finish runs all queued work, and returns the violations since it was last called.
func Finish() string { return C.GoString(C.finish()) }

// BeginCapture starts a graph capture on GPU 0 in global mode, and returns the CUresult.
// The goroutine must stay on its thread until EndCapture.
func BeginCapture(stream uintptr) int { return int(C.begin_capture(C.uintptr_t(stream))) }

// EndCapture returns the CUresult, which is not 0 if the capture was invalidated.
func EndCapture(stream uintptr) int { return EndCaptureAndReplay(stream, 0) }

// EndCaptureAndReplay also queues the graph on the stream, so many times.
func EndCaptureAndReplay(stream uintptr, times int) int {
	return int(C.end_capture(C.uintptr_t(stream), C.int(times)))
}

// CurrentContext returns this thread's.
func CurrentContext() uintptr { return uintptr(C.current_context()) }

// Foreign is another library's tensor of int32.
type Foreign struct{ c *C.foreign }

// NewForeign describes device memory. The descriptor is never freed.
func NewForeign(address uintptr, device int, length int64) Foreign {
	return Foreign{C.new_foreign(C.uintptr_t(address), C.int(device), C.int64_t(length))}
}

// Managed returns the tensor, for one import.
func (f Foreign) Managed() *dlpack.ManagedTensorVersioned {
	return (*dlpack.ManagedTensorVersioned)(unsafe.Pointer(f.c))
}

// Deletions counts the calls of its deleter.
func (f Foreign) Deletions() int { return int(atomic.LoadInt32((*int32)(&f.c.deletions))) }
