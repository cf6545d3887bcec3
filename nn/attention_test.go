package nn_test

import (
	"math"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// attentionCase is a problem with two sequences, and four heads that share two key heads.
type attentionCase struct {
	queries, keys, width int
	stored, biasType     tensor.DType
	causal               bool
	ungrouped            bool // each head gets a copy of its key head
	window, pageSize     int
	softCap, dropout     float64
	biasShape            []int // of four axes, or nil
	lengths, offsets     []int32

	q, k, v, bias, dOut []float64
	table               []int32
}

const sequences, queryHeads, keyHeads = 2, 4, 2

// poolShape is that of the keys and of the values.
func (c *attentionCase) poolShape() []int {
	if c.pageSize == 0 {
		return []int{sequences, keyHeads, c.keys, c.width}
	}
	return []int{sequences * c.keys / c.pageSize, keyHeads, c.pageSize, c.width}
}

// keyAt returns where a key's vector starts.
func (c *attentionCase) keyAt(b, h, j int) int {
	rows := c.poolShape()[2]
	if c.pageSize > 0 {
		b = int(c.table[(b*c.keys+j)/rows])
	}
	return ((b*keyHeads+h/(queryHeads/keyHeads))*rows + j%rows) * c.width
}

func (c *attentionCase) biasAt(coordinates ...int) (at int) {
	for axis, size := range c.biasShape {
		at = at*size + coordinates[axis]%size
	}
	return at
}

// eachSeen visits the keys that a query sees.
func (c *attentionCase) eachSeen(b, h, i int, visit func(j int)) {
	for j := range int(c.lengths[b]) {
		behind := int(c.offsets[b]) + i - j
		if (!c.causal || behind >= 0) && (c.window == 0 || max(behind, -behind) < c.window) && !math.IsInf(c.bias[c.biasAt(b, h, i, j)], -1) {
			visit(j)
		}
	}
}

func eachQuery(queries int, visit func(b, h, i int)) {
	for n := range sequences * queryHeads * queries {
		visit(n/queries/queryHeads, n/queries%queryHeads, n%queries)
	}
}

// draw makes numbers that every float type holds. Keys that no query sees are NaN,
// the sequences share their first page, and unused entries of the table are −1.
func (c *attentionCase) draw() {
	rng := newRand()
	numbers := func(shape ...int) []float64 {
		values := make([]float64, tensor.Zeros(shape...).Len())
		for i := range values {
			values[i] = float64(rng.IntN(255)-127) / 64
		}
		return values
	}
	c.q, c.dOut = numbers(sequences, queryHeads, c.queries, c.width), numbers(sequences, queryHeads, c.queries, c.width)
	c.k, c.v, c.bias = numbers(c.poolShape()...), numbers(c.poolShape()...), numbers(c.biasShape...)
	for i := range c.bias {
		if len(c.bias) > 1 && (rng.IntN(9) == 0 || i%c.keys == 5) {
			c.bias[i] = math.Inf(-1)
		}
	}
	if c.pageSize > 0 {
		for i, page := range rng.Perm(c.poolShape()[0]) {
			if first := i * c.pageSize; first%c.keys >= int(c.lengths[first/c.keys]) {
				page = -1
			}
			c.table = append(c.table, int32(page))
		}
		c.table[c.keys/c.pageSize] = c.table[0]
	}
	seen := map[int]bool{}
	eachQuery(c.queries, func(b, h, i int) { c.eachSeen(b, h, i, func(j int) { seen[c.keyAt(b, h, j)] = true }) })
	for at := 0; at < len(c.k); at += c.width {
		if !seen[at] {
			c.k[at], c.v[at] = math.NaN(), math.NaN()
		}
	}
}

// definition returns the output, and the gradients of q, k, v and the bias.
func (c *attentionCase) definition() [][]float64 {
	like := func(x []float64) []float64 { return make([]float64, len(x)) }
	out, dq, dk, dv, dBias := like(c.q), like(c.q), like(c.k), like(c.v), like(c.bias)
	dot := func(x, y []float64) (sum float64) {
		for i := range c.width {
			sum += x[i] * y[i]
		}
		return sum
	}
	addScaled := func(sum []float64, by float64, x []float64) {
		for i := range c.width {
			sum[i] += by * x[i]
		}
	}
	scale := 1 / math.Sqrt(float64(c.width))
	eachQuery(c.queries, func(b, h, i int) {
		row := ((b*queryHeads+h)*c.queries + i) * c.width
		weigh := func(j int) (weight, slope, dWeight float64) {
			score, slope := scale*dot(c.q[row:], c.k[c.keyAt(b, h, j):]), scale
			if c.softCap > 0 {
				score, slope = c.softCap*math.Tanh(score/c.softCap), scale/math.Pow(math.Cosh(score/c.softCap), 2)
			}
			return math.Exp(score + c.bias[c.biasAt(b, h, i, j)]), slope, dot(c.dOut[row:], c.v[c.keyAt(b, h, j):])
		}
		var sum, mean float64
		c.eachSeen(b, h, i, func(j int) {
			weight, _, dWeight := weigh(j)
			sum, mean = sum+weight, mean+weight*dWeight
		})
		c.eachSeen(b, h, i, func(j int) {
			weight, slope, dWeight := weigh(j)
			key, dScore := c.keyAt(b, h, j), weight/sum*(dWeight-mean/sum)
			addScaled(out[row:], weight/sum, c.v[key:])
			addScaled(dq[row:], dScore*slope, c.k[key:])
			addScaled(dk[key:], dScore*slope, c.q[row:])
			addScaled(dv[key:], weight/sum, c.dOut[row:])
			dBias[c.biasAt(b, h, i, j)] += dScore
		})
	})
	return [][]float64{out, dq, dk, dv, dBias}
}

type attentionInput struct{ Q, K, V, Bias, DOut, Lengths, Offsets, Table *tensor.Tensor }

func (c *attentionCase) input() attentionInput {
	in := attentionInput{
		Q: tensor.From(c.q, sequences, queryHeads, c.queries, c.width), DOut: tensor.From(c.dOut, sequences, queryHeads, c.queries, c.width),
		K: tensor.From(c.k, c.poolShape()...).Cast(c.stored), V: tensor.From(c.v, c.poolShape()...).Cast(c.stored),
		Lengths: tensor.From(c.lengths), Offsets: tensor.From(c.offsets),
	}
	if c.biasShape != nil {
		in.Bias = tensor.From(c.bias, c.biasShape...).Cast(c.biasType)
	}
	if c.pageSize > 0 {
		in.Table = tensor.From(c.table, sequences, -1)
	}
	return in
}

func (c *attentionCase) forward(s *tensor.Scope, in attentionInput) *tensor.Tensor {
	opts := []nn.AttentionOption{nn.ScoreBias(in.Bias), nn.KeyLength(in.Lengths), nn.QueryOffset(in.Offsets), nn.PageTable(in.Table)}
	if c.causal {
		opts = append(opts, nn.Causal())
	}
	if c.window > 0 {
		opts = append(opts, nn.SlidingWindow(c.window))
	}
	if c.softCap > 0 {
		opts = append(opts, nn.SoftCap(c.softCap))
	}
	if c.dropout > 0 {
		opts = append(opts, nn.AttentionDropoutInChunks(s.WithTraining(true), c.dropout))
	}
	if c.ungrouped {
		twice := func(x *tensor.Tensor) *tensor.Tensor {
			return x.Unsqueeze(2).Add(tensor.Zeros(2, 1, 1)).Reshape(x.Dim(0), queryHeads, x.Dim(2), c.width)
		}
		in.K, in.V = twice(in.K), twice(in.V)
	}
	return nn.Attention(in.Q, in.K, in.V, opts...)
}

func (c *attentionCase) withGradients(s *tensor.Scope, in attentionInput) []*tensor.Tensor {
	out, by := c.forward(s, in), []*tensor.Tensor{in.Q, in.K, in.V}
	if in.Bias != nil {
		by = append(by, in.Bias)
	}
	return append([]*tensor.Tensor{out}, tensor.Grad(out.Mul(in.DOut).Sum(), by...)...)
}

func (c *attentionCase) requireDefinition(t *testing.T, got []*tensor.Tensor) {
	for r, want := range c.definition()[:len(got)] {
		rel := map[tensor.DType]float64{tensor.Float32: 1e-4, tensor.Float16: 0x1p-10, tensor.BFloat16: 0x1p-7}[got[r].DType()]
		values := enginetest.Floats(t, got[r].Cast(tensor.Float32))
		require.Len(t, values, len(want))
		for i, w := range want {
			if !(math.Abs(float64(values[i])-w) <= 3e-5+rel*math.Abs(w)) {
				require.Failf(t, "wrong result", "element %d of result %d is %v, want %v", i, r, values[i], w)
			}
		}
	}
}

// everyOption has the bias of ALiBi's shape.
func everyOption(length int) attentionCase {
	return attentionCase{
		queries: length, keys: length, width: 8, stored: tensor.Float16, causal: true, window: 37, pageSize: 16, softCap: 2,
		biasShape: []int{1, queryHeads, 1, length}, lengths: []int32{int32(length), 101}, offsets: []int32{0, 60},
	}
}

func TestAttentionMatchesItsDefinition(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		e := open()
		for name, c := range map[string]attentionCase{
			"every option": everyOption(416),
			"a relative bias, and a window on both sides": {
				queries: 45, keys: 300, width: 5, stored: tensor.BFloat16, biasType: tensor.Float16, window: 20,
				biasShape: []int{1, queryHeads, 45, 300}, lengths: []int32{300, 40}, offsets: []int32{200, -30},
			},
			"a padding mask, as an encoder has": {
				queries: 100, keys: 280, width: 4, ungrouped: true, biasShape: []int{sequences, 1, 1, 280}, lengths: []int32{280, 40}, offsets: []int32{0, 0},
			},
			"a bias for each score, and a wide window": {
				queries: 50, keys: 300, width: 4, ungrouped: true, window: 290,
				biasShape: []int{1, queryHeads, 50, 300}, lengths: []int32{300, 300}, offsets: []int32{0, 265},
			},
			"pages of one key": {queries: 20, keys: 6, width: 4, ungrouped: true, pageSize: 1, lengths: []int32{6, 3}, offsets: []int32{0, 0}},
			"decoding far into a window": {
				queries: 1, keys: 903, width: 4, causal: true, window: 300, pageSize: 7,
				lengths: []int32{900, 12}, offsets: []int32{899, math.MaxInt32},
			},
		} {
			t.Run(name, func(t *testing.T) {
				c.draw()
				got, err := engine.Compile(e, c.withGradients).Call(t.Context(), c.input())
				require.NoError(t, err)
				c.requireDefinition(t, got)
			})
		}
	})
}

// Additive padding masks leave some queries with only scores so low that float32 makes them equal.
func TestAttentionWeighsAQueryWhoseScoresAreAllVeryLow(t *testing.T) {
	c := attentionCase{queries: 3, keys: 300, width: 4, biasShape: []int{sequences, 1, 3, 300}, lengths: []int32{300, 300}, offsets: []int32{0, 0}}
	c.draw()
	for i := range c.bias {
		c.bias[i] = []float64{-1e9, -math.MaxFloat32, -1e9 * float64(i%2)}[i/c.keys%3]
	}
	for i := range c.k {
		c.k[i], c.v[i] = math.Sin(float64(i)), math.Cos(float64(i*i))
	}
	definition := func(_ *tensor.Scope, in attentionInput) []*tensor.Tensor {
		shared := func(x *tensor.Tensor) *tensor.Tensor { return x.Reshape(sequences, keyHeads, 1, c.keys, c.width) }
		scores := in.Q.Reshape(sequences, keyHeads, -1, c.queries, c.width).MatMul(shared(in.K).Transpose(3, 4)).Mul(tensor.From([]float32{0.5}))
		out := scores.Add(in.Bias.Reshape(sequences, 1, 1, c.queries, c.keys)).Softmax(4).MatMul(shared(in.V)).Reshape(sequences, queryHeads, c.queries, c.width)
		return append([]*tensor.Tensor{out}, tensor.Grad(out.Mul(in.DOut).Sum(), in.Q, in.K, in.V, in.Bias)...)
	}
	want, err := engine.Compile(enginetest.Open(t, "cpu"), definition).Call(t.Context(), c.input())
	require.NoError(t, err)
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		got, err := engine.Compile(open(), c.withGradients).Call(t.Context(), c.input())
		require.NoError(t, err)
		for r := range want {
			assert.InDeltaSlice(t, enginetest.Floats(t, want[r]), enginetest.Floats(t, got[r]), 1e-5, "result %d", r)
		}
	})
}

func TestAttentionTakesABiasOfEveryShape(t *testing.T) {
	e := enginetest.Open(t, "cpu")
	for repeated := range 16 {
		c := attentionCase{queries: 7, keys: 9, width: 3, biasShape: []int{sequences, queryHeads, 7, 9}, lengths: []int32{9, 7}, offsets: []int32{0, 0}}
		for axis := range c.biasShape {
			if repeated>>axis&1 == 1 {
				c.biasShape[axis] = 1
			}
		}
		c.draw()
		got, err := engine.Compile(e, c.withGradients).Call(t.Context(), c.input())
		require.NoError(t, err)
		c.requireDefinition(t, got)
	}
}

func TestAttentionWithEveryOptionHasLinearMemory(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		e := open()
		arena := func(length int, fn func(*attentionCase, *tensor.Scope, attentionInput) []*tensor.Tensor) int64 {
			c := everyOption(length)
			c.draw()
			f := engine.Compile(e, func(s *tensor.Scope, in attentionInput) []*tensor.Tensor { return fn(&c, s, in) })
			_, err := f.Call(t.Context(), c.input())
			require.NoError(t, err)
			return f.Plans()[0].Arena
		}
		const short, long = 416, 4 * 416
		small, large := arena(short, (*attentionCase).withGradients), arena(long, (*attentionCase).withGradients)
		assert.LessOrEqual(t, large, 5*small)
		assert.Less(t, large, int64(4*long*long), "one head's scores")
	})
}

func TestAttentionReadsAHalfPrecisionCacheInPlace(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		c := attentionCase{queries: 1, keys: 2048, width: 32, stored: tensor.Float16, pageSize: 16, lengths: []int32{2048, 9}, offsets: []int32{0, 0}}
		c.draw()
		f := engine.Compile(open(), c.forward)
		out, err := f.Call(t.Context(), c.input())
		require.NoError(t, err)
		c.requireDefinition(t, []*tensor.Tensor{out})
		assert.Less(t, f.Plans()[0].Arena, int64(len(c.k)), "half the keys' bytes")
	})
}

func TestAttentionWithEveryOptionIsExported(t *testing.T) {
	e, path, c := enginetest.Open(t, "cpu"), filepath.Join(t.TempDir(), "attention"), everyOption(112)
	c.draw()
	require.NoError(t, engine.Export(t.Context(), path, nil, engine.Compile(e, c.withGradients).Entry("attend", c.input())))
	archive, err := engine.LoadArchive(path)
	require.NoError(t, err)
	f, err := engine.Import[attentionInput, []*tensor.Tensor](e, archive, "attend")
	require.NoError(t, err)
	got, err := f.Call(t.Context(), c.input())
	require.NoError(t, err)
	c.requireDefinition(t, got)
}

func TestAPageOutsideThePoolIsAnError(t *testing.T) {
	c := everyOption(112)
	c.draw()
	c.table[1] = 14
	_, err := engine.Compile(enginetest.Open(t, "cpu"), c.forward).Call(t.Context(), c.input())
	assert.ErrorContains(t, err, "page")
}
