package programs

import (
	"fmt"
	"slices"

	"github.com/reprise/reprise/nn"
)

// windows is how a convolution's or a pooling's windows lie along each spatial axis.
type windows struct {
	input, kernel, output     []int
	stride, padding, dilation []int
}

// windows draws all but the output's sizes.
func (g *generator) windows(axes int) (w windows) {
	for range axes {
		w.input = append(w.input, oneOf(g, g.length(), 1+g.IntN(24)))
		w.kernel = append(w.kernel, oneOf(g, 1, 2, 3, 3, 3, 4, 5, 7))
		w.stride = append(w.stride, oneOf(g, 1, 1, 1, 2, 2, 3, 4))
		w.dilation = append(w.dilation, oneOf(g, 1, 1, 1, 2, 3))
		w.padding = append(w.padding, oneOf(g, 0, 0, 1, 1, 2, 3))
	}
	return w
}

func (w windows) span(axis int) int { return (w.kernel[axis]-1)*w.dilation[axis] + 1 }

// slack returns how far the last window could start from the first, which is negative if none fits.
func (w windows) slack(axis int) int { return w.input[axis] + 2*w.padding[axis] - w.span(axis) }

// position returns where a tap of a window lies in the input.
func (w windows) position(axis, window, tap int) int {
	return window*w.stride[axis] + tap*w.dilation[axis] - w.padding[axis]
}

func (w windows) options() []nn.WindowOption {
	return []nn.WindowOption{nn.Stride(w.stride...), nn.Padding(w.padding...), nn.Dilation(w.dilation...)}
}

// taps is the elements of one channel, and of one kernel, that make a result.
type taps struct{ input, kernel []int }

// taps returns those of each result, given the position that each reads. Those outside the input are left out.
func (w windows) taps(position func(axis, result, tap int) int) arrayOf[taps] {
	return tabulate(w.output, func(result []int) (found taps) {
		inputs := tabulate(w.kernel, func(tap []int) (index int) {
			for axis, size := range w.input {
				i := position(axis, result[axis], tap[axis])
				if i < 0 || i >= size {
					return -1
				}
				index = index*size + i
			}
			return index
		})
		for tap, index := range inputs.elements {
			if index >= 0 {
				found.input, found.kernel = append(found.input, index), append(found.kernel, tap)
			}
		}
		return found
	})
}

// convolving is the sizes and options of a convolution.
type convolving struct {
	windows
	batch, groups int
	in, out       int // channels in each group
	padMode       nn.PadMode
	transposed    bool
	outputPadding []int
}

// winogradChannels is the fewest for which a device may take Winograd's algorithm.
const winogradChannels = 8

func convolution(g *generator, x int) {
	c := g.convolving()
	input, weight, output := c.shapes()
	args := []int{g.shaped(x, input), g.shaped(x, weight)}
	if g.IntN(2) == 0 {
		args = append(args, g.operand(output[1:2]))
	}
	g.examine(g.mixable(fmt.Sprintf("Conv %+v", c), output, args, c.record, c.interpret), args)
}

func (g *generator) convolving() convolving {
	form := g.IntN(8)
	axes, transposed := oneOf(g, 1, 2, 2, 3), g.IntN(3) == 0
	return sized(g, func() (convolving, int, bool) {
		c := convolving{windows: g.windows(axes), batch: g.batch(), groups: oneOf(g, 1, 1, 2, 3), transposed: transposed}
		c.in, c.out = g.length(), g.length()
		switch form {
		case 0: // as Winograd's algorithm needs
			c.windows, c.in, c.out = g.windows(2), max(c.in, winogradChannels), max(c.out, winogradChannels)
			c.kernel, c.stride, c.dilation = []int{3, 3}, []int{1, 1}, []int{1, 1}
			c.input = []int{6 + g.IntN(6), 6 + g.IntN(oneOf(g, 6, 40))}
		case 1, 2: // depthwise
			c.groups, c.in, c.out = 8+g.IntN(34), 1, oneOf(g, 1, 1, 1, 2)
		}
		if !c.transposed && g.IntN(3) == 0 {
			c.padMode = nn.PadMode(g.IntN(len(padModes)))
		}
		for axis, size := range c.input {
			stride := c.stride[axis]
			if c.transposed {
				c.outputPadding = append(c.outputPadding, g.IntN(max(stride, c.dilation[axis])))
				c.output = append(c.output, (size-1)*stride+c.span(axis)-2*c.padding[axis]+c.outputPadding[axis])
			} else {
				c.output = append(c.output, (c.slack(axis)+stride)/stride)
			}
		}
		return c, max(c.batch, 1) * c.groups * c.in * c.out * count(c.output) * count(c.kernel), slices.Min(c.output) > 0 && g.fits(c.shapes())
	})
}

func (c convolving) shapes() (input, weight, output []int) {
	weight = []int{c.groups * c.out, c.in}
	if c.transposed {
		weight = []int{c.groups * c.in, c.out}
	}
	return append([]int{c.batch, c.groups * c.in}, c.input...), append(weight, c.kernel...), append([]int{c.batch, c.groups * c.out}, c.output...)
}

func (c convolving) record(x tensors) T {
	var bias T
	if len(x) > 2 {
		bias = x[2]
	}
	opts := append(c.options(), nn.Groups(c.groups))
	if c.transposed {
		return nn.ConvTranspose(x[0], x[1], bias, append(opts, nn.OutputPadding(c.outputPadding...))...)
	}
	return nn.Conv(x[0], x[1], bias, append(opts, nn.PaddingMode(c.padMode))...)
}

// source returns the position in the input that a tap brings to a result.
func (c convolving) source(axis, result, tap int) int {
	if !c.transposed {
		return padModes[c.padMode].source(c.position(axis, result, tap), c.input[axis])
	}
	if distance := result - c.position(axis, 0, tap); distance%c.stride[axis] == 0 {
		return distance / c.stride[axis]
	}
	return -1
}

func (c convolving) interpret(t *tape, x []array) array {
	reads := c.taps(c.source).elements
	// Winograd's algorithm spreads the errors of a tile's elements, and of a kernel's, over the whole tile.
	// Any algorithm may multiply padding by a weight, so one that has no bound leaves no result a bound.
	var fraction float64
	if len(c.input) == 2 && min(c.in, c.out) >= winogradChannels {
		fraction = 2 * unit
	}
	var magnitudes [2]array
	for i := range magnitudes {
		magnitudes[i] = tabulate(x[i].shape[:2], func(at []int) scalar { return t.blur(1, x[i].part(at...)...) })
	}
	channels := tabulate([]int{c.batch, c.groups, c.out}, func(at []int) []scalar {
		n, out := at[0], at[1]*c.out+at[2]
		start := t.constant(0)
		if len(x) > 2 {
			start = x[2].elements[out]
		}
		results, spread := slices.Repeat([]scalar{start}, len(reads)), t.constant(0)
		for i := range c.in {
			input, weight := []int{n, at[1]*c.in + i}, []int{out, i}
			if c.transposed {
				weight = []int{input[1], at[2]}
			}
			plane, kernel := x[0].part(input...), x[1].part(weight...)
			for j, r := range reads {
				for k := range r.input {
					results[j] = t.add(results[j], t.mul(plane[r.input[k]], kernel[r.kernel[k]]))
				}
			}
			spread = t.add(spread, t.mul(magnitudes[0].at(input), magnitudes[1].at(weight)))
		}
		share := t.leaf(0, fraction)
		return each(results, func(y scalar) scalar { return t.add(y, t.mul(share, spread)) })
	})
	_, _, shape := c.shapes()
	return array{shape, slices.Concat(channels.elements...)}
}
