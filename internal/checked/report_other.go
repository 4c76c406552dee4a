//go:build !unix || !cgo

package checked

// Without a signal handler, only a fault that is recovered gets explained.

type text struct{ value string }

func newText(value string) text { return text{value} }

func publish(int, region) {}
