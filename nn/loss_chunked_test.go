package nn_test

import (
	"context"
	"math"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/checkpoint"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/fixture"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

type headLoss = func(s *tensor.Scope, head nn.Head, hidden, labels *tensor.Tensor, opts ...nn.LossOption) *tensor.Tensor

func plainLoss(s *tensor.Scope, head nn.Head, hidden, labels *tensor.Tensor, opts ...nn.LossOption) *tensor.Tensor {
	return nn.CrossEntropy(head.Forward(s, hidden), labels, opts...)
}

// smallChunks takes 64 rows at a time.
func smallChunks(s *tensor.Scope, head nn.Head, hidden, labels *tensor.Tensor, opts ...nn.LossOption) *tensor.Tensor {
	return nn.CrossEntropyInChunks(s, head, hidden, labels, 1, opts)
}

// adapted is a head with a low-rank correction.
type adapted struct{ Base, Down, Up *nn.Linear }

func (a adapted) Forward(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
	return a.Base.Forward(s, x).Add(a.Up.Forward(s, a.Down.Forward(s, x)))
}

// closure is a head in which [nn.Variables] finds nothing.
type closure func(*tensor.Scope, *tensor.Tensor) *tensor.Tensor

func (f closure) Forward(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor { return f(s, x) }

// private is a head for which [nn.Variables] fails.
type private struct{ layer nn.Head }

func (p private) Forward(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
	return p.layer.Forward(s, x)
}

// bigram is a language model of 37 tokens with no layer between its embedding and its head.
type bigram struct {
	Embedding *nn.Embedding
	Head      nn.Head
}

func newBigram(t *testing.T, head string) bigram {
	const tokens, width = 37, 32
	rng := newRand()
	linear := nn.NewLinear(rng, width, tokens)
	m := bigram{nn.NewEmbedding(rng, tokens, width), linear}
	switch head {
	case "tied":
		m.Embedding.Weight, linear.Bias = linear.Weight, nil
	case "closure":
		m.Embedding.Weight, m.Head = linear.Weight, closure(linear.Forward)
	case "quantised and adapted":
		q, err := nn.Quantize(linear.Weight, 4)
		require.NoError(t, err)
		m.Head = adapted{&nn.Linear{Quantized: q}, nn.NewLinear(rng, width, 4), nn.NewLinear(rng, 4, tokens)}
	}
	return m
}

func (m bigram) loss(s *tensor.Scope, by headLoss, text *tensor.Tensor, opts ...nn.LossOption) *tensor.Tensor {
	return by(s, m.Head, m.Embedding.Forward(s, text.Slice(1, 0, -1)).Tanh(), text.Slice(1, 1, text.Dim(1)), opts...)
}

// someText makes 150 rows, which are two whole chunks and a part.
func someText() *tensor.Tensor {
	rng, ids := newRand(), make([]int32, 3*51)
	for i := range ids {
		ids[i] = rng.Int32N(37)
	}
	return tensor.From(ids, 3, 51)
}

type chunkedCase struct {
	head     string
	opts     []nn.LossOption
	compiled []engine.FuncOption
	around   func(s *tensor.Scope, m bigram, loss func(*tensor.Scope) *tensor.Tensor) *tensor.Tensor
	remake   func(s *tensor.Scope, m bigram) nn.Head // the head, within the call
	half     bool
}

// check compares the loss and the gradients with those of all the logits at once.
func (c chunkedCase) check(ctx context.Context, t *testing.T, e *engine.Engine) {
	m := newBigram(t, c.head)
	results := func(by headLoss) []*tensor.Tensor {
		out, err := engine.Compile(e, func(s *tensor.Scope, text *tensor.Tensor) []*tensor.Tensor {
			params, m := nn.Params(m), m
			if c.remake != nil {
				m.Head = c.remake(s, m)
			}
			var loss *tensor.Tensor
			if c.around == nil {
				loss = m.loss(s, by, text, c.opts...)
			} else {
				loss = c.around(s, m, func(s *tensor.Scope) *tensor.Tensor { return m.loss(s, by, someText(), c.opts...) })
			}
			return append(s.Grad(loss, params...), loss)
		}, c.compiled...).Call(ctx, someText())
		require.NoError(t, err)
		return out
	}
	tolerance := fixture.Tolerance{Rel: 1e-5, Abs: 2e-7}
	if c.half { // the two round the logits' gradient to float16 at different scales
		tolerance = fixture.Tolerance{Rel: 1e-3, Abs: 2e-5}
	}
	got := results(smallChunks)
	for i, want := range results(plainLoss) {
		assert.NotEqual(t, make([]float32, want.Len()), enginetest.Floats(t, want), "result %d", i)
		fixture.Equal(t, want, got[i], tolerance, "result %d", i)
	}
}

func TestChunkedCrossEntropyIsCrossEntropyOnEveryDevice(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		chunkedCase{head: "tied", opts: []nn.LossOption{nn.IgnoreLabel(3)}}.check(t.Context(), t, open())
	})
}

func TestChunkedCrossEntropyIsCrossEntropyInEveryUse(t *testing.T) {
	type of = func(*tensor.Scope) *tensor.Tensor
	e := enginetest.Open(t, "cpu")
	for name, c := range map[string]chunkedCase{
		"bias":            {},
		"options":         {head: "tied", opts: []nn.LossOption{nn.IgnoreLabel(3), nn.LabelSmoothing(0.1)}},
		"class weights":   {opts: []nn.LossOption{nn.IgnoreLabel(3), nn.LabelSmoothing(0.1), nn.ClassWeights(tensor.Linspace(0, 2, 37))}},
		"adapter":         {head: "quantised and adapted"},
		"closure":         {head: "closure"},
		"mixed precision": {head: "tied", compiled: []engine.FuncOption{engine.MixedPrecision()}, half: true},
		"dynamic axis":    {compiled: []engine.FuncOption{engine.DynamicAxis("", 1)}},
		"memory budget":   {compiled: []engine.FuncOption{engine.MemoryBudget(120 << 10)}},
		"unreduced": {opts: []nn.LossOption{nn.Unreduced(), nn.IgnoreLabel(3)}, around: func(s *tensor.Scope, _ bigram, loss of) *tensor.Tensor {
			return loss(s).Mul(tensor.Arange(50).Cast(tensor.Float32).Sin()).Mean()
		}},
		"closure over a tensor": {head: "tied", remake: func(s *tensor.Scope, m bigram) nn.Head {
			w := m.Embedding.Weight.Get(s).Transpose(0, 1).Tanh()
			return closure(func(_ *tensor.Scope, x *tensor.Tensor) *tensor.Tensor { return x.MatMul(w) })
		}},
		"closure over a block": {head: "tied", remake: func(_ *tensor.Scope, m bigram) nn.Head {
			return closure(engine.Compile(e, m.Head.Forward, engine.DefaultMode(engine.Compiled)).Apply)
		}},
		"unexported layer": {head: "tied", remake: func(_ *tensor.Scope, m bigram) nn.Head { return private{m.Head} }},
		"inferred size": {remake: func(_ *tensor.Scope, m bigram) nn.Head {
			return closure(func(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
				return m.Head.Forward(s, x.Reshape(append(x.Shape()[:x.Rank()-1], -1)...))
			})
		}},
		"used twice": {around: func(s *tensor.Scope, _ bigram, loss of) *tensor.Tensor {
			l := loss(s)
			return l.Log().Add(l)
		}},
		"checkpointed": {head: "tied", around: func(s *tensor.Scope, _ bigram, loss of) *tensor.Tensor { return checkpoint.Run(s, loss) }},
		"in a block": {head: "tied", around: func(s *tensor.Scope, _ bigram, loss of) *tensor.Tensor {
			block := func(s *tensor.Scope, _ struct{}) *tensor.Tensor { return loss(s) }
			return engine.Compile(e, block, engine.DefaultMode(engine.Compiled)).Apply(s, struct{}{})
		}},
		"second derivative": {head: "tied", around: func(s *tensor.Scope, m bigram, loss of) *tensor.Tensor {
			return s.Grad(loss(s), m.Embedding.Weight)[0].Square().Sum()
		}},
	} {
		for _, mode := range enginetest.AllModes {
			t.Run(name+"/"+mode.String(), func(t *testing.T) { c.check(engine.WithMode(t.Context(), mode), t, e) })
		}
	}
}

func TestChunkedCrossEntropyHasTheSameBitsInEveryMode(t *testing.T) {
	e, m := enginetest.Open(t, "cpu"), newBigram(t, "tied")
	step := engine.Compile(e, func(s *tensor.Scope, text *tensor.Tensor) []*tensor.Tensor {
		loss := m.loss(s, smallChunks, text, nn.IgnoreLabel(3))
		return append(s.Grad(loss.Square(), nn.Params(m)...), loss)
	})
	want, err := step.Call(engine.WithMode(t.Context(), engine.Eager), someText())
	require.NoError(t, err)
	got, err := step.Call(engine.WithMode(t.Context(), engine.Captured), someText())
	require.NoError(t, err)
	for i := range want {
		fixture.Equal(t, want[i], got[i], exact, "result %d", i)
	}
}

func TestChunkedCrossEntropyCanBeExported(t *testing.T) {
	e, m, path := enginetest.Open(t, "cpu"), newBigram(t, "tied"), filepath.Join(t.TempDir(), "loss")
	loss := engine.Compile(e, func(s *tensor.Scope, text *tensor.Tensor) *tensor.Tensor { return m.loss(s, smallChunks, text) })
	require.NoError(t, engine.Export(t.Context(), path, m, loss.Entry("loss", someText())))
	archive, err := engine.LoadArchive(path)
	require.NoError(t, err)
	imported, err := engine.Import[*tensor.Tensor, *tensor.Tensor](e, archive, "loss")
	require.NoError(t, err)

	want, err := loss.Call(t.Context(), someText())
	require.NoError(t, err)
	got, err := imported.Call(t.Context(), someText())
	require.NoError(t, err)
	fixture.Equal(t, want, got, exact)
}

func TestChunkedCrossEntropyHoldsOneChunkAndRepeatsNoMatMul(t *testing.T) {
	const width, classes = 32, 151_936
	e := enginetest.Open(t, "cpu")
	head := &nn.Linear{Weight: tensor.NewParam(tensor.Zeros(classes, width))}
	for name, c := range map[string]struct {
		rows, matmuls int
		trained       []*tensor.Variable
	}{
		"frozen":  {2048, 2, nil},
		"trained": {2048, 3, nn.Params(head)},
		"long":    {8192, 3, nn.Params(head)},
	} {
		x, err := engine.Compile(e, func(s *tensor.Scope, hidden *tensor.Tensor) []*tensor.Tensor {
			loss := nn.ChunkedCrossEntropy(s, head, hidden, tensor.Arange(c.rows))
			return append(s.Grad(loss, c.trained...), loss, tensor.Grad(loss, hidden)[0])
		}).Explain(t.Context(), tensor.Zeros(c.rows, width))
		require.NoError(t, err)
		// A chunk's logits and their gradient, and two running sums of the weight's gradient.
		assert.Less(t, x.Arena, int64(2*256*classes*4+3*classes*width*4), name)
		assert.Equal(t, int64(c.matmuls)*2*int64(c.rows)*width*classes, matmulFLOPs(x), name)
	}
}

func TestChunkedCrossEntropyHoldsOneChunkInEagerMode(t *testing.T) {
	const rows, classes = 2048, 2000
	for _, opts := range [][]nn.LossOption{nil, {nn.Unreduced()}} {
		e, head := enginetest.Open(t, "cpu"), nn.NewLinear(newRand(), 4, classes)
		_, err := engine.Compile(e, func(s *tensor.Scope, hidden *tensor.Tensor) []*tensor.Tensor {
			loss := smallChunks(s, head, hidden, tensor.Full(tensor.Int32, 1, rows), opts...).Sum()
			return append(s.Grad(loss, nn.Params(head)...), loss)
		}).Call(engine.WithMode(t.Context(), engine.Eager), tensor.Ones(rows, 4))
		require.NoError(t, err)
		assert.Less(t, e.Memory().Peak, int64(rows*classes*4/4))
	}
}

func matmulFLOPs(x *engine.Explanation) (flops int64) {
	for _, k := range x.Kernels {
		if strings.HasPrefix(k.Name, "matmul") {
			flops += k.FLOPs
		}
	}
	return flops
}

// The expected values are the definition's, in float64.
func TestCrossEntropyOfLongRowsMatchesItsDefinition(t *testing.T) {
	const rows, classes, smoothing = 4, 5003, 0.1
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		e := open()
		for _, share := range []float64{0, smoothing} {
			rng, labels := newRand(), []int32{0, 1023, 4096, 5002}
			logits, want, wantGrad := make([]float32, rows*classes), make([]float32, rows), make([]float32, rows*classes)
			for r := range rows {
				row, sum := logits[r*classes:][:classes], 0.0
				for i := range row {
					if row[i] = float32(100*float64(r) + 3*rng.NormFloat64()); share == 0 && i >= 2000 && i < 4000 {
						row[i] = float32(math.Inf(-1)) // a whole block is masked
					}
					sum += math.Exp(float64(row[i]))
				}
				loss := 0.0
				for i, x := range row {
					logP, target := float64(x)-math.Log(sum), share/classes
					if i == int(labels[r]) {
						target += 1 - share
					}
					if wantGrad[r*classes+i] = float32(math.Exp(logP) - target); target > 0 {
						loss -= target * logP
					}
				}
				want[r] = float32(loss)
			}
			got, err := engine.Compile(e, func(_ *tensor.Scope, x *tensor.Tensor) []*tensor.Tensor {
				losses := nn.CrossEntropy(x, tensor.From(labels), nn.Unreduced(), nn.LabelSmoothing(share))
				return append(tensor.Grad(losses.Sum(), x), losses)
			}).Call(t.Context(), tensor.From(logits, rows, classes))
			require.NoError(t, err)
			fixture.Equal(t, tensor.From(wantGrad, rows, classes), got[0], fixture.Tolerance{Rel: 1e-5, Abs: 1e-10})
			fixture.Equal(t, tensor.From(want), got[1], rounding)
		}
	})
}

func TestCrossEntropyOfLongRowsPassesOverThemTwice(t *testing.T) {
	e := enginetest.Open(t, "cpu")
	for _, classes := range []int{50_257, 151_936} {
		logits := tensor.Zeros(64, classes)
		x, err := engine.Compile(e, func(_ *tensor.Scope, x *tensor.Tensor) []*tensor.Tensor {
			loss := nn.CrossEntropy(x, tensor.Arange(64), nn.LabelSmoothing(0.1))
			return append(tensor.Grad(loss, x), loss)
		}).Explain(t.Context(), logits)
		require.NoError(t, err)
		var traffic int64
		for _, k := range x.Kernels {
			traffic += k.Bytes
		}
		assert.InDelta(t, 3, float64(traffic)/float64(4*logits.Len()), 0.02, "two reads and a write, of %d classes", classes)
	}
}
