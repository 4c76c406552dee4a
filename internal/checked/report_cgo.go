//go:build unix

package checked

// #include "report.h"
import "C"

func init() {
	if On {
		C.ndb_report_faults(maxRegions)
	}
}

// text is a string that the signal handler can read too. It is never freed.
type text struct {
	value string
	c     *C.char
}

func newText(value string) text {
	if !On {
		return text{value: value}
	}
	return text{value, C.CString(value)}
}

// publish shows a region to the signal handler.
func publish(slot int, r region) {
	C.ndb_set_region(C.size_t(slot), C.uintptr_t(r.start), C.uintptr_t(r.end), r.mistake.c, r.place.c)
}
