package shapes

// #cgo CFLAGS: -I${SRCDIR}/../c
// #include "sides.h"
// int sides(void);
import "C"

// Sides returns what a header outside this folder tells Go, and what it tells C.
//
//ndbridge:export
func Sides() (int, int) { return C.SIDES, int(C.sides()) }
