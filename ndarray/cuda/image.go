//go:build cgo

package cuda

import (
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/ndbridge/ndbridge/ndarray"
)

const (
	cubinMagic  = "\x7fELF"
	fatbinMagic = "\x50\xed\x55\xba"
)

// checkImage refuses an image that is cut short. The driver is told no size, and would read past the end.
func checkImage(image string) error {
	var header [64]byte
	copy(header[:], image)
	u16 := func(at int) uint64 { return uint64(binary.LittleEndian.Uint16(header[at:])) }
	// No image has 4 GiB, and a sum of smaller numbers cannot overflow.
	u64 := func(at int) uint64 { return min(binary.LittleEndian.Uint64(header[at:]), 1<<32) }
	var want uint64
	switch {
	case image == "":
		return fmt.Errorf("%w: the kernel's image is empty: has it been compiled?", ndarray.ErrDevice)
	case strings.HasPrefix(image, fatbinMagic): // The sizes of its header and of the rest.
		want = max(16, u16(6)+u64(8))
	case strings.HasPrefix(image, cubinMagic): // The ends of its tables of segments and of sections.
		want = max(64, u64(32)+u16(54)*u16(56), u64(40)+u16(58)*u16(60))
	}
	if uint64(len(image)) < want {
		return fmt.Errorf("%w: the kernel's image is cut short: it has %d bytes of %d", ndarray.ErrDevice, len(image), want)
	}
	return nil
}
