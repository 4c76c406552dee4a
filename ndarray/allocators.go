package ndarray

import (
	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/internal/private"
)

func init() {
	private.Provide(private.Allocators[NDAlloc]{
		Set: func(dev dlpack.Device, alloc NDAlloc) { allocators.swap(dev, alloc) },
	})
}
