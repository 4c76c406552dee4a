package cbridge

/*
#include <string.h>

#include "entry.h"

void ndb_print_leaks_at_exit(void);

// C.CString ends the process when it fails.
static inline char *try_copy(_GoString_ text) {
  return _GoStringLen(text) ? strndup(_GoStringPtr(text), _GoStringLen(text)) : strdup("");
}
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
func ndbGoLeakReport() *C.char { return C.try_copy(ndarray.LeakReport()) }
