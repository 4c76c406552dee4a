//go:build goexperiment.simd

package operators

import (
	"math"
	"simd/archsimd"
	"unsafe"
)

func init() {
	if archsimd.X86.AVX2() && archsimd.X86.FMA() {
		kernels32 = &kernels[float32]{normalizeAVX2, normalizeBackAVX2, alignAVX2, alignBackAVX2}
	}
}

type vector = archsimd.Float32x8

// from returns the vector that starts at an element. Go 1.26 and 1.27 name their loads differently.
func from(values []float32, i int) *vector {
	return (*vector)(unsafe.Pointer((*[lanes]float32)(values[i : i+lanes])))
}

func all(value float32) vector { return archsimd.BroadcastFloat32x8(value) }

func total(v vector) float32 {
	half := v.GetLo().Add(v.GetHi())
	return half.GetElem(0) + half.GetElem(1) + half.GetElem(2) + half.GetElem(3)
}

// unchecked is from, for a loop that has checked its bounds once.
func unchecked(values []float32, i int) *vector {
	return (*vector)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(values)), 4*i))
}

// normalizeAVX2 sums the squares of each row while it writes the one before, so that memory is
// read and written at the same time.
func normalizeAVX2(y, x, weight []float32, eps float64) {
	d := len(weight)
	if d < 2*lanes || len(x) == 0 {
		normalize(y, x, weight, eps)
		return
	}
	squares := scaleRow(y[:d], x[:d], weight, x[:d], 0) // The loop writes that row again.
	for ; len(x) > 0; x, y = x[d:], y[d:] {
		next := x[min(d, len(x)-d):]
		squares = scaleRow(y[:d], x[:d], weight, next[:d], inverseRMS(squares, d, eps))
	}
}

// scaleRow sets y, and returns the sum of the squares of next. All have the same length.
func scaleRow(y, x, weight, next []float32, scale float32) float32 {
	var even, odd vector
	scales, j := all(scale), 0
	for ; j+2*lanes <= len(x); j += 2 * lanes {
		a, b := *unchecked(next, j), *unchecked(next, j+lanes)
		even, odd = a.MulAdd(a, even), b.MulAdd(b, odd)
		*unchecked(y, j) = unchecked(x, j).Mul(scales).Mul(*unchecked(weight, j))
		*unchecked(y, j+lanes) = unchecked(x, j+lanes).Mul(scales).Mul(*unchecked(weight, j+lanes))
	}
	squares := total(even.Add(odd))
	archsimd.ClearAVXUpperBits() // Scalar code is slow on some CPUs until then.
	for ; j < len(x); j++ {
		y[j] = x[j] * scale * weight[j]
		squares += next[j] * next[j]
	}
	return squares
}

func normalizeBackAVX2(dx, dWeight, x, weight, dy []float32, eps float64) {
	dx, dWeight, weight, dy = dx[:len(x)], dWeight[:len(x)], weight[:len(x)], dy[:len(x)]
	whole := len(x) - len(x)%lanes
	var squareSums, alongSums vector
	for j := 0; j < whole; j += lanes {
		value := *unchecked(x, j)
		squareSums, alongSums = value.MulAdd(value, squareSums), unchecked(dy, j).Mul(*unchecked(weight, j)).MulAdd(value, alongSums)
	}
	squares, along := total(squareSums), total(alongSums)
	archsimd.ClearAVXUpperBits()
	for j := whole; j < len(x); j++ {
		squares, along = squares+x[j]*x[j], along+dy[j]*weight[j]*x[j]
	}
	scale := inverseRMS(squares, len(x), eps)
	along *= scale * scale / float32(len(x))
	scales, alongs := all(scale), all(along)
	for j := 0; j < whole; j += lanes {
		value, grad := *unchecked(x, j), *unchecked(dy, j)
		*unchecked(dx, j) = grad.Mul(*unchecked(weight, j)).Sub(value.Mul(alongs)).Mul(scales)
		*unchecked(dWeight, j) = grad.Mul(value).MulAdd(scales, *unchecked(dWeight, j))
	}
	archsimd.ClearAVXUpperBits()
	for j := whole; j < len(x); j++ {
		dx[j] = (dy[j]*weight[j] - x[j]*along) * scale
		dWeight[j] += dy[j] * x[j] * scale
	}
}

func alignAVX2(r *tableRow[float32], gamma float32) {
	gammas, rate, left := all(gamma), all(math.Log2E/gamma), *from(r.cells, 0)
	for j := range r.m {
		var distance vector
		y := part(r.y, j, len(r.x))
		for k := 0; k < len(y); k += lanes {
			difference := from(r.x, k).Sub(*from(y, k))
			distance = difference.MulAdd(difference, distance)
		}
		up, diagonal := *from(r.above, (j+1)*lanes), *from(r.above, j*lanes)
		least := up.Min(diagonal).Min(left)
		u, l, d := exp2(least.Sub(up).Mul(rate)), exp2(least.Sub(left).Mul(rate)), exp2(least.Sub(diagonal).Mul(rate))
		sum := u.Add(l).Add(d)
		left = distance.Add(least).Sub(gammas.Mul(logFrom1To3(sum)))
		*from(r.cells, (j+1)*lanes) = left
		shares, inverse := part(r.shares, j, 3*lanes), all(1).Div(sum)
		*from(shares, 0), *from(shares, lanes), *from(shares, 2*lanes) = u.Mul(inverse), l.Mul(inverse), d.Mul(inverse)
	}
	archsimd.ClearAVXUpperBits()
}

// exp2 is 2 to the power of numbers that are not above 0. It is a Taylor series for the fraction.
func exp2(exponent vector) vector {
	const c = math.Ln2
	whole := exponent.Add(all(0.5)).Floor() // Go 1.26 and 1.27 share no name for rounding.
	f := exponent.Sub(whole)
	power := all(c*c*c*c*c*c/720).MulAdd(f, all(c*c*c*c*c/120)).MulAdd(f, all(c*c*c*c/24))
	power = power.MulAdd(f, all(c*c*c/6)).MulAdd(f, all(c*c/2)).MulAdd(f, all(c)).MulAdd(f, all(1))
	power = power.Mul(whole.Add(all(127)).ConvertToInt32().ShiftAllLeft(23).AsFloat32x8())
	return vector{}.Merge(power, exponent.Less(all(negligible*math.Log2E)))
}

// logFrom1To3 is log(√3) + 2 atanh(t), whose series is short since t is within 0.27 of 0.
func logFrom1To3(x vector) vector {
	const root, logRoot = 1.7320508075688772, 0.5493061443340548
	t := x.Sub(all(root)).Div(x.Add(all(root)))
	square := t.Mul(t)
	series := all(2.0/9).MulAdd(square, all(2.0/7)).MulAdd(square, all(2.0/5)).MulAdd(square, all(2.0/3)).MulAdd(square, all(2))
	return series.MulAdd(t, all(logRoot))
}

func alignBackAVX2(r *tableRow[float32], dx, dy []float32) {
	least := all(faint)
	for j := r.m - 1; j >= 0; j-- {
		grad, shares := *from(r.cells, (j+1)*lanes), part(r.shares, j, 3*lanes)
		grad = vector{}.Merge(grad, grad.Less(least))
		up, left, diagonal := from(r.above, (j+1)*lanes), from(r.cells, j*lanes), from(r.above, j*lanes)
		*up = grad.MulAdd(*from(shares, 0), *up)
		*left = grad.MulAdd(*from(shares, lanes), *left)
		*diagonal = grad.MulAdd(*from(shares, 2*lanes), *diagonal)
		x, y, dy := r.x, part(r.y, j, len(r.x)), part(dy, j, len(r.x))
		for k := 0; k < len(x); k += lanes {
			pull := grad.Mul(from(x, k).Sub(*from(y, k)))
			*from(dx, k), *from(dy, k) = from(dx, k).Add(pull), from(dy, k).Sub(pull)
		}
	}
	archsimd.ClearAVXUpperBits()
}
