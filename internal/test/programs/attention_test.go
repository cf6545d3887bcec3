package programs

import (
	"fmt"
	"math"
	"slices"

	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// attending is the sizes and options of an attention. An option that is zero or empty is off.
type attending struct {
	batch, heads, keyHeads, queries, keys, width, valueWidth int

	causal              bool
	window              int
	scale, softCap      float64
	lengths, offsets    arrayOf[int] // one, or one for each sequence
	mask                arrayOf[int] // 0 where a key is not seen
	bias                []int        // its shape
	pageSize, poolPages int
	pages               arrayOf[int]

	cache               *floatType // of the keys and values
	halfProducts, mixed bool
}

func (a attending) String() string {
	cache := tensor.Float32
	if a.cache != nil {
		cache = a.cache.dtype
	}
	return fmt.Sprintf("Attention, causal %t, window %d, scale %g, cap %g, lengths %v, offsets %v, mask %v, pages %v, cache %v, half products %t",
		a.causal, a.window, a.scale, a.softCap, a.lengths.elements, a.offsets.elements, a.mask.shape, a.pages, cache, a.halfProducts)
}

func (a attending) scores() []int { return []int{a.batch, a.heads, a.queries, a.keys} }

func (a attending) shapes() (q, k, v, result []int) {
	q, k = []int{a.batch, a.heads, a.queries, a.width}, []int{a.batch, a.keyHeads, a.keys, a.width}
	if a.pageSize > 0 {
		k[0], k[2] = a.poolPages, a.pageSize
	}
	return q, k, with(k, 3, a.valueWidth), with(q, 3, a.valueWidth)
}

func attention(g *generator, x int) {
	a := g.attentionSizes()
	g.attentionOptions(&a)
	q, k, v, shape := a.shapes()
	args := []int{g.shaped(x, q), g.shaped(x, k), g.shaped(x, v)}
	if a.bias != nil {
		args = append(args, g.shaped(x, a.bias))
	}
	result := g.op(a.String(), shape, args, a.record, a.interpret)
	if a.mixed {
		g.mixed(result)
	}
	g.examine(result, args)
}

func (g *generator) attentionSizes() attending {
	return sized(g, func() (attending, int, bool) {
		a := attending{
			batch: g.batch(), keyHeads: oneOf(g, 1, 1, 2, 3), queries: oneOf(g, 1, g.length(), g.length()),
			keys: oneOf(g, g.length(), g.length(), 1+g.IntN(600)), width: oneOf(g, g.length(), 8, 16, 32, 64),
		}
		a.heads, a.valueWidth = a.keyHeads*oneOf(g, 1, 1, 2, 3, 4), oneOf(g, a.width, a.width, g.length())
		if g.IntN(4) == 0 {
			a.pageSize, a.poolPages = oneOf(g, 1, 3, 4, 16, 32), 1+g.IntN(8)
			a.pages = g.ints(a.poolPages, a.batch, (a.keys+a.pageSize-1)/a.pageSize)
			a.keys = a.pages.shape[1] * a.pageSize
		}
		return a, max(a.batch, 1) * count(a.scores()[1:]) * (a.width + a.valueWidth + 4), g.fits(a.shapes())
	})
}

func (g *generator) attentionOptions(a *attending) {
	sometimes := func() bool { return g.IntN(3) == 0 }
	repeating := func() []int {
		return each(a.scores(), func(size int) int { return oneOf(g, 1, size, size) })[g.IntN(3):]
	}
	a.causal = g.IntN(2) == 0
	if sometimes() {
		a.window = 1 + g.IntN(a.keys)
	}
	if sometimes() {
		a.scale = oneOf(g, 0.05, 0.25, -0.3)
	}
	if sometimes() {
		a.softCap = oneOf(g, 0.5, 2, 30)
	}
	if sometimes() {
		a.lengths = g.ints(a.keys+1, oneOf(g, 1, a.batch))
	}
	if a.causal || a.window > 0 {
		a.offsets = g.ints(a.keys+2, oneOf(g, 1, a.batch)).mapped(func(n int) int { return oneOf(g, 0, a.keys-a.queries, n-1) })
	}
	if sometimes() {
		a.mask = g.ints(oneOf(g, 2, 8), repeating()...)
	}
	if shape := repeating(); sometimes() && g.fits(shape) {
		a.bias = shape
	}
	a.cache = oneOf(g, nil, nil, nil, &float16, &float16, &bfloat16)
	a.halfProducts, a.mixed = a.cache == &float16 && g.IntN(2) == 0, g.mixes()
}

func (a attending) record(x tensors) T {
	q, k, v := x[0], x[1], x[2]
	var opts []nn.AttentionOption
	add := func(on bool, option nn.AttentionOption) {
		if on {
			opts = append(opts, option)
		}
	}
	add(a.causal, nn.Causal())
	add(a.window > 0, nn.SlidingWindow(a.window))
	add(a.scale != 0, nn.ScoreScale(a.scale))
	add(a.softCap > 0, nn.SoftCap(a.softCap))
	add(a.halfProducts, nn.Float16Products())
	add(a.bias != nil, nn.ScoreBias(x[len(x)-1]))
	if a.offsets.shape != nil {
		opts = append(opts, nn.QueryOffset(hidden(q, a.offsets)))
	}
	if a.mask.shape != nil {
		opts = append(opts, nn.Mask(hidden(q, a.mask).Cast(tensor.Bool)))
	}
	if a.pageSize > 0 {
		opts = append(opts, nn.PageTable(hidden(q, a.pages)))
	}
	if a.lengths.shape != nil {
		lengths := hidden(q, a.lengths)
		opts = append(opts, nn.KeyLength(lengths))
		if a.pageSize == 0 { // what lies past the length must have no effect
			unused := tensor.Arange(a.keys).Cast(lengths.DType()).Unsqueeze(1).GreaterEqual(lengths.Reshape(-1, 1, 1, 1))
			k, v = k.MaskedFill(unused, math.NaN()), v.MaskedFill(unused, math.NaN())
		}
	}
	if a.cache != nil {
		k, v = k.Cast(a.cache.dtype), v.Cast(a.cache.dtype)
	}
	return nn.Attention(q, k, v, opts...)
}

// sees reports whether the query sees the key at a coordinate of the scores.
func (a attending) sees(at []int) bool {
	key, position := at[3], at[2]
	if a.offsets.shape != nil {
		position += a.offsets.at(at[:1])
	}
	return (a.lengths.shape == nil || key < a.lengths.at(at[:1])) && (a.mask.shape == nil || a.mask.at(at) != 0) &&
		(!a.causal || key <= position) && (a.window == 0 || max(key-position, position-key) < a.window)
}

// row returns the key or the value for a coordinate of the scores.
func (a attending) row(of array, at []int) []scalar {
	head := at[1] / (a.heads / a.keyHeads)
	if a.pageSize > 0 {
		return of.part(a.pages.part(at[0])[at[3]/a.pageSize], head, at[3]%a.pageSize)
	}
	return of.part(at[0], head, at[3])
}

func (a attending) interpret(t *tape, x []array) array {
	q, k, v := x[0], x[1], x[2]
	if a.cache != nil {
		k, v = a.cache.rounded(t, k), a.cache.rounded(t, v)
	}
	// operand is what a matmul inside attention reads.
	operand := func(x array) array { return x }
	if a.mixed || a.halfProducts {
		operand = func(x array) array { return float16.perhapsRounded(t, x) }
	}
	if q = operand(q); a.mixed {
		k, v = operand(k), operand(v)
	}
	rows := tabulate(a.scores()[:3], func(query []int) []scalar {
		var scores []scalar
		var values [][]scalar
		for at := append(slices.Clone(query), 0); at[3] < a.keys; at[3]++ {
			if a.sees(at) {
				score := a.score(t, t.dot(q.part(query...), a.row(k, at)))
				if a.bias != nil {
					score = t.add(score, x[3].at(at))
				}
				scores, values = append(scores, score), append(values, a.row(v, at))
			}
		}
		weights := array{[]int{len(scores)}, scores}
		if len(scores) > 0 {
			weights = operand(t.softmax(weights, 0))
		}
		return operand(tabulate([]int{a.valueWidth}, func(i []int) scalar {
			return t.dot(weights.elements, each(values, func(value []scalar) scalar { return value[i[0]] }))
		})).elements
	})
	return array{with(q.shape, 3, a.valueWidth), slices.Concat(rows.elements...)}
}

// score scales and caps the product of a query and a key.
func (a attending) score(t *tape, product scalar) scalar {
	if a.mixed { // its gradient may be rounded
		product = t.apply(opNearHalf, product)
	}
	scale := a.scale
	if scale == 0 {
		scale = 1 / math.Sqrt(float64(a.width))
	}
	if a.softCap == 0 {
		return t.scale(product, scale)
	}
	return t.scale(t.apply(opTanh, t.scale(product, scale/a.softCap)), a.softCap)
}
