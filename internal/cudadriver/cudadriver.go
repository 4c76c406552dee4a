// Package cudadriver is the C binding of the CUDA driver, and the fences that order
// work on it. include/private/cuda_*.h declare what it has.
//
// A Go package that calls them imports this one to link them. The Python extension
// compiles the same files, so that an exchange never enters Go.
package cudadriver

/*
#cgo CFLAGS: -I${SRCDIR}/../../include
#cgo LDFLAGS: -ldl
*/
import "C"

import _ "github.com/ndbridge/ndbridge/include" // The headers of the C files.
