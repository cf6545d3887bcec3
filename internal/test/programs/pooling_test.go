package programs

import (
	"fmt"
	"slices"

	"github.com/reprise/reprise/nn"
)

// pool is the sizes and options of a pooling.
type pool struct {
	windows
	channels                                []int // and before them the batch
	largest, adaptive, ceil, excludePadding bool
}

func pooling(g *generator, x int) {
	p := g.pool()
	g.layer(fmt.Sprintf("Pool %+v", p), slices.Concat(p.channels, p.output), []int{g.shaped(x, slices.Concat(p.channels, p.input))}, p.record, p.interpret)
}

func (g *generator) pool() pool {
	axes := oneOf(g, 1, 2, 2, 3)
	options := pool{largest: g.IntN(2) == 0, adaptive: g.IntN(4) == 0, ceil: g.IntN(3) == 0, excludePadding: g.IntN(2) == 0}
	return sized(g, func() (pool, int, bool) {
		p := options
		p.windows, p.channels = g.windows(axes), []int{g.batch(), g.length()}
		for axis, size := range p.input {
			// A dilated window might otherwise hold nothing but padding.
			if p.padding[axis] = min(p.padding[axis], p.kernel[axis]/2); !p.largest || size < p.dilation[axis] {
				p.dilation[axis] = 1
			}
			p.output = append(p.output, p.count(axis))
			if p.adaptive {
				p.output[axis] = oneOf(g, g.divisor(size), 1+g.IntN(size+2))
				p.kernel[axis] = size/p.output[axis] + 2
			}
		}
		output := slices.Concat(p.channels, p.output)
		terms := 4 * max(count(output), count(p.output)) * count(p.kernel) // a comparison costs several products
		return p, terms, slices.Min(p.output) > 0 && g.fits(slices.Concat(p.channels, p.input), output)
	})
}

// count returns how many windows an axis has. None starts in the padding at the end.
func (p pool) count(axis int) int {
	stride := p.stride[axis]
	if !p.ceil {
		return (p.slack(axis) + stride) / stride
	}
	n := (p.slack(axis) + 2*stride - 1) / stride
	if p.position(axis, n-1, 0) >= p.input[axis] {
		n--
	}
	return n
}

func (p pool) record(x tensors) T {
	opts := p.options()
	if p.ceil {
		opts = append(opts, nn.CeilMode())
	}
	switch {
	case p.adaptive && p.largest:
		return nn.AdaptiveMaxPool(x[0], p.output...)
	case p.adaptive:
		return nn.AdaptiveAvgPool(x[0], p.output...)
	case p.largest:
		return nn.MaxPool(x[0], p.kernel, opts...)
	case p.excludePadding:
		opts = append(opts, nn.ExcludePadding())
	}
	return nn.AvgPool(x[0], p.kernel, opts...)
}

// source returns the position in the input of a window's tap.
func (p pool) source(axis, window, tap int) int {
	if !p.adaptive {
		return p.position(axis, window, tap)
	}
	from, to := p.input[axis], p.output[axis]
	if i := window*from/to + tap; i*to < (window+1)*from {
		return i
	}
	return -1
}

func (p pool) interpret(t *tape, x []array) array {
	reads := p.taps(p.source)
	return tabulate(slices.Concat(p.channels, p.output), func(at []int) scalar {
		terms := pick(x[0].part(at[:2]...), reads.at(at).input)
		switch {
		case p.largest:
			return t.firstGreatest(terms)
		case p.adaptive || p.excludePadding:
			return t.mean(terms)
		}
		padded := 1 // the window's size, without what hangs over the padding
		for axis, window := range at[2:] {
			padded *= min(p.kernel[axis], p.input[axis]+p.padding[axis]-p.position(axis, window, 0))
		}
		return t.scale(t.sum(terms), 1/float64(padded))
	})
}
