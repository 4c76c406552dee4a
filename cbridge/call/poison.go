package call

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/ndbridge/ndbridge/internal/block"
)

// poison is how the checked mode finds an element that an operator has promised to write, and
// has not. It fills the result with a marker, and looks for that afterwards.
type poison struct {
	filler  byte
	results []poisoned
}

type poisoned struct {
	param int
	block *block.Block
}

// marker returns the bytes of one element. As a float it is a NaN, which a sum keeps.
func (p *poison) marker(b *block.Block) []byte {
	marker := bytes.Repeat([]byte{p.filler}, max(elementSize(b), 1))
	for i := range min(len(marker)/2, 2) {
		marker[len(marker)-1-i] = 0xFF
	}
	return marker
}

func (p *poison) spread(param int, b *block.Block) {
	marker := p.marker(b)
	for element := range slices.Chunk(hostBytes(b), len(marker)) {
		copy(element, marker)
	}
	b.Retain()
	p.results = append(p.results, poisoned{param, b})
}

// suspect is an element that still holds the marker.
type suspect struct{ param, element, size int }

// collect returns the suspects in order, and lets go of the results.
func (p *poison) collect() (suspects []suspect) {
	for _, result := range p.results {
		data, marker := hostBytes(result.block), p.marker(result.block)
		for i := range len(data) / len(marker) {
			if bytes.HasPrefix(data[i*len(marker):], marker) {
				suspects = append(suspects, suspect{result.param, i, len(marker)})
			}
		}
		result.block.Release()
	}
	p.results = p.results[:0]
	return suspects
}

// performChecked is performItem in the checked mode.
func (c *Call) performChecked() error {
	suspects, err := c.performPoisoned(0xA5)
	if err != nil || len(suspects) == 0 {
		return err
	}
	if c.function.Operator.WritesArguments {
		// It cannot be called twice, and a small element may well equal the marker.
		suspects = slices.DeleteFunc(suspects, func(s suspect) bool { return s.size < 4 })
	} else {
		c.dropReturned()
		again, err := c.performPoisoned(0x5A)
		if err != nil {
			return err
		}
		isSuspect := map[suspect]bool{}
		for _, s := range again {
			isSuspect[s] = true
		}
		suspects = slices.DeleteFunc(suspects, func(s suspect) bool { return !isSuspect[s] })
	}
	if len(suspects) == 0 {
		return nil
	}
	c.dropReturned()
	return fmt.Errorf("%s: it is declared with //ndbridge:overwrites, but did not set element %d of %s: write every element before reading it, or remove %[3]s from that directive",
		c.function.Name, suspects[0].element, c.function.Params[suspects[0].param].Name)
}

func (c *Call) performPoisoned(filler byte) (suspects []suspect, err error) {
	c.operation.poison.filler = filler
	defer func() { suspects = c.operation.poison.collect() }()
	return nil, c.performItem()
}
