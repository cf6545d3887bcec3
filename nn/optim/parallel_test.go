package optim_test

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/checkpoint"
	"github.com/reprise/reprise/dist"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/exec/ranks"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/mpitest"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/tensor"
)

// spread is optim.DataParallel or optim.Sharded.
type spread func(optim.World, any) optim.Option

var spreads = []struct {
	name   string
	spread spread
}{{"plain", optim.DataParallel}, {"sharded", optim.Sharded}}

// rank is what a check on one rank works with.
type rank struct {
	*dist.World
	e      *engine.Engine
	ctx    context.Context // with a mode
	spread spread          // nil for one process on the whole batch
	dir    string          // which the ranks share
}

func (r rank) alone() rank { return rank{r.World, r.e, r.ctx, nil, r.dir} }

func (r rank) options(model any, opts ...optim.Option) []optim.Option {
	if r.spread == nil {
		return opts
	}
	return append(opts, r.spread(r.World, model))
}

// rng gives each rank other weights to start with, and one process those of rank 0.
func (r rank) rng() *rand.Rand {
	if r.spread == nil {
		return rand.New(rand.NewPCG(1, 0))
	}
	return rand.New(rand.NewPCG(1, uint64(r.Rank())))
}

// own returns this rank's rows.
func (r rank) own(x *tensor.Tensor) *tensor.Tensor {
	if r.spread == nil {
		return x
	}
	return x.Slice(0, r.Rank()*x.Dim(0)/r.Size(), (r.Rank()+1)*x.Dim(0)/r.Size())
}

func valuesOf(t *testing.T, model any) (values []float32) {
	for _, v := range nn.Variables(model) {
		values = append(values, enginetest.Floats(t, load(t, v).Cast(tensor.Float32))...)
	}
	return values
}

func assertEqualOnAllRanks(t *testing.T, values []float32) {
	t.Helper()
	data, err := binary.Append(nil, binary.LittleEndian, values)
	require.NoError(t, err)
	digest := sha256.Sum256(data)
	all, err := ranks.Current().Gather("a digest", digest[:])
	require.NoError(t, err)
	for rank, theirs := range all {
		assert.Equal(t, all[0], theirs, "rank %d has other bits than rank 0", rank)
	}
}

// distance is NaN if any value is.
func distance(a, b []float32) (greatest float64) {
	for i := range a {
		greatest = max(greatest, math.Abs(float64(a[i]-b[i])))
	}
	return greatest
}

const classes, ignored = 37, -100

// network has a tied matrix, a frozen quantised one, and sizes that 2, 3 and 4 ranks do not divide.
type network struct {
	Table    *nn.Embedding
	Blocks   []*nn.Linear
	Up, Down *nn.Linear
	Frozen   *nn.Linear
	Head     *nn.Linear
}

func newNetwork(t *testing.T, rng *rand.Rand) *network {
	const width, wide = 35, 128
	m := &network{
		Head: nn.NewLinear(rng, width, classes), Up: nn.NewLinear(rng, width, wide), Down: nn.NewLinear(rng, wide+3, width),
		Blocks: []*nn.Linear{nn.NewLinear(rng, width, width), nn.NewLinear(rng, width, width)},
	}
	q, err := nn.Quantize(nn.NewLinear(rng, wide, wide+3).Weight, 8)
	require.NoError(t, err)
	q.Float32Activations = true
	m.Table, m.Frozen = &nn.Embedding{Weight: m.Head.Weight}, &nn.Linear{Quantized: q}
	return m
}

type blockInput struct {
	Layer *nn.Linear
	X     *tensor.Tensor
}

func block(s *tensor.Scope, in blockInput) *tensor.Tensor {
	return in.X.Add(in.Layer.Forward(s, in.X).Tanh())
}

type batch struct{ IDs, Labels *tensor.Tensor }

func (b batch) counted() *tensor.Tensor {
	return b.Labels.NotEqual(tensor.FullLike(b.Labels, ignored)).Cast(tensor.Float32).Sum()
}

// loss is NaN, and so are its gradients, if no label counts.
func (m *network) loss(s *tensor.Scope, b batch, block func(*tensor.Scope, blockInput) *tensor.Tensor) *tensor.Tensor {
	x := m.Table.Forward(s, b.IDs)
	for _, layer := range m.Blocks {
		x = block(s, blockInput{layer, x})
	}
	x = x.Add(m.Down.Forward(s, m.Frozen.Forward(s, m.Up.Forward(s, x)).Tanh()))
	return nn.ChunkedCrossEntropy(s, m.Head, x, b.Labels, nn.IgnoreLabel(ignored)).Mul(b.counted()).Div(b.counted())
}

// batchAt returns 12 rows. If they are ragged some do not count, and at every third step none of the first six does.
func batchAt(step int, ragged bool) batch {
	rng := rand.New(rand.NewPCG(2, uint64(step)))
	ids, labels := make([]int32, 12), make([]int32, 12)
	for i := range ids {
		ids[i] = rng.Int32N(classes)
		if labels[i] = (ids[i]*5 + 1) % classes; ragged && i < 11 && (rng.IntN(3) == 0 || step%3 == 1 && i < 6) {
			labels[i] = ignored
		}
	}
	return batch{tensor.From(ids), tensor.From(labels)}
}

// lars needs whole tensors for its norms, and keeps state of a parameter's shape and of another.
type lars struct{}

func (lars) Init(param *tensor.Variable) []*tensor.Tensor {
	return []*tensor.Tensor{tensor.Zeros(param.Shape()...), tensor.Ones(param.Shape()[0])}
}

func (lars) Update(p *optim.Param) {
	p.State[0] = p.State[0].Scale(0.9).Add(p.Grad)
	p.State[1] = p.State[1].Add(p.Grad.Reshape(p.Grad.Dim(0), -1).Square().Sum(1))
	trust := p.Value.Square().Sum().Div(p.State[0].Square().Sum().Mul(p.State[1].Mean())).Sqrt()
	p.Value = p.Value.Sub(p.State[0].Mul(trust).Mul(p.Rate).Scale(1 / math.Sqrt(float64(p.Value.Dim(-1)))))
}

// recipe is a way to train a network.
type recipe struct {
	name    string
	options []optim.Option

	rule                                                optim.Rule // nil for AdamW
	weighted, groups, mixed, checkpointed, applied, ema bool
}

var recipes = []recipe{
	{name: "weighted, clipped, scheduled and averaged", weighted: true, ema: true,
		options: []optim.Option{optim.AccumulateWeighted(1), optim.Clip(0.2), optim.Scheduled(optim.WarmUp(3, nil))}},
	{name: "compiled blocks in checkpoints", weighted: true, checkpointed: true, applied: true,
		options: []optim.Option{optim.AccumulateWeighted(2), optim.Clip(0.2)}},
	{name: "compiled blocks", applied: true, options: []optim.Option{optim.Accumulate(3)}},
	{name: "groups that share one gradient", weighted: true, groups: true, checkpointed: true, options: []optim.Option{optim.AccumulateWeighted(2)}},
	{name: "a rule that needs whole tensors", rule: lars{}},
	{name: "mixed precision", weighted: true, mixed: true, options: []optim.Option{optim.AccumulateWeighted(2), optim.Clip(0.2)}},
}

// training is a network in the middle of a recipe.
type training struct {
	Model      *network
	Optimizers []*optim.Optimizer
	Average    *optim.Average[*network]

	run func(from, to int)
}

func (c recipe) start(t *testing.T, r rank) *training {
	m := newNetwork(t, r.rng())
	tr, params := &training{Model: m}, nn.Params(m)
	groups := [][]*tensor.Variable{params}
	if c.groups {
		groups = [][]*tensor.Variable{params[:3], params[3:]}
	}
	for i, group := range groups {
		switch rate, opts := 0.05/float64(1+i), r.options(m, c.options...); {
		case c.rule != nil:
			tr.Optimizers = append(tr.Optimizers, optim.New(c.rule, group, rate, opts...))
		default: // an epsilon that is too small magnifies the rounding of gradients near 0
			tr.Optimizers = append(tr.Optimizers, optim.NewAdamW(group, rate, append(opts, optim.Epsilon(1e-2))...))
		}
	}
	if c.ema {
		tr.Average = optim.NewAverage(m, tr.Optimizers[0], 0.5)
	}
	forward := block
	if c.applied {
		forward = engine.Compile(r.e, block, engine.DefaultMode(engine.Captured)).Apply
	}
	if inner := forward; c.checkpointed {
		forward = func(s *tensor.Scope, in blockInput) *tensor.Tensor {
			return checkpoint.Run(s, func(s *tensor.Scope) *tensor.Tensor { return inner(s, in) })
		}
	}
	var opts []engine.FuncOption
	if c.mixed {
		opts = append(opts, engine.MixedPrecision())
	}
	step := engine.Compile(r.e, func(s *tensor.Scope, b batch) struct{} {
		switch loss := m.loss(s, b, forward); {
		case c.groups:
			grads := s.Grad(loss, params...)
			tr.Optimizers[0].StepWeighted(s, grads[:3], b.counted())
			tr.Optimizers[1].StepWeighted(s, grads[3:], b.counted())
		case c.weighted:
			tr.Optimizers[0].MinimizeWeighted(s, loss, b.counted())
		default:
			tr.Optimizers[0].Minimize(s, loss)
		}
		if c.ema {
			tr.Average.Update(s)
		}
		return struct{}{}
	}, opts...)
	tr.run = func(from, to int) {
		for i := from; i < to; i++ {
			if c.mixed { // the second step overflows, just as it would complete an update
				require.NoError(t, step.LossScale().Store(tensor.Scalar(map[bool]float32{false: 256, true: 1 << 24}[i == 1])))
			}
			b := batchAt(i, c.weighted)
			_, err := step.Call(r.ctx, batch{r.own(b.IDs), r.own(b.Labels)})
			require.NoError(t, err)
		}
	}
	return tr
}

func (c recipe) followsOneProcess(t *testing.T, r rank) {
	const steps = 7 // which ends in the middle of accumulating
	tr := c.start(t, r)
	tr.run(0, steps)
	got := valuesOf(t, tr)
	assertEqualOnAllRanks(t, got)
	if r.Rank() > 0 {
		return
	}
	reference := c.start(t, r.alone())
	first := valuesOf(t, reference.Model)
	reference.run(0, steps)
	tolerance := 2e-5
	if c.mixed {
		tolerance = 1e-3 // float16 has 11 bits
	}
	assert.Less(t, distance(valuesOf(t, reference), got), tolerance)
	assert.Greater(t, distance(first, got), 1e-2, "nothing was learnt")
}

func TestParallelTraining(t *testing.T) {
	if os.Getenv("REPRISE_TEST_LONG") != "1" {
		t.Skip("set REPRISE_TEST_LONG=1")
	}
	job := func(t *testing.T, w *dist.World, dir string) {
		e := enginetest.Open(t, "cpu")
		for _, s := range spreads {
			for _, mode := range []engine.Mode{engine.Captured, engine.Eager} {
				r, prefix := rank{w, e, engine.WithMode(t.Context(), mode), s.spread, dir}, fmt.Sprint(s.name, " ", mode, ": ")
				for _, c := range recipes {
					t.Run(prefix+c.name, func(t *testing.T) { c.followsOneProcess(t, r) })
				}
				for _, c := range checks {
					t.Run(prefix+c.name, func(t *testing.T) { c.run(t, r) })
				}
			}
			r := rank{w, e, t.Context(), s.spread, dir}
			t.Run(s.name+": sending overlaps the backward pass", func(t *testing.T) { sendingOverlaps(t, r) })
		}
		t.Run("ranks have unequal numbers of chunks", func(t *testing.T) { unevenChunks(t, rank{w, e, t.Context(), optim.Sharded, dir}) })
		t.Run("accumulation sends once", func(t *testing.T) { accumulationSendsOnce(t, rank{w, e, t.Context(), optim.DataParallel, dir}) })
	}
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		if l.Name == "mpich" { // nothing here depends on the library
			l.Run(t, 3, job)
		}
	})
}
