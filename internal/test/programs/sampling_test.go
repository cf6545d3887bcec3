package programs

import (
	"fmt"
	"math"
	"slices"

	"github.com/reprise/reprise/nn"
)

// sampling is the options of a Resize or a GridSample.
type sampling struct {
	nearest, exact, cubic   bool
	alignCorners, antialias bool
	border, reflection      bool
}

func (s sampling) options() (opts []nn.SampleOption) {
	for _, o := range []struct {
		on     bool
		option nn.SampleOption
	}{
		{s.nearest, nn.Nearest()}, {s.exact, nn.NearestExact()}, {s.cubic, nn.Cubic()}, {s.alignCorners, nn.AlignCorners()},
		{s.antialias, nn.Antialias()}, {s.border, nn.BorderPadding()}, {s.reflection, nn.ReflectionPadding()},
	} {
		if o.on {
			opts = append(opts, o.option)
		}
	}
	return opts
}

// radius is the distance at which the filter ends.
func (s sampling) radius() int {
	if s.cubic {
		return 2
	}
	return 1
}

// filter returns the polynomial, from its highest power, that gives the weight of an element at about some distance.
func (s sampling) filter(distance float64) []float64 {
	a := -0.75 // of Keys's cubic: as in OpenCV, or else as in Pillow
	if s.antialias {
		a = -0.5
	}
	switch {
	case distance >= float64(s.radius()):
		return []float64{0}
	case !s.cubic:
		return []float64{-1, 1}
	case distance < 1:
		return []float64{a + 2, -a - 3, 0, 1}
	}
	return []float64{a, -5 * a, 8 * a, -4 * a}
}

func resize(g *generator, x int) {
	s := oneOf(g, sampling{}, sampling{alignCorners: true}, sampling{antialias: true}, sampling{nearest: true, exact: g.IntN(2) == 0})
	s.cubic = !s.nearest && g.IntN(2) == 0
	from := g.shapes[x]
	if len(from) == 0 || count(from) == 0 {
		return
	}
	first, to := max(len(from)-1-g.IntN(3), 0), slices.Clone(from)
	for axis := first; axis < len(to); axis++ {
		to[axis] = oneOf(g, g.length(), 2*to[axis], (to[axis]+1)/2)
	}
	g.layer(fmt.Sprintf("Resize from axis %d %+v", first, s), to, []int{x}, func(x tensors) T { return nn.Resize(x[0], to[first:], s.options()...) },
		func(t *tape, x []array) array {
			y := x[0]
			for axis := first; axis < len(to); axis++ {
				y = s.resized(t, y, axis, to[axis])
			}
			return y
		})
}

func (s sampling) resized(t *tape, x array, axis, to int) array {
	from := x.shape[axis]
	sources, weights := make([][]int, to), make([][]scalar, to)
	for i := range to {
		switch {
		case s.exact:
			sources[i] = []int{(2*i + 1) * from / (2 * to)}
		case s.nearest:
			sources[i] = []int{i * from / to}
		default:
			sources[i], weights[i] = s.weights(t, i, from, to)
		}
	}
	return x.lines(axis, to, func(line []scalar) []scalar {
		return tabulate([]int{to}, func(i []int) scalar {
			if s.nearest {
				return line[sources[i[0]][0]]
			}
			return t.dot(pick(line, sources[i[0]]), weights[i[0]])
		}).elements
	})
}

// weights returns the elements that make result i of a resizing, and their weights.
func (s sampling) weights(t *tape, i, from, to int) ([]int, []scalar) {
	ratio, stretch := float64(from)/float64(to), 1.0
	centre := (float64(i)+0.5)*ratio - 0.5
	if s.alignCorners {
		centre = float64(i*(from-1)) / float64(max(to-1, 1))
	} else if s.antialias {
		stretch = max(ratio, 1)
	}
	var sources []int
	var weights []float64
	var total float64
	reach := stretch * float64(s.radius())
	for j := int(math.Floor(centre - reach)); float64(j) <= centre+reach; j++ {
		if inside := min(max(j, 0), from-1); inside == j || !s.antialias {
			distance := math.Abs(float64(j)-centre) / stretch
			weight := fold(s.filter(distance), func(sum, c float64) float64 { return sum*distance + c })
			sources, weights, total = append(sources, inside), append(weights, weight), total+weight
		}
	}
	return sources, each(weights, func(w float64) scalar { return t.leaf(w/total, unit/total) })
}

func gridSample(g *generator, x int) {
	s := oneOf(g, sampling{}, sampling{}, sampling{nearest: true}, sampling{cubic: true})
	s.alignCorners, s.border = g.IntN(2) == 0, g.IntN(3) == 0
	s.reflection = !s.border && g.IntN(2) == 0
	axes := oneOf(g, 1, 2, 2, 2, 3)
	shapes := sized(g, func() ([3][]int, int, bool) {
		input := []int{1 + g.IntN(2), g.length()}
		points := input[:1:1]
		for range axes {
			input, points = append(input, g.length()), append(points, g.length())
		}
		grid, output := append(slices.Clip(points), axes), slices.Concat(input[:2], points[1:])
		return [3][]int{input, grid, output}, (count(output) + 8*count(points)) << (axes * s.radius()), g.fits(input, grid, output)
	})
	g.layer(fmt.Sprintf("GridSample %+v", s), shapes[2], []int{g.shaped(x, shapes[0]), g.shaped(x, shapes[1])},
		func(x tensors) T { return nn.GridSample(x[0], x[1], s.options()...) },
		func(t *tape, x []array) array { return s.sampled(t, x[0], x[1], shapes[2]) })
}

// point is the elements of a channel that make a sample, and their weights.
type point struct {
	sources []int
	weights []scalar
	unsure  bool // which elements those are
}

func (s sampling) sampled(t *tape, x, grid array, shape []int) array {
	points := tabulate(grid.shape[:len(grid.shape)-1], func(at []int) point {
		all := point{sources: []int{0}, weights: []scalar{t.constant(1)}}
		for axis, size := range x.shape[2:] {
			p, before := s.along(t, grid.part(at...)[len(at)-2-axis], size), all
			all = point{unsure: p.unsure || before.unsure}
			for i := range before.sources {
				for j := range p.sources {
					all.sources = append(all.sources, before.sources[i]*size+p.sources[j])
					all.weights = append(all.weights, t.mul(before.weights[i], p.weights[j]))
				}
			}
		}
		return all
	})
	unknown := tabulate(x.shape[:2], func(at []int) scalar { return t.blur(1, x.part(at...)...) })
	return tabulate(shape, func(at []int) scalar {
		where := slices.Concat(at[:1], at[2:])
		p := points.at(where)
		if p.unsure { // a function with derivatives of every order leaves them all unbounded
			return t.apply(opExp, t.blur(math.Inf(1), append(slices.Clip(grid.part(where...)), unknown.at(at[:2]))...))
		}
		return t.dot(pick(x.part(at[:2]...), p.sources), p.weights)
	})
}

// along returns the point at a coordinate from −1 to 1, on an axis of some size.
func (s sampling) along(t *tape, coordinate scalar, size int) (p point) {
	position := t.shift(t.scale(t.shift(coordinate, 1), float64(size)/2), -0.5)
	if s.alignCorners {
		position = t.scale(t.shift(coordinate, 1), float64(size-1)/2)
	}
	round, first, last := math.Floor, 1-s.radius(), s.radius()
	if s.nearest {
		round, first, last = math.RoundToEven, 0, 0
	}
	base := t.entries[t.step(round, position)]
	if base.error != 0 {
		return point{unsure: true}
	}
	for offset := first; offset <= last; offset++ {
		i := int(base.value) + offset
		weight := t.constant(1)
		if !s.nearest {
			distance, about := t.shift(position, -float64(i)), math.Abs(float64(offset)-0.5)
			if offset > 0 {
				distance = t.scale(distance, -1)
			}
			weight = fold(each(s.filter(about), t.constant), func(sum, c scalar) scalar { return t.add(t.mul(sum, distance), c) })
		}
		if i = s.source(i, size); i >= 0 && i < size {
			p.sources, p.weights = append(p.sources, i), append(p.weights, weight)
		}
	}
	return p
}

// source returns the element that stands at a position, which may be outside the axis.
func (s sampling) source(i, size int) int {
	switch {
	case s.border:
		return padModes[nn.PadEdge].source(i, size)
	case s.reflection && s.alignCorners:
		return padModes[nn.PadReflect].source(i, size)
	case s.reflection:
		return min(modulo(i, 2*size), modulo(-1-i, 2*size))
	}
	return i
}
