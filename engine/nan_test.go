package engine_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/checkpoint"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/gpt"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/tensor"
)

var notANumber = float32(math.NaN())

// line is a position that a test learns from the runtime.
type line string

// at notes the line that it is called on, and returns t.
func (l *line) at(t T) T {
	_, file, number, _ := runtime.Caller(1)
	*l = line(fmt.Sprintf("%s:%d", filepath.Base(file), number))
	return t
}

// findingNaN runs a test on each device in each mode. The modes share an engine, and so its shaders.
func findingNaN(t *testing.T, test func(t *testing.T, e *engine.Engine, ctx context.Context)) {
	enginetest.Devices(t, func(t *testing.T, open opens) {
		e := open(engine.FindNaN())
		for _, mode := range enginetest.AllModes {
			t.Run(mode.String(), func(t *testing.T) { test(t, e, engine.WithMode(t.Context(), mode)) })
		}
	})
}

func nanError(t *testing.T, err error) *engine.NaNError {
	t.Helper()
	found, ok := errors.AsType[*engine.NaNError](err)
	require.True(t, ok, "the error is %v", err)
	return found
}

func positive(x T) T { return x.Greater(tensor.FullLike(x, 0)) }

func TestFindNaN(t *testing.T) {
	findingNaN(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		t.Run("names the first op whose NaN gets out", func(t *testing.T) { namesTheFirstOp(ctx, t, e) })
		t.Run("names what a NaN came in with", func(t *testing.T) { namesTheSource(ctx, t, e) })
		t.Run("lets a cache hold NaNs where it is unwritten", func(t *testing.T) { sparesACache(ctx, t, e) })
	})
}

func namesTheFirstOp(ctx context.Context, t *testing.T, e *engine.Engine) {
	var l line
	root := engine.Compile(e, func(_ scope, x T) T { return l.at(x.Abs().AddScalar(-1).Sqrt()) })
	length := engine.Compile(e, func(_ scope, x T) T { return l.at(x.Mul(x).Sqrt()) })
	cases := []struct {
		name     string
		fn       func(s scope, x T) T // of −1, 0, 1 and 4
		op       string               // empty if there is no error
		gradient bool
	}{
		{name: "the earlier of two", op: "Sqrt", fn: func(_ scope, x T) T {
			first := l.at(x.Neg().Sqrt())
			return x.Log().Add(first).Sum()
		}},
		{name: "not one that a Where drops", op: "Sqrt", fn: func(_ scope, x T) T {
			masked := x.Log()
			return tensor.Where(positive(x), masked, l.at(x.Sqrt()))
		}},
		{name: "not one in a row that is sliced away", op: "Sqrt", fn: func(_ scope, x T) T {
			upper := x.Log().Reshape(2, 2)
			lower := l.at(x.Neg().Sqrt()).Reshape(2, 2)
			return upper.Add(lower).MatMul(x.Reshape(2, 2)).Slice(0, 1, 2)
		}},
		{name: "a composite, by its own name", op: "Softmax", fn: func(_ scope, x T) T {
			return l.at(x.AddScalar(math.Inf(-1)).Softmax(0))
		}},
		{name: "a gradient", op: "Sqrt", gradient: true, fn: func(_ scope, x T) T {
			y := l.at(x.Mul(x).Sqrt())
			return tensor.Grad(y.Mul(y).Sum(), x)[0]
		}},
		{name: "in a block", op: "Sqrt", fn: func(s scope, x T) T { return root.Apply(s, x).Sum() }},
		{name: "in a block's gradient, under a checkpoint", op: "Sqrt", gradient: true, fn: func(s scope, x T) T {
			y := checkpoint.Run(s, func(s scope) T { return length.Apply(s, x) })
			return tensor.Grad(y.Mul(y).Sum(), x)[0]
		}},
		{name: "a recomputed value", op: "Log", fn: func(s scope, x T) T {
			y := checkpoint.Run(s, func(scope) T { return l.at(x.Log()).Mul(x) })
			return tensor.Grad(y.Sum(), x)[0]
		}},
		{name: "of random numbers", op: "Log", fn: func(s scope, _ T) T { return l.at(s.Uniform(4).AddScalar(-2).Log()) }},
		{name: "none if it is masked", fn: func(_ scope, x T) T { return tensor.Where(positive(x), x.Log(), x) }},
		{name: "none for an infinity", fn: func(_ scope, x T) T { return x.Abs().Log() }},
	}
	for _, c := range cases {
		calls := tensor.NewVariable(scalar(0))
		random := e.RandomState()
		_, err := engine.Compile(e, func(s scope, x T) T {
			calls.Set(s, calls.Get(s).AddScalar(1))
			return c.fn(s, x)
		}).Call(ctx, vec(-1, 0, 1, 4))
		if c.op == "" {
			require.NoError(t, err, c.name)
			assert.Equal(t, []float32{1}, value(t, calls), c.name)
			continue
		}
		want := engine.Op{Name: c.op, Position: string(l), Gradient: c.gradient}
		assert.Equal(t, want, nanError(t, err).Op, c.name)
		require.EqualError(t, err, want.String()+" made a NaN", c.name)
		assert.Equal(t, []float32{0}, value(t, calls), c.name)
		assert.Equal(t, random, e.RandomState(), c.name)
		root.Reset() // so that each is traced again, and notes its line
		length.Reset()
	}
}

func namesTheSource(ctx context.Context, t *testing.T, e *engine.Engine) {
	var l line
	w, sum := tensor.NewParam(vec(1, 2)), tensor.NewVariable(vec(0, 0))
	f := engine.Compile(e, func(s scope, in pair) none {
		sum.Set(s, l.at(in.X.Log().Add(in.Y).Add(w.Get(s))))
		return none{}
	})
	_, err := f.Call(ctx, pair{vec(-1, 1), vec(1, notANumber)})
	require.EqualError(t, err, string(l)+": Add: a NaN came in with the input Y")

	require.NoError(t, w.Store(vec(1, notANumber)))
	_, err = f.Call(ctx, pair{vec(1, 1), vec(1, 1)})
	require.EqualError(t, err, string(l)+": Variable.Get: a NaN came in with a variable float32[2]")
	assert.Same(t, w, nanError(t, err).Variable)
	assert.Equal(t, []float32{0, 0}, value(t, sum))

	table := vec(notANumber, 1)
	_, err = engine.Compile(e, func(_ scope, x T) T { return l.at(x.Add(table)) }).Call(ctx, vec(1, 2))
	require.EqualError(t, err, string(l)+": Add: a NaN came in with a constant")
}

func sparesACache(ctx context.Context, t *testing.T, e *engine.Engine) {
	var l line
	cache := tensor.NewVariable(tensor.Full(tensor.Float32, math.NaN(), 1, 1, 4, 4))
	step := engine.Compile(e, func(s scope, in pair) T {
		key := l.at(in.X.Log()).Reshape(1, 1, 1, 4)
		cache.Set(s, cache.Get(s).UpdateSlice(2, in.Y, key))
		return nn.Attention(key, cache.Get(s), cache.Get(s), nn.KeyLength(in.Y.AddScalar(1)))
	})
	assert.Equal(t, []float32{0, 0, 0, 0}, floats(t, call(ctx, t, step, pair{vec(1, 1, 1, 1), tensor.Scalar(0)})))
	_, err := step.Call(ctx, pair{vec(1, 1, 1, -1), tensor.Scalar(1)})
	require.EqualError(t, err, string(l)+": Log made a NaN")
	assert.True(t, math.IsNaN(float64(value(t, cache)[4])), "the second slot is still unwritten")
}

func TestFindNaNJudgesWhatRemainsOfSeveralUpdates(t *testing.T) {
	e := enginetest.Open(t, "cpu", engine.FindNaN())
	for _, mode := range enginetest.AllModes {
		var l line
		ctx, cache := engine.WithMode(t.Context(), mode), tensor.NewVariable(tensor.Full(tensor.Float32, math.NaN(), 4))
		f := engine.Compile(e, func(s scope, in pair) none {
			cache.Set(s, cache.Get(s).UpdateSlice(0, tensor.Scalar(0), l.at(in.X.Log())).UpdateSlice(0, in.Y, in.X))
			return none{}
		})
		_, err := f.Call(ctx, pair{vec(-1, 1), tensor.Scalar(1)})
		require.EqualError(t, err, string(l)+": Log made a NaN")
		call(ctx, t, f, pair{vec(-1, 1), tensor.Scalar(0)})
		assert.Equal(t, []float32{-1, 1}, value(t, cache)[:2])
	}
}

func TestFindNaNFollowsARunningSumOnlyForwards(t *testing.T) {
	var l line
	_, err := engine.Compile(enginetest.Open(t, "cpu", engine.FindNaN()), func(_ scope, x T) T {
		beyond := x.Log()
		return tensor.Concat(0, l.at(x.Sqrt()), tensor.Ones(5), beyond).CumSum(0).Slice(0, 5, 6)
	}).Call(t.Context(), vec(-1))
	assert.Equal(t, engine.Op{Name: "Sqrt", Position: string(l)}, nanError(t, err).Op)
}

func TestFindNaNFailsAnEagerRead(t *testing.T) {
	var l line
	err := engine.Run(t.Context(), enginetest.Open(t, "cpu", engine.FindNaN()), func(s scope) error {
		x := l.at(s.Uniform(3).AddScalar(-2).Sqrt())
		if found, err := x.IsNaN().Any().Item(); err != nil || found != 1 {
			return fmt.Errorf("testing for NaN gave %v and %w", found, err)
		}
		_, err := x.Sum().Item()
		return err
	})
	assert.Equal(t, engine.Op{Name: "Sqrt", Position: string(l)}, nanError(t, err).Op)
}

func TestFindNaNLetsMixedPrecisionDropAStep(t *testing.T) {
	for _, mode := range enginetest.AllModes {
		w := tensor.NewParam(tensor.From([]float32{1, 1}, 2, 1))
		opt := optim.NewSGD([]*tensor.Variable{w}, 1)
		step := engine.Compile(enginetest.Open(t, "cpu", engine.FindNaN()), func(s scope, x T) T {
			loss := x.MatMul(w.Get(s)).Scale(1e6).Sum() // its gradient is Inf in 16 bits, and 0 × Inf is NaN
			opt.Minimize(s, loss)
			return loss
		}, engine.MixedPrecision(), engine.DefaultMode(mode))
		assert.Equal(t, []float32{1e6}, floats(t, call(t.Context(), t, step, tensor.From([]float32{0, 1}, 1, 2))))
		assert.Equal(t, []float32{1, 1}, value(t, w))
	}
}

func TestFindNaNFromTheEnvironment(t *testing.T) {
	logarithm := func(_ scope, x T) T { return x.Log() }
	for text, finds := range map[string]bool{"1": true, "True": true, "0": false, "": false} {
		t.Setenv("REPRISE_FIND_NAN", text)
		_, err := engine.Compile(enginetest.Open(t, "cpu"), logarithm, engine.BorrowResults()).Call(t.Context(), vec(-1))
		assert.Equal(t, finds, err != nil, "%q gave %v", text, err)
	}
	t.Setenv("REPRISE_FIND_NAN", "maybe")
	_, err := engine.Open(engine.Device("cpu"))
	require.EqualError(t, err, `REPRISE_FIND_NAN is "maybe"; set it to 1 or 0`)
}

func TestFindNaNThroughATrainingStep(t *testing.T) {
	config := gpt.Config{Tokens: 4, Length: 4, Width: 8, Layers: 1, Heads: 2}
	train := func(mode engine.Mode, opts ...engine.Option) (*gpt.Model, func(tokens ...int) (T, error)) {
		model := gpt.New(rand.New(rand.NewPCG(1, 2)), config)
		opt := optim.NewAdamW(nn.Params(model), 0.1)
		step := engine.Compile(enginetest.Open(t, "cpu", opts...), func(s scope, text T) T {
			loss := model.Loss(s, text)
			opt.Minimize(s, loss)
			return loss
		}, engine.DefaultMode(mode))
		return model, func(tokens ...int) (T, error) { return step.Call(t.Context(), tensor.From(tokens, 1, len(tokens))) }
	}
	for _, mode := range []engine.Mode{engine.Eager, engine.Captured} {
		plain, plainStep := train(mode)
		model, step := train(mode, engine.FindNaN())
		for _, step := range []func(...int) (T, error){plainStep, step} {
			_, err := step(0, 1, 2, 3)
			require.NoError(t, err)
		}
		assert.Equal(t, value(t, plain.Tokens.Weight), value(t, model.Tokens.Weight), "the option changes no bit")

		table := value(t, model.Tokens.Weight)
		table[3*config.Width] = notANumber
		require.NoError(t, model.Tokens.Weight.Store(tensor.From(table, config.Tokens, config.Width)))
		_, err := step(0, 1, 2, 0)
		require.NoError(t, err, "the last token's row is not read")
		head := value(t, model.Head.Weight)
		_, err = step(0, 3, 2, 0)
		assert.Same(t, model.Tokens.Weight, nanError(t, err).Variable)
		assert.Equal(t, "Embedding.Forward", nanError(t, err).Op.Name)
		assert.Equal(t, head, value(t, model.Head.Weight))
	}
}

func TestFindNaNFollowsEveryKindOfOp(t *testing.T) {
	e, index := enginetest.Open(t, "cpu", engine.FindNaN()), tensor.From([]int{0, 0, 1, 0}, 2, 2)
	for name, op := range map[string]func(x T) T{
		"16 bits": func(x T) T { return x.Cast(tensor.Float16).Exp().MatMul(x.Cast(tensor.Float16)) },
		"joins":   func(x T) T { return tensor.Concat(0, tensor.Ones(1, 2), x, tensor.Zeros(0, 2)).Pad(1, 1, 1) },
		"scan":    func(x T) T { return x.CumSum(0).Slice(0, 1, 2) },
		"gather":  func(x T) T { return x.Gather(0, index).Prod() },
		"scatter": func(x T) T { return tensor.Grad(x.Gather(0, index).Square().Sum(), x)[0] },
		"window": func(x T) T {
			return tensor.Grad(nn.AvgPool2D(x.Reshape(1, 1, 2, 2), 2, 2).Square().Sum(), x)[0]
		},
		"attention": func(x T) T {
			x = x.Reshape(1, 1, 2, 2)
			return tensor.Grad(nn.Attention(x, x, x, nn.Causal()).Sum(), x)[0]
		},
	} {
		var l line
		_, err := engine.Compile(e, func(_ scope, x T) T { return op(l.at(x.Sqrt())) }).Call(t.Context(), tensor.From([]float32{-1, 1, 4, 9}, 2, 2))
		assert.Equal(t, engine.Op{Name: "Sqrt", Position: string(l)}, nanError(t, err).Op, name)
	}
}
