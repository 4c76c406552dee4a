package kernel

import (
	"math/rand/v2"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/ndbridge/ndbridge/dlpack"
)

func streamSmallCopies(t *testing.T) {
	t.Helper()
	set(t, &fetchBytes, 500)
	set(t, &streamBytes, 2000)
}

func TestStreamedTransposesOfWholeLines(t *testing.T) {
	streamSmallCopies(t)
	set(t, &largeRowBytes, 128)
	set(t, &largeTileBytes, 8192)
	dstPages, srcPages := guarded(t, 2<<20), guarded(t, 2<<20)
	random := rand.New(rand.NewPCG(6, 0))
	for _, d := range []dlpack.DType{dlpack.Uint8, dlpack.Int16, dlpack.Int32, dlpack.Int64} {
		for range 25 {
			// Gaps in the source break its columns into several runs.
			perLine, gap := int64(8*line/d.Bits()), random.Int64N(2)
			groups, rows, columns := 1+random.Int64N(3), 2*perLine+random.Int64N(3*perLine), perLine*(1+random.Int64N(5))
			shape := []int64{groups, rows, columns}
			dst := Operand{Strides: []int64{rows * columns, columns, 1}, DType: d}
			src := Operand{Strides: []int64{rows + gap, 1, groups * (rows + gap)}, DType: d}
			check(t, shape, place(random, dstPages, shape, dst), place(random, srcPages, shape, src))
		}
	}
}

// Rows that follow each other share a line, unless the destination starts on one.
func TestStreamedTransposesAtEveryPlaceInALine(t *testing.T) {
	streamSmallCopies(t)
	dstPages, srcPages := guarded(t, 1<<20), guarded(t, 1<<20)
	random := rand.New(rand.NewPCG(9, 0))
	for _, d := range []dlpack.DType{dlpack.Int32, dlpack.Int64} {
		for start := 0; start < line; start += d.Bits() / 8 {
			rows, columns, gap := 256+random.Int64N(40), 64+16*random.Int64N(3), 16*random.Int64N(2)
			shape := []int64{rows, columns + gap*random.Int64N(16)/16}
			memory := dstPages[:start+int(rows*(columns+gap))*d.Bits()/8+line]
			dst := array{Operand{Data: unsafe.Pointer(&memory[start]), Strides: []int64{columns + gap, 1}, DType: d}, memory, start}
			check(t, shape, dst, place(random, srcPages, shape, Operand{Strides: []int64{1, rows}, DType: d}))
		}
	}
}

func TestStreamedLongRuns(t *testing.T) {
	streamSmallCopies(t)
	dstPages, srcPages := guarded(t, 1<<20), guarded(t, 1<<20)
	random := rand.New(rand.NewPCG(7, 0))
	for round := range 60 {
		set(t, &streamParts, 2+round%2*2)
		to, from := randomTypes(random)
		shape := []int64{16000 + random.Int64N(9000)}
		check(t, shape, place(random, dstPages, shape, vectorOf(nil, to)), place(random, srcPages, shape, vectorOf(nil, from)))
	}
}

// nestedStrides lays the axes out in the given order, fastest first. Those after
// the first two may be reversed, or start a gap further on.
func nestedStrides(random *rand.Rand, shape []int64, gap int64, order ...int) []int64 {
	strides, size := make([]int64, len(shape)), int64(1)
	for i, axis := range order {
		sign := int64(1)
		if i >= 2 {
			size += gap * random.Int64N(2)
			sign -= 2 * random.Int64N(2)
		}
		strides[axis] = sign * size
		size *= shape[axis]
	}
	return strides
}

func TestStripsOfSeveralAxesOnSeveralThreads(t *testing.T) {
	streamSmallCopies(t)
	set(t, &shareBytes, 64)
	set(t, &wakeBytes, 512)
	useThreads(t, 3)
	dstPages, srcPages := guarded(t, 16<<20), guarded(t, 16<<20)
	random := rand.New(rand.NewPCG(8, 0))
	rounds, reached := 24, 0
	if testing.Short() || raceEnabled {
		rounds = 4
	}
	for round := range rounds {
		d := []dlpack.DType{dlpack.Uint8, dlpack.Int16, dlpack.Int32, dlpack.Int64}[round%4]
		perLine := int64(8 * line / d.Bits())
		// Two axes of columns, and two of rows.
		shape := []int64{perLine / 4, 4 * (8 + random.Int64N(12)), perLine + random.Int64N(5), 16 + random.Int64N(5)}
		dst := place(random, dstPages, shape, Operand{Strides: nestedStrides(random, shape, perLine, 0, 1, 3, 2), DType: d})
		src := place(random, srcPages, shape, Operand{Strides: nestedStrides(random, shape, 1, 2, 3, 1, 0), DType: d})
		var p plan
		p.setAxes(shape, &dst.Operand, &src.Operand)
		if p.build(&dst.Operand); p.store == storeStrips || p.store == storeLines {
			reached++
		}
		check(t, shape, dst, src)
	}
	if streamStrips != nil {
		require.Greater(t, reached, rounds/4, "too few copies went through strips or lines")
	}
}

// A shortcut must notice one bad value in any round of its loop: the one that
// aligns it, the last, which overlaps, and those beside the streamed lines.
func TestShortcutsNoticeOneValueAnywhere(t *testing.T) {
	const n = 700
	dstPages, srcPages := guarded(t, 8*n+line), guarded(t, 8*n+line)
	via := new(relay)
	for _, c := range []struct {
		to, from dlpack.DType
		bad      uint64
	}{
		{dlpack.Int8, dlpack.Float32, floatCode(dlpack.Float32, nan)},
		{dlpack.Int16, dlpack.Float64, floatCode(dlpack.Float64, 1e10)},
		{dlpack.Int32, dlpack.Complex64, floatCode(dlpack.Float32, inf)},
		{dlpack.Int64, dlpack.BFloat16, floatCode(dlpack.BFloat16, 1e10)},
		{dlpack.Float32, dlpack.Int64, 1 << 31},
		{dlpack.Complex64, dlpack.Int64, 1 << 40},
		{dlpack.BFloat16, dlpack.Int32, 1<<30 + 1<<22 + 1},
	} {
		var r route
		r.find(c.to, c.from)
		bad, dstWidth, srcWidth := element{c.bad}, c.to.Bits()/8, c.from.Bits()/8
		want := referenceCast(c.to, c.from, bad)
		for i := range n {
			for m := range streamed + 1 {
				dst, src := dstPages[i*dstWidth%line:], srcPages[3*i*srcWidth%line:]
				clear(srcPages)
				copy(src[i*srcWidth:], bytesOf(&bad)[:srcWidth])
				var got element
				dst[i*dstWidth] = ^bytesOf(&want)[0]
				r.run(unsafe.Pointer(&dst[0]), unsafe.Pointer(&src[0]), n, m, via)
				copy(bytesOf(&got), dst[i*dstWidth:][:dstWidth])
				require.Equal(t, want, got, "%v to %v, element %d, mode %d", c.from, c.to, i, m)
			}
		}
	}
}
