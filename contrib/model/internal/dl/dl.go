//go:build cgo && unix

package dl

/*
#cgo linux LDFLAGS: -ldl
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#ifdef __GLIBC__
#include <link.h>
#endif

static const char *own_name(void) {
  Dl_info own;
#ifdef __GLIBC__
  struct link_map *map;
  return dladdr1(own_name, &own, (void **)&map, RTLD_DL_LINKMAP) ? map->l_name : "";
#else
  return dladdr(own_name, &own) ? own.dli_fname : "";
#endif
}
*/
import "C"

import (
	"errors"
	"runtime"
	"unsafe"
)

// Mode says how to load a library.
type Mode C.int

// The modes.
const (
	Local    Mode = C.RTLD_NOW | C.RTLD_LOCAL   // A missing symbol is an error now, not a crash later.
	Lazy     Mode = C.RTLD_LAZY | C.RTLD_LOCAL  // For a look at the library.
	Global   Mode = C.RTLD_LAZY | C.RTLD_GLOBAL // Later libraries may use its symbols.
	IfLoaded Mode = C.RTLD_LAZY | C.RTLD_NOLOAD // Fail unless the process has it already.
)

// Library is a loaded library.
type Library struct{ handle unsafe.Pointer }

// Open loads the library at path.
func Open(path string, mode Mode) (Library, error) {
	name := C.CString(path)
	defer C.free(unsafe.Pointer(name))
	runtime.LockOSThread() // The message belongs to the thread.
	defer runtime.UnlockOSThread()
	handle := C.dlopen(name, C.int(mode))
	if handle == nil {
		return Library{}, errors.New(C.GoString(C.dlerror()))
	}
	return Library{handle}, nil
}

// Symbol returns the address of a symbol in l or in a library that l needs, or nil.
func (l Library) Symbol(name string) unsafe.Pointer {
	text := C.CString(name)
	defer C.free(unsafe.Pointer(text))
	return C.dlsym(l.handle, text)
}

// fileOf returns the path of the library that defines a symbol, or "".
func (l Library) fileOf(symbol string) string {
	var info C.Dl_info
	C.dladdr(l.Symbol(symbol), &info)
	return C.GoString(info.dli_fname)
}

// Close unloads l, if nothing else uses it.
func (l Library) Close() { C.dlclose(l.handle) }

// OwnName returns the name by which dlopen finds the program or library that holds this code. With
// glibc, a program's is empty.
func OwnName() string { return C.GoString(C.own_name()) }
