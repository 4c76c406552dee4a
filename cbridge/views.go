package cbridge

/*
#include "entry.h"
#include "private/select.h"
*/
import "C"

import (
	"unsafe"

	"github.com/ndbridge/ndbridge/cbridge/internal/cabi"
	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/block"
)

//export ndbGoView
func ndbGoView(view, parent *C.ndb_array, dtype C.ndb_dtype, offset int64) (status uint32) {
	defer cabi.Recover(&status)
	return report(arrayHooks.ViewBlock(goBlock(view), goBlock(parent), goDType(dtype), offset))
}

//export ndbGoReshape
func ndbGoReshape(view, parent *C.ndb_array) (status uint32) {
	defer cabi.Recover(&status)
	return report(arrayHooks.ReshapeBlock(goBlock(view), goBlock(parent)))
}

//export ndbGoTranspose
func ndbGoTranspose(view, parent *C.ndb_array, axes *C.int64_t, count C.int32_t) (status uint32) {
	defer cabi.Recover(&status)
	return report(arrayHooks.TransposeBlock(goBlock(view), goBlock(parent), goDims(axes, count)))
}

//export ndbGoSelect
func ndbGoSelect(view, parent *C.ndb_array, slices *C.ndb_slice, count C.int32_t, room *C.int64_t) (status uint32) {
	defer cabi.Recover(&status)
	cuts := unsafe.Slice((*block.Slice)(unsafe.Pointer(slices)), count)
	return report(arrayHooks.SelectBlock(goBlock(view), goBlock(parent), cuts, (*[2 * dlpack.MaxDims]int64)(unsafe.Pointer(room))))
}
