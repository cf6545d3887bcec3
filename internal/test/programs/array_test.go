package programs

import "slices"

// arrayOf is the interpreter's tensor, in row-major order.
type arrayOf[E any] struct {
	shape    []int
	elements []E
}

type array = arrayOf[scalar]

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
func tabulate[E any](shape []int, f func(at []int) E) arrayOf[E] {
	a := arrayOf[E]{shape, make([]E, count(shape))}
	at := make([]int, len(shape))
	for i := range a.elements {
		a.elements[i] = f(at)
		for axis := len(shape) - 1; axis >= 0; axis-- {
			if at[axis]++; at[axis] < shape[axis] {
				break
			}
			at[axis] = 0
		}
	}
	return a
}

// at returns an element, broadcasting as NumPy does.
func (a arrayOf[E]) at(at []int) E { return a.elements[a.index(at)] }

func (a arrayOf[E]) index(at []int) int {
	at = at[len(at)-len(a.shape):]
	i := 0
	for axis, size := range a.shape {
		i = i*size + min(at[axis], size-1)
	}
	return i
}

// part returns the elements whose coordinates begin with some.
func (a arrayOf[E]) part(at ...int) []E {
	n := count(a.shape[len(at):])
	return a.elements[n*arrayOf[E]{shape: a.shape[:len(at)]}.index(at):][:n]
}

// line returns the elements along an axis, through a coordinate.
func (a arrayOf[E]) line(at []int, axis int) []E {
	line := make([]E, a.shape[axis])
	first, stride := a.index(with(at, len(at)-len(a.shape)+axis, 0)), count(a.shape[axis+1:])
	for i := range line {
		line[i] = a.elements[first+i*stride]
	}
	return line
}

// lines replaces each line along an axis with f of it, which has some size.
func (a arrayOf[E]) lines(axis, size int, f func([]E) []E) arrayOf[E] {
	starts := arrayOf[E]{shape: with(a.shape, axis, 1)}
	var lines [][]E
	return tabulate(with(a.shape, axis, size), func(at []int) E {
		if at[axis] == 0 {
			lines = append(lines, f(a.line(at, axis)))
		}
		return lines[starts.index(at)][at[axis]]
	})
}

// scanned returns the running results of f along an axis.
func (a arrayOf[E]) scanned(axis int, f func(x, y E) E) arrayOf[E] {
	return a.lines(axis, a.shape[axis], func(line []E) []E {
		for i := 1; i < len(line); i++ {
			line[i] = f(line[i-1], line[i])
		}
		return line
	})
}

func (a arrayOf[E]) mapped(f func(E) E) arrayOf[E] { return arrayOf[E]{a.shape, each(a.elements, f)} }

func each[From, To any](list []From, f func(From) To) []To {
	results := make([]To, len(list))
	for i, x := range list {
		results[i] = f(x)
	}
	return results
}

func fold[E any](terms []E, f func(x, y E) E) E {
	result := terms[0]
	for _, x := range terms[1:] {
		result = f(result, x)
	}
	return result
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

func zip[E any](a, b arrayOf[E], f func(x, y E) E) arrayOf[E] {
	shape := broadcast(a.shape, b.shape)
	return tabulate(shape, func(at []int) E { return f(a.at(at), b.at(at)) })
}

// reduced applies f over some axes, which stay with size 1.
func (a arrayOf[E]) reduced(axes []int, f func([]E) E) arrayOf[E] {
	shape, span := slices.Clone(a.shape), slices.Repeat([]int{1}, len(a.shape))
	for _, axis := range axes {
		shape[axis], span[axis] = 1, a.shape[axis]
	}
	from := make([]int, len(shape))
	return tabulate(shape, func(at []int) E {
		return f(tabulate(span, func(within []int) E {
			for axis := range from {
				from[axis] = at[axis] + within[axis]
			}
			return a.at(from)
		}).elements)
	})
}

func (t *tape) dot(x, y []scalar) scalar {
	total := t.constant(0)
	for i := range x {
		total = t.add(total, t.mul(x[i], y[i]))
	}
	return total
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
