// Libndbridge is the stock C library: all of ndbridge.h, and the Go functions
// that the Python package calls. build.sh builds it.
package main

import "C"

import _ "github.com/ndbridge/ndbridge/cbridge"

func main() {}
