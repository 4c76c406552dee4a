package kernel

import "unsafe"

// copyPacked copies a tile with a packed side, through a byte for each element.
func (w *workspace) copyPacked(p *plan, dst, src unsafe.Pointer, dstOffset, srcOffset, columns, rows int) {
	a := p.columns.last()
	loaded, converted := w.buffer(0, columns*p.src.bytes()), w.buffer(1, columns*p.dst.bytes())
	sameBits := p.route.length == 0 && p.dst.packed && p.src.packed && a.dst == p.dst.width && a.src == p.src.width
	for y := range rows {
		d, s, n := dstOffset+p.dstGrid.rows[y], srcOffset+p.srcGrid.rows[y], columns
		if whole := n &^ 7; sameBits && (d|s)&7 == 0 {
			copyBytes(unsafe.Add(dst, d>>3), unsafe.Add(src, s>>3), whole*a.dst/8, nil)
			d, s, n = d+whole*a.dst, s+whole*a.src, n-whole
		}
		row := loaded
		switch {
		case p.src.packed:
			unpack(unsafe.Slice((*byte)(row), n), src, s, a.src, p.src.width)
		case a.src == p.src.width:
			row = unsafe.Add(src, s)
		default:
			moveRow(row, unsafe.Add(src, s), p.src.width, a.src, p.src.width, n)
		}
		if p.route.length > 0 {
			if !p.dst.packed && a.dst == p.dst.width {
				p.route.run(unsafe.Add(dst, d), row, n, cached, &w.relay)
				continue
			}
			p.route.run(converted, row, n, cached, &w.relay)
			row = converted
		}
		if p.dst.packed {
			pack(dst, d, a.dst, p.dst.width, unsafe.Slice((*byte)(row), n))
		} else {
			moveRow(unsafe.Add(dst, d), row, a.dst, p.dst.width, p.dst.width, n)
		}
	}
}

func moveRow(dst, src unsafe.Pointer, dstStep, srcStep, width, n int) {
	if dstStep == width && srcStep == width {
		copyBytes(dst, src, n*width, nil)
		return
	}
	strided, _ := cellLoops(width)
	strided(dst, src, dstStep, srcStep, n, width)
}

// wordElements is how many adjacent elements surely fill a 64-bit word.
const wordElements = 64

// fieldMasks selects the low 4, 2 and 1 fields of each 64, 32 and 16 bits.
func fieldMasks(width uint) (four, two, one uint64) {
	return 1<<(4*width) - 1, (1<<(2*width) - 1) * 0x0000000100000001, (1<<width - 1) * 0x0001000100010001
}

// unpack reads fields of width bits that start at bit and lie step bits apart.
func unpack(out []byte, src unsafe.Pointer, bit, step, width int) {
	for len(out) > 0 {
		if step == width && bit&7 == 0 && len(out) >= wordElements {
			n := (len(out) - wordElements + 8) &^ 7
			unpackWords(unsafe.Pointer(&out[0]), unsafe.Add(src, bit>>3), n/8, uint(width))
			out, bit = out[n:], bit+n*step
			continue
		}
		field := uint(*(*byte)(unsafe.Add(src, bit>>3)))
		if bit&7+width > 8 {
			field |= uint(*(*byte)(unsafe.Add(src, bit>>3+1))) << 8
		}
		out[0] = byte(field >> (bit & 7) & (1<<width - 1))
		out, bit = out[1:], bit+step
	}
}

// unpackWords spreads n groups of 8 fields by halving them three times.
func unpackWords(dst, src unsafe.Pointer, n int, width uint) {
	four, two, one := fieldMasks(width)
	width &= 7
	for i := range uint(n) {
		x := *(*uint64)(unsafe.Add(src, i*width))
		x = x&four | x>>(4*width)&four<<32
		x = x&two | x>>(2*width)&two<<16
		*(*uint64)(unsafe.Add(dst, i*8)) = x&one | x>>width&one<<8
	}
}

// pack is the inverse of unpack. It keeps the bits around the fields.
func pack(dst unsafe.Pointer, bit, step, width int, in []byte) {
	for len(in) > 0 {
		if step == width && bit&7 == 0 && len(in) >= wordElements {
			n := (len(in) - wordElements + 8) &^ 7
			packWords(unsafe.Add(dst, bit>>3), unsafe.Pointer(&in[0]), n/8, uint(width))
			in, bit = in[n:], bit+n*step
			continue
		}
		mask := uint(1<<width-1) << (bit & 7)
		field := uint(in[0]) << (bit & 7) & mask
		first := (*byte)(unsafe.Add(dst, bit>>3))
		*first = *first&^byte(mask) | byte(field)
		if mask > 0xff {
			second := (*byte)(unsafe.Add(dst, bit>>3+1))
			*second = *second&^byte(mask>>8) | byte(field>>8)
		}
		in, bit = in[1:], bit+step
	}
}

// packWords also clears some of the fields that follow.
func packWords(dst, src unsafe.Pointer, n int, width uint) {
	four, two, one := fieldMasks(width)
	width &= 7
	for i := range uint(n) {
		x := *(*uint64)(unsafe.Add(src, i*8))
		x = x&one | x>>8&one<<width
		x = x&two | x>>16&two<<(2*width)
		*(*uint64)(unsafe.Add(dst, i*width)) = x&four | x>>32<<(4*width)
	}
}
