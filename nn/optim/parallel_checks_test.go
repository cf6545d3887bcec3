package optim_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/dist"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/mpitest"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/nn/weights"
	"github.com/reprise/reprise/tensor"
)

// checks are what a job tries besides the recipes, with each spread and in each mode.
var checks = []struct {
	name string
	run  func(*testing.T, rank)
}{
	{"buffers become the weighted mean", buffersAreAveraged},
	{"a state that is saved while accumulating resumes, alone too", resumes},
	{"a save or a load fails on all ranks or on none", filesFailTogether},
	{"ranks that use other parameters or rates fail, and change nothing", otherParameters},
	{"steps that would see one rank's gradients are refused", ownGradients},
	{"a model that was in use evaluates as before, and can be cloned and quantised", evaluates},
}

func TestTheOptionsChangeNothingInAWorldOfOne(t *testing.T) {
	r := rank{World: new(dist.World), e: enginetest.Open(t, "cpu"), ctx: t.Context()}
	trained := func(r rank) []float32 {
		tr := recipes[0].start(t, r)
		tr.run(0, 3)
		return valuesOf(t, tr)
	}
	want := trained(r)
	for _, s := range spreads {
		r.spread = s.spread
		assert.Equal(t, want, trained(r), s.name)
	}
}

func run[In any](t *testing.T, r rank, in In, fn func(*tensor.Scope, In) *tensor.Tensor) []float32 {
	t.Helper()
	out, err := engine.Compile(r.e, fn).Call(r.ctx, in)
	require.NoError(t, err)
	return enginetest.Floats(t, out)
}

// Rank k has a weight of k, and data whose mean is k.
func buffersAreAveraged(t *testing.T, r rank) {
	k := float64(r.Rank())
	m := struct {
		Norm            *nn.BatchNorm
		Codebook, Count *tensor.Variable
	}{nn.NewBatchNorm(1), tensor.NewVariable(tensor.Full(tensor.Float32, 10+k, 50, 50)), tensor.NewVariable(tensor.Scalar(7 + r.Rank()))}
	opt := optim.NewSGD(nn.Params(m), 0.1, r.options(m)...)
	run(t, r, tensor.From([]float32{-1, 1}, 2, 1).AddScalar(k), func(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
		m.Codebook.Set(s, m.Codebook.Get(s).Add(x.Mean()))
		m.Count.Set(s, m.Count.Get(s).AddScalar(1+k))
		opt.MinimizeWeighted(s, m.Norm.Forward(s.WithTraining(true), x).Sum(), x.Mean())
		return x
	})
	assertEqualOnAllRanks(t, valuesOf(t, m))
	mean := float64(2*r.Size()-1) / 3 // Σk² / Σk
	assert.InDelta(t, 0.1*mean, valuesOf(t, m.Norm.RunningMean)[0], 1e-6)
	assert.Less(t, distance(enginetest.Floats(t, tensor.Full(tensor.Float32, 10+mean, 2500)), valuesOf(t, m.Codebook)), 1e-5)
	assert.Equal(t, []float32{8}, valuesOf(t, m.Count))
}

func resumes(t *testing.T, r rank) {
	c := recipe{weighted: true, ema: true, options: []optim.Option{optim.AccumulateWeighted(2)}}
	path := filepath.Join(r.dir, "state.safetensors")
	first := c.start(t, r)
	first.run(0, 3)
	require.NoError(t, weights.SaveState(path, first, r.Rank()+3))
	first.run(3, 6)
	want := valuesOf(t, first)
	for _, r := range []rank{r, r.alone()} {
		var done int
		resumed := c.start(t, r)
		require.NoError(t, weights.LoadState(path, resumed, &done))
		resumed.run(done, 6)
		assert.Less(t, distance(want, valuesOf(t, resumed)), 1e-5)
	}
	require.NoError(t, r.Agree(nil)) // before the file is written again
}

func filesFailTogether(t *testing.T, r rank) {
	tr := recipe{}.start(t, r)
	path, other := filepath.Join(r.dir, "good.safetensors"), filepath.Join(r.dir, "other.safetensors")
	require.NoError(t, weights.SaveState(path, tr, 1))
	saved, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, tr.Model.Head.Weight.Store(tensor.Ones(tr.Model.Head.Weight.Shape()...)))
	require.NoError(t, weights.SaveState(other, tr, 1)) // with the same header
	before, last, progress := valuesOf(t, tr), r.Rank() == r.Size()-1, 0

	assert.ErrorContains(t, weights.Save(filepath.Join(r.dir, "no folder", "x"), tr), "no such file")
	assert.ErrorContains(t, weights.SaveState(path, tr, map[bool]any{false: 3, true: make(chan int)}[last]), "JSON cannot store")
	assert.ErrorIs(t, weights.LoadState(path+"x", tr, &progress), fs.ErrNotExist)
	assert.ErrorContains(t, weights.LoadState(map[bool]string{false: path, true: path + "x"}[last], tr, &progress), "no such file")
	assert.ErrorContains(t, weights.LoadState(map[bool]string{false: path, true: other}[last], tr, &progress), "not the same file")
	assert.Equal(t, before, valuesOf(t, tr))
	assert.Zero(t, progress)

	if last { // so it fails in the middle of the file, if the variable is sharded
		tr.Model.Up.Weight.Release()
	}
	if (*exec.Variable)(tr.Model.Up.Weight).Spread() == exec.Sharded {
		assert.ErrorContains(t, weights.Save(path, tr), "was released")
	}
	now, err := os.ReadFile(path)
	require.NoError(t, r.Agree(err))
	assert.Equal(t, saved, now)
}

func otherParameters(t *testing.T, r rank) {
	experts := []*nn.Linear{nn.NewLinear(r.rng(), 4, 4), nn.NewLinear(r.rng(), 4, 4)} // too small to be sharded
	opt := optim.NewSGD(nn.Params(experts), 0.1, r.options(experts)...)
	before := valuesOf(t, experts)
	step := engine.Compile(r.e, func(s *tensor.Scope, expert int) struct{} {
		opt.Minimize(s, experts[expert].Forward(s, tensor.Ones(1, 4)).Sum())
		return struct{}{}
	})
	_, err := step.Call(r.ctx, r.Rank()%2)
	assert.ErrorContains(t, err, "ranks that used other parameters")
	require.NoError(t, opt.Rate().Store(tensor.Scalar(float32(1+r.Rank()))))
	_, err = step.Call(r.ctx, 0)
	assert.ErrorContains(t, err, "ranks that have another learning rate")
	assert.Equal(t, before, valuesOf(t, experts))
}

func TestShardsOfDifferentVariablesAreNeverJoined(t *testing.T) {
	get := func(mode engine.Mode) func(*testing.T, *tensor.Variable) error {
		return func(t *testing.T, v *tensor.Variable) error {
			_, err := engine.Compile(enginetest.Open(t, "cpu"), func(s *tensor.Scope, v *tensor.Variable) *tensor.Tensor {
				return v.Get(s).Sum()
			}).Call(engine.WithMode(t.Context(), mode), v)
			return err
		}
	}
	for name, read := range map[string]func(*testing.T, *tensor.Variable) error{
		"captured": get(engine.Captured),
		"eager":    get(engine.Eager),
		"loaded":   func(_ *testing.T, v *tensor.Variable) error { _, err := v.Load(); return err },
	} {
		t.Run(name, func(t *testing.T) {
			if name != "captured" && os.Getenv("REPRISE_TEST_LONG") != "1" {
				t.Skip("set REPRISE_TEST_LONG=1")
			}
			mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
				l.Run(t, 2, func(t *testing.T, w *dist.World, _ string) {
					m := []*tensor.Variable{tensor.NewParam(tensor.Ones(40, 40)), tensor.NewVariable(tensor.Zeros(40, 40))}
					optim.NewSGD(m[:1], 1, optim.Sharded(w, m))
					err := read(t, m[w.Rank()])
					assert.ErrorIs(t, err, dist.ErrMismatch)
					assert.Regexp(t, "sharded variable 1.*sharded variable 2", err)
					_ = w.Close() // it repeats the error
				})
			})
		})
	}
}

func ownGradients(t *testing.T, r rank) {
	m := nn.NewLinear(r.rng(), 40, 40)
	params := nn.Params(m)
	opt, lone := optim.NewSGD(params, 1, r.options(m)...), optim.NewSGD(params, 1)
	step := func(opt *optim.Optimizer, change func(*tensor.Scope, []*tensor.Tensor) []*tensor.Tensor) error {
		_, err := engine.Compile(r.e, func(s *tensor.Scope, x *tensor.Tensor) struct{} {
			opt.Step(s, change(s, s.Grad(m.Forward(s, x).Sum(), params...)))
			return struct{}{}
		}).Call(r.ctx, tensor.Full(tensor.Float32, float64(r.Rank()), 1, 40))
		return err
	}
	clip := func(_ *tensor.Scope, grads []*tensor.Tensor) []*tensor.Tensor {
		grads, _ = optim.ClipNorm(grads, 1)
		return grads
	}
	before := valuesOf(t, m)
	assert.ErrorContains(t, step(lone, clip), "give it DataParallel or Sharded too")
	assert.ErrorContains(t, step(opt, clip), "ClipNorm saw only this rank's gradients")
	require.NoError(t, step(opt, func(s *tensor.Scope, grads []*tensor.Tensor) []*tensor.Tensor {
		return clip(s, []*tensor.Tensor{r.AllReduce(s, grads[0]), r.AllReduce(s, grads[1])})
	}))
	moved := tensor.From(valuesOf(t, m)).Sub(tensor.From(before)).Square().Sum()
	assert.InDelta(t, 1, enginetest.Floats(t, moved)[0], 1e-5)
}

func evaluates(t *testing.T, r rank) {
	m := newNetwork(t, r.alone().rng())
	b := batchAt(r.Rank(), false)
	passed := engine.Compile(r.e, func(s *tensor.Scope, m *network) *tensor.Tensor { return m.loss(s, b, block) })
	closed := engine.Compile(r.e, func(s *tensor.Scope, b batch) *tensor.Tensor { return m.loss(s, b, block) }, engine.TraceOnce())
	loss := func(out *tensor.Tensor, err error) []float32 {
		require.NoError(t, err)
		return enginetest.Floats(t, out)
	}
	want := loss(passed.Call(r.ctx, m))
	assert.Equal(t, want, loss(closed.Call(r.ctx, b)))

	optim.NewSGD(nn.Params(m), 0.1, r.options(m)...)
	if _, err := closed.Call(r.ctx, b); err != nil {
		assert.ErrorContains(t, err, "was sharded after this function was compiled")
		closed.Reset()
	}
	assert.Equal(t, want, loss(closed.Call(r.ctx, b)))
	clone, err := nn.Clone(m)
	require.NoError(t, err)
	assert.Equal(t, want, loss(passed.Call(r.ctx, m)))
	require.NoError(t, m.Up.Weight.Store(tensor.Zeros(m.Up.Weight.Shape()...)))
	assert.NotEqual(t, want, loss(passed.Call(r.ctx, m)))
	assert.Equal(t, want, loss(passed.Call(r.ctx, clone)))

	quantized := func(v *tensor.Variable) []float32 {
		q, err := nn.Quantize(v, 8)
		require.NoError(t, err)
		return valuesOf(t, q)
	}
	matrix := nn.NewLinear(r.alone().rng(), 64, 17).Weight // whose shards end in the middle of a block
	whole := quantized(matrix)
	optim.NewSGD([]*tensor.Variable{matrix}, 0.1, r.options(matrix)...)
	assert.Equal(t, whole, quantized(matrix))
}

func accumulationSendsOnce(t *testing.T, r rank) {
	const width = 256
	m := nn.NewLinear(r.rng(), width, width)
	opt := optim.NewSGD(nn.Params(m), 0.1, r.options(m, optim.Accumulate(3))...)
	step := engine.Compile(r.e, func(s *tensor.Scope, x *tensor.Tensor) struct{} {
		opt.Minimize(s, m.Forward(s, x).Sum())
		return struct{}{}
	})
	for i := range 6 {
		before := r.e.Work().Downloaded
		_, err := step.Call(r.ctx, tensor.Ones(1, width))
		require.NoError(t, err)
		assert.EqualValues(t, i%3/2, (r.e.Work().Downloaded-before)/(4*width*width), "the gradients that left the device in step %d", i)
	}
}

// planOf returns the plan of a step, which is never run.
func planOf(t *testing.T, r rank, mixed bool, step func(*tensor.Scope)) *plan.Plan {
	var rt *exec.Runtime
	require.NoError(t, engine.Run(r.ctx, r.e, func(s *tensor.Scope) error {
		rt = (*trace.Scope)(s).Runtime()
		return nil
	}))
	scale := tensor.NewVariable(tensor.Ones())
	traced, err := trace.Record(r.ctx, rt, trace.Options{Counters: new(exec.Counters)}, func([]*exec.Variable) trace.Function {
		return func(s *trace.Scope, _ []*trace.Tensor) ([]*trace.Tensor, error) {
			if mixed {
				s.Body().MixPrecision((*exec.Variable)(scale))
			}
			step((*tensor.Scope)(s))
			return nil, nil
		}
	})
	require.NoError(t, err)
	t.Cleanup(traced.Release)
	require.NoError(t, traced.Compile(r.ctx))
	return traced.Planned()
}

// Each of four layers has a bucket to itself. All but the last must be sent before
// a matmul, and none be waited for until the matmuls are over.
func sendingOverlaps(t *testing.T, r rank) {
	const rows, width = 64, 1024
	var layers []*tensor.Variable
	for range 4 {
		layers = append(layers, tensor.NewParam(tensor.Zeros(width, width)))
	}
	input := tensor.NewVariable(tensor.Zeros(rows, width))
	for _, c := range []struct {
		mixed      bool
		accumulate int
	}{{false, 1}, {true, 1}, {true, 2}} {
		opt := optim.NewAdamW(layers, 0.1, r.options(layers, optim.Clip(1), optim.AccumulateWeighted(c.accumulate))...)
		p := planOf(t, r, c.mixed, func(s *tensor.Scope) {
			x := input.Get(s)
			for _, w := range layers {
				x = x.MatMul(w.Get(s)).Tanh()
			}
			opt.MinimizeWeighted(s, x.Square().Mean(), input.Get(s).Sum())
		})
		lastMatMul, early := 0, map[plan.PauseKind]int{}
		for i, step := range p.Steps {
			if step.Kernel.FLOPs() >= 2*rows*width*width {
				lastMatMul = i
			}
		}
		for _, pause := range p.Pauses {
			if x := p.Collectives[pause.Collective]; x.Kind.Sums() && x.Shape.Len() >= width*width && pause.Before <= lastMatMul {
				early[pause.Kind]++
			}
		}
		assert.Equal(t, 3, early[plan.Send], "%+v", c)
		assert.Zero(t, early[plan.Receive], "%+v", c)
	}
}

// One rank's logits are made in chunks, and the others' at once.
func unevenChunks(t *testing.T, r rank) {
	const width, classes = 32, 1 << 18
	q, err := nn.Quantize(tensor.NewVariable(tensor.Ones(classes, width)), 8)
	require.NoError(t, err)
	m := []*nn.Linear{nn.NewLinear(r.rng(), width, width), {Quantized: q, Bias: tensor.NewParam(tensor.Zeros(classes))}}
	opt := optim.NewSGD(nn.Params(m), 1, r.options(m)...)
	rows := map[bool]int{false: 1, true: 129}[r.Rank() == 0]
	run(t, r, tensor.Ones(rows, width), func(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
		opt.Minimize(s, nn.ChunkedCrossEntropy(s, m[1], m[0].Forward(s, x), tensor.Full(tensor.Int32, 0, rows)))
		return x
	})
	assert.InDeltaSlice(t, []float32{1 - 1.0/classes, -1.0 / classes}, valuesOf(t, m[1].Bias)[:2], 1e-6)
}
