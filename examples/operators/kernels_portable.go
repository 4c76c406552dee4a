package operators

import "math"

func portable[T Float]() *kernels[T] {
	return &kernels[T]{normalize[T], normalizeBack[T], align[T], alignBack[T]}
}

// normalize is RMSNorm for any number of rows.
func normalize[T Float](y, x, weight []T, eps float64) {
	for d := len(weight); len(x) > 0; x, y = x[d:], y[d:] {
		in, out := x[:d], y[:d]
		scale := inverseRMS(dot(in, in), d, eps)
		for j, value := range in {
			out[j] = value * scale * weight[j]
		}
	}
}

// normalizeBack sets the gradient of one row, and adds to that of the weight.
func normalizeBack[T Float](dx, dWeight, x, weight, dy []T, eps float64) {
	dx, dWeight, weight, dy = dx[:len(x)], dWeight[:len(x)], weight[:len(x)], dy[:len(x)]
	for j := range dx {
		dx[j] = dy[j] * weight[j]
	}
	scale := inverseRMS(dot(x, x), len(x), eps)
	along := dot(dx, x) * scale * scale / T(len(x))
	for j, value := range x {
		dx[j] = (dx[j] - value*along) * scale
		dWeight[j] += dy[j] * value * scale
	}
}

func inverseRMS[T Float](squares T, count int, eps float64) T {
	return T(1 / math.Sqrt(float64(squares)/float64(count)+eps))
}

// dot keeps four sums, so that one addition need not wait for the last.
func dot[T Float](a, b []T) T {
	var s0, s1, s2, s3 T
	for ; len(a) >= 4 && len(b) >= 4; a, b = a[4:], b[4:] {
		s0, s1, s2, s3 = s0+a[0]*b[0], s1+a[1]*b[1], s2+a[2]*b[2], s3+a[3]*b[3]
	}
	for i := range a {
		s0 += a[i] * b[i]
	}
	return s0 + s1 + s2 + s3
}

// at returns the i-th vector of a slice.
func at[T Float](vectors []T, i int) *[lanes]T { return (*[lanes]T)(vectors[i*lanes:]) }

// align sets the cost and the shares of each cell of a row but the first. A cost is the squared
// distance of the cell's two steps, and the soft minimum of its neighbours' costs.
func align[T Float](r *tableRow[T], gamma T) {
	clear(r.shares)
	for j := range r.m {
		var distance [lanes]T
		for k := range r.d {
			x, y := at(r.x, k), at(r.y, j*r.d+k)
			for lane := range distance {
				distance[lane] += (x[lane] - y[lane]) * (x[lane] - y[lane])
			}
		}
		up, left, diagonal, cell := at(r.above, j+1), at(r.cells, j), at(r.above, j), at(r.cells, j+1)
		byUp, byLeft, byDiagonal := at(r.shares, 3*j), at(r.shares, 3*j+1), at(r.shares, 3*j+2)
		for lane := range r.pairs {
			least := min(up[lane], left[lane], diagonal[lane])
			u, l, d := decay((least-up[lane])/gamma), decay((least-left[lane])/gamma), decay((least-diagonal[lane])/gamma)
			sum := u + l + d
			cell[lane] = distance[lane] + least - gamma*T(math.Log(float64(sum)))
			byUp[lane], byLeft[lane], byDiagonal[lane] = u/sum, l/sum, d/sum
		}
	}
}

// negligible is an exponent whose power adds nothing to 1, even in float64.
const negligible = -40

// decay is the exponential of a number that is not above 0.
func decay[T Float](exponent T) T {
	switch {
	case exponent == 0:
		return 1
	case exponent < negligible:
		return 0
	}
	return T(math.Exp(float64(exponent)))
}

// faint is a gradient that is dropped, since some CPUs are slow with subnormals.
const faint = 1e-19

// alignBack takes cells that hold their gradients, and adds each one's shares to its neighbours.
// It adds half of the gradients of r.x and r.y to dx and dy.
func alignBack[T Float](r *tableRow[T], dx, dy []T) {
	for j := r.m - 1; j >= 0; j-- {
		up, left, diagonal, grads := at(r.above, j+1), at(r.cells, j), at(r.above, j), at(r.cells, j+1)
		byUp, byLeft, byDiagonal := at(r.shares, 3*j), at(r.shares, 3*j+1), at(r.shares, 3*j+2)
		for lane, grad := range grads[:r.pairs] {
			if grad < faint {
				continue
			}
			up[lane] += grad * byUp[lane]
			left[lane] += grad * byLeft[lane]
			diagonal[lane] += grad * byDiagonal[lane]
			y, dy := part(r.y, j, len(r.x)), part(dy, j, len(r.x))
			for k := lane; k < len(r.x); k += lanes {
				pull := grad * (r.x[k] - y[k])
				dx[k] += pull
				dy[k] -= pull
			}
		}
	}
}
