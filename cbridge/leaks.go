package cbridge

/*
#include "entry.h"

void ndb_print_leaks_at_exit(void);
*/
import "C"

import (
	"github.com/ndbridge/ndbridge/internal/private"
	"github.com/ndbridge/ndbridge/ndarray"
)

var leaks = private.Get[private.Leaks]()

func init() {
	if leaks.Requested {
		C.ndb_print_leaks_at_exit()
	}
}

//export ndbGoTrackLeaks
func ndbGoTrackLeaks(on C.int) { ndarray.TrackLeaks(on != 0) }

//export ndbGoSetOrigin
func ndbGoSetOrigin(array *C.ndb_array, place *C.char) {
	leaks.Label(goBlock(array).Holder(), C.GoString(place))
}

//export ndbGoLeakReport
func ndbGoLeakReport() *C.char { return cString(ndarray.LeakReport()) }
