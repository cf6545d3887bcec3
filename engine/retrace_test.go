package engine_test

import (
	"context"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/nn/weights"
	"github.com/reprise/reprise/tensor"
)

// captured compiles a function on the CPU, whatever REPRISE_MODE says.
func captured[In, Out any](t *testing.T, fn func(scope, In) Out, opts ...engine.FuncOption) *engine.Func[In, Out] {
	return engine.Compile(enginetest.Open(t, "cpu"), fn, append(opts, engine.DefaultMode(engine.Captured))...)
}

func TestASignatureIsTracedAgainAtGrowingIntervals(t *testing.T) {
	for name, test := range map[string]struct {
		opts []engine.FuncOption
		want []int
	}{
		"by default": {nil, []int{1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 768}},
		"TraceOnce":  {[]engine.FuncOption{engine.TraceOnce()}, []int{1}},
	} {
		var traced []int
		calls := 0
		f := captured(t, func(_ scope, x T) T { traced = append(traced, calls); return x.Neg() }, test.opts...)
		for calls = 1; calls <= 800; calls++ {
			call(t.Context(), t, f, scalar(1))
		}
		assert.Equal(t, test.want, traced, name)
		assert.Equal(t, int64(1), f.Stats().Compiles, name)
	}
}

func TestAChangedValueFailsTheCallAndChangesNothing(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	var a, b *tensor.Variable
	pick := func(later bool, x, y T) (T, T) {
		if later {
			return y, x
		}
		return x, y
	}
	for name, test := range map[string]struct {
		fn   func(s scope, x T, later bool) T
		want string
	}{
		"a number": {func(_ scope, x T, later bool) T {
			return x.Scale(map[bool]float64{false: 2, true: 3}[later]).AddScalar(3)
		}, "a number was 2 and is now 3"},
		"a tensor": {func(_ scope, x T, later bool) T {
			y, _ := pick(later, vec(1, 2), vec(1, 3))
			return x.Add(y)
		}, "a tensor that it closes over has other values"},
		"numbers from a generator": {func(_ scope, x T, _ bool) T { return x.Add(tensor.Normal(rng, 2)) }, "has other values"},
		"a variable": {func(s scope, x T, later bool) T {
			y, _ := pick(later, a.Get(s), b.Get(s))
			return x.Add(y)
		}, "another variable"},
		"two variables that change places": {func(s scope, _ T, later bool) T {
			y, z := pick(later, a.Get(s), b.Get(s))
			return y.Sub(z)
		}, "Sub has other operands"},
		"the order of a result's parts": {func(s scope, x T, later bool) T {
			y, z := pick(later, x, a.Get(s))
			return tensor.Concat(0, y, z)
		}, "Concat has other operands"},
		"a position": {func(_ scope, x T, later bool) T {
			y, _ := pick(later, x.Select(0, 0), x.Select(0, 1))
			return y
		}, "Slice has other operands"},
		"a branch": {func(_ scope, x T, later bool) T {
			y, _ := pick(later, x.Exp(), x.Tanh())
			return y
		}, "a new op, Tanh"},
		"a number before many doublings": {func(_ scope, x T, later bool) T {
			y, _ := pick(later, x.Scale(2), x.Scale(3))
			for range 100 {
				y = y.Add(y)
			}
			return y
		}, "a number was 2 and is now 3"},
	} {
		t.Run(name, func(t *testing.T) {
			a, b = tensor.NewVariable(vec(1, 2)), tensor.NewVariable(vec(3, 4))
			count, later := tensor.NewVariable(scalar(0)), false
			f := captured(t, func(s scope, x T) T {
				count.Set(s, count.Get(s).AddScalar(1))
				return test.fn(s, x, later)
			})
			call(t.Context(), t, f, vec(1, 2))
			later = true
			for range 2 { // the third call would not be traced, had the second passed
				_, err := f.Call(t.Context(), vec(1, 2))
				var changed *tensor.Error
				require.ErrorAs(t, err, &changed)
				assert.Contains(t, changed.Position, "retrace_test.go:")
				assert.ErrorContains(t, err, test.want)
			}
			assert.Equal(t, []float32{1}, value(t, count))
		})
	}
}

func TestAChangeInABlockOrAGradientRuleIsFound(t *testing.T) {
	e, factor := enginetest.Open(t, "cpu"), 2.0
	ctx := engine.WithMode(t.Context(), engine.Captured)
	reversed := func(x T) T {
		return tensor.WithGrad(x, func(g, _ T, _ []T) []T { return []T{g.Scale(-factor)} }, x)
	}
	inBlock := func(fn func(scope, T) T) func() error {
		block := engine.Compile(e, fn, engine.DefaultMode(engine.Captured))
		return func() error {
			return engine.Run(ctx, e, func(s scope) error {
				x := s.Uniform(2)
				_, err := tensor.Grad(block.Apply(s, x).Sum(), x)[0].Sum().Item()
				return err
			})
		}
	}
	whole := engine.Compile(e, func(_ scope, x T) T { return tensor.Grad(reversed(x).Sum(), x)[0] })
	for name, run := range map[string]func() error{
		"a rule":            func() error { _, err := whole.Call(ctx, vec(1)); return err },
		"a block":           inBlock(func(_ scope, x T) T { return x.Scale(factor) }),
		"a rule in a block": inBlock(func(_ scope, x T) T { return reversed(x) }),
	} {
		factor = 2
		for range 3 {
			require.NoError(t, run(), name)
		}
		factor = 3
		assert.ErrorContains(t, run(), "the function no longer does what was compiled", name)
	}
}

func TestATraceThatDiffersOnlyInOrderPasses(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	heads := map[int]*nn.Linear{}
	for i := range 5 {
		heads[i] = nn.NewLinear(rng, 3, i+1)
	}
	opt, total := optim.NewAdamW(nn.Params(heads), 0.01, optim.Clip(1)), tensor.NewVariable(scalar(0))
	f := captured(t, func(s scope, x T) T {
		loss, product := scalar(0), scalar(1)
		var parts []T
		for i, head := range heads {
			y := head.Forward(s, x.Add(s.Normal(3))).Scale(float64(i + 1))
			loss, product, parts = loss.Sub(y.Sum()), product.Mul(y.Tanh().Mean()), append(parts, y)
			total.Set(s, total.Get(s).Add(y.Max()))
		}
		loss = loss.Add(product).Add(tensor.Concat(0, parts...).Square().Mean())
		opt.Minimize(s, loss)
		return loss
	}, engine.Verify())
	for range 20 {
		call(t.Context(), t, f, vec(1, 2, 3))
	}
}

func TestAnEqualTensorIsNoChange(t *testing.T) {
	var table T
	double := captured(t, func(_ scope, x T) T { return x.Add(x) })
	f := captured(t, func(_ scope, x T) T { return x.Add(table.Sum()) }, engine.Verify())
	for range 3 {
		table = call(t.Context(), t, double, tensor.Ones(4096))
		assert.Equal(t, []float32{8193}, floats(t, call(t.Context(), t, f, scalar(1))))
	}
}

func TestWhatWouldHappenOnlyOnceFailsTheTrace(t *testing.T) {
	e, v := enginetest.Open(t, "cpu"), tensor.NewParam(scalar(1))
	ctx := engine.WithMode(t.Context(), engine.Captured)
	opt, other := optim.NewAdamW([]*tensor.Variable{v}, 0.1), engine.Compile(e, triple)
	model, path := map[string]*tensor.Variable{"v": v}, filepath.Join(t.TempDir(), "v.safetensors")
	require.NoError(t, weights.Save(path, model))
	for name, test := range map[string]struct {
		misuse func() error
		want   string
	}{
		"Load":         {func() error { _, err := v.Load(); return err }, "use Get"},
		"Store":        {func() error { return v.Store(scalar(2)) }, "use Set"},
		"the rate":     {func() error { return opt.Rate().Store(scalar(2)) }, "use Set"},
		"Call":         {func() error { _, err := other.Call(ctx, scalar(1)); return err }, "use Apply"},
		"Start":        {func() error { _, err := other.Start(ctx, scalar(1)).Wait(); return err }, "use Apply"},
		"Run":          {func() error { return engine.Run(ctx, e, func(scope) error { return nil }) }, "use the scope"},
		"Clone":        {func() error { _, err := nn.Clone(model); return err }, "use Get"},
		"weights.Save": {func() error { return weights.Save(path, model) }, "use Get"},
		"weights.Load": {func() error { return weights.Load(path, model) }, "use Set"},
	} {
		var inner error
		_, err := engine.Compile(e, func(_ scope, x T) T { inner = test.misuse(); return x }).Call(ctx, scalar(1))
		assert.ErrorContains(t, inner, test.want, name)
		assert.ErrorContains(t, err, test.want, "%s, whose error was dropped", name)
		assert.Equal(t, []float32{1}, value(t, v), name)
	}
}

func TestATraceMayInitialiseAVariableAndOthersMayLoadMeanwhile(t *testing.T) {
	shared := tensor.NewVariable(scalar(5))
	var own *tensor.Variable
	f := captured(t, func(s scope, x T) T {
		if own == nil {
			own = tensor.NewVariable(scalar(0))
			assert.NoError(t, own.Store(scalar(2)))
		}
		var wg sync.WaitGroup
		wg.Go(func() {
			_, err := shared.Load()
			assert.NoError(t, err)
		})
		wg.Wait()
		return x.Mul(own.Get(s))
	})
	for range 2 {
		assert.Equal(t, []float32{6}, floats(t, call(t.Context(), t, f, scalar(3))))
	}
}

func TestAnEagerCallCannotReadBehindItsOwnSet(t *testing.T) {
	e, v := enginetest.Open(t, "cpu"), tensor.NewVariable(scalar(1))
	get := engine.Compile(e, func(s scope, _ none) T { return v.Get(s) })
	inMode := func(m engine.Mode) func() error {
		return func() error { _, err := get.Call(engine.WithMode(context.Background(), m), none{}); return err }
	}
	for name, read := range map[string]func() error{
		"Load":          func() error { _, err := v.Load(); return err },
		"Save":          func() error { return weights.Save(filepath.Join(t.TempDir(), "v"), []*tensor.Variable{v}) },
		"a replay":      inMode(engine.Captured),
		"an eager call": inMode(engine.Eager),
	} {
		require.NoError(t, engine.Run(t.Context(), e, func(s scope) error {
			assert.NoError(t, read(), name)
			v.Set(s, scalar(2))
			assert.ErrorContains(t, read(), "would see the old value", name)
			return nil
		}))
		assert.NoError(t, read(), name)
	}
}

func TestAStoreIsNotLostBehindAnEagerSet(t *testing.T) {
	v := tensor.NewVariable(scalar(1))
	err := engine.Run(t.Context(), enginetest.Open(t, "cpu"), func(s scope) error {
		v.Set(s, scalar(2))
		return v.Store(scalar(3))
	})
	require.ErrorContains(t, err, "has Set this variable")
	assert.Equal(t, []float32{1}, value(t, v))
}
