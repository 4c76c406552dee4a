// Package dl finds and loads shared libraries. It is empty without cgo, and off Unix.
package dl
