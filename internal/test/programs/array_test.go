package programs

import "slices"

// array is the interpreter's tensor, in row-major order.
type array struct {
	shape    []int
	elements []scalar
}

func count(shape []int) int {
	n := 1
	for _, size := range shape {
		n *= size
	}
	return n
}

func with(list []int, i, v int) []int {
	list = slices.Clone(list)
	list[i] = v
	return list
}

// tabulate returns the array of f at each coordinate.
func tabulate(shape []int, f func(at []int) scalar) array {
	a := array{shape, make([]scalar, count(shape))}
	at := make([]int, len(shape))
	for i := range a.elements {
		for axis, rest := len(shape)-1, i; axis >= 0; axis-- {
			at[axis], rest = rest%shape[axis], rest/shape[axis]
		}
		a.elements[i] = f(at)
	}
	return a
}

// at returns an element, broadcasting as NumPy does.
func (a array) at(at []int) scalar {
	at = at[len(at)-len(a.shape):]
	i := 0
	for axis, size := range a.shape {
		i = i*size + at[axis]%size
	}
	return a.elements[i]
}

// line returns the elements along an axis, through a coordinate.
func (a array) line(at []int, axis int) []scalar {
	at = slices.Clone(at[len(at)-len(a.shape):])
	line := make([]scalar, a.shape[axis])
	for i := range line {
		at[axis] = i
		line[i] = a.at(at)
	}
	return line
}

func (a array) mapped(f func(scalar) scalar) array {
	return tabulate(a.shape, func(at []int) scalar { return f(a.at(at)) })
}

// broadcast returns the shape of an elementwise result.
func broadcast(a, b []int) []int {
	if len(a) < len(b) {
		a, b = b, a
	}
	shape := slices.Clone(a)
	for i, size := range b {
		if have := &shape[len(a)-len(b)+i]; *have == 1 {
			*have = size
		}
	}
	return shape
}

func zip(a, b array, f func(x, y scalar) scalar) array {
	shape := broadcast(a.shape, b.shape)
	return tabulate(shape, func(at []int) scalar { return f(a.at(at), b.at(at)) })
}

// reduced applies f over some axes, which stay with size 1.
func (a array) reduced(axes []int, f func([]scalar) scalar) array {
	shape, span := slices.Clone(a.shape), slices.Repeat([]int{1}, len(a.shape))
	for _, axis := range axes {
		shape[axis], span[axis] = 1, a.shape[axis]
	}
	from := make([]int, len(shape))
	return tabulate(shape, func(at []int) scalar {
		return f(tabulate(span, func(within []int) scalar {
			for axis := range from {
				from[axis] = at[axis] + within[axis]
			}
			return a.at(from)
		}).elements)
	})
}

func (t *tape) dot(x, y []scalar) scalar {
	terms := make([]scalar, len(x))
	for i := range terms {
		terms[i] = t.mul(x[i], y[i])
	}
	return t.sum(terms)
}

func (t *tape) matMul(a, b array) array {
	m, n := len(a.shape)-2, len(b.shape)-2
	batch := broadcast(a.shape[:m], b.shape[:n])
	return tabulate(append(batch, a.shape[m], b.shape[n+1]), func(at []int) scalar {
		return t.dot(a.line(at, m+1), b.line(at, n))
	})
}

func (t *tape) mean(terms []scalar) scalar { return t.scale(t.sum(terms), 1/float64(len(terms))) }

func (t *tape) logSumExp(terms []scalar) scalar {
	top := t.entries[terms[0]].value
	for _, x := range terms {
		top = max(top, t.entries[x].value)
	}
	shift := t.leaf(top, 0)
	powers := make([]scalar, len(terms))
	for i, x := range terms {
		powers[i] = t.apply(opExp, t.sub(x, shift))
	}
	return t.add(t.apply(opLog, t.sum(powers)), shift)
}

func (t *tape) softmax(a array, axis int) array {
	return zip(a, a.reduced([]int{axis}, t.logSumExp), func(x, total scalar) scalar { return t.apply(opExp, t.sub(x, total)) })
}
