package engine_test

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/tensor"
)

func TestTracedTensorsCannotBeReadOrKept(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		var leaked T
		var leakedScope scope
		var readErr error
		call(ctx, t, engine.Compile(e, func(s scope, x T) T {
			leaked, leakedScope = x.Exp(), s
			_, readErr = leaked.Item()
			return x
		}), scalar(1))
		if eager(ctx, t, e) {
			assert.NoError(t, readErr)
		} else {
			assert.ErrorContains(t, readErr, "cannot be read while its function is traced; return it as a result")
		}

		const advice = "belongs to a function that has returned; to keep a value, return it or Set it in a variable"
		_, err := leaked.Item()
		assert.ErrorContains(t, err, advice)
		_, err = engine.Compile(e, func(_ scope, x T) T { return x.Add(leaked) }).Call(ctx, scalar(1))
		assert.ErrorContains(t, err, advice)
		_, err = engine.Compile(e, triple).Call(ctx, leaked)
		assert.ErrorContains(t, err, advice)
		_, err = tensor.Try(func() T { return leakedScope.Uniform() })
		assert.ErrorContains(t, err, advice)
	})
}

func TestAFailedCallLeavesNothingBehind(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		v := tensor.NewVariable(scalar(0))
		var fail func(x T)
		f := engine.Compile(e, func(s scope, x T) T {
			v.Set(s, v.Get(s).AddScalar(1))
			if !s.Tracing() {
				floats(t, s.Uniform(5000))
			}
			fail(x)
			return x.Scale(3)
		}, engine.CompileLimit(1))

		fail = func(T) { panic("mine") }
		assert.PanicsWithValue(t, "mine", func() { _, _ = f.Call(ctx, vec(1, 2)) })
		fail = func(x T) { x.MatMul(tensor.Ones(3, 4)) }
		_, err := f.Call(ctx, vec(1, 2))
		require.ErrorAs(t, err, new(*tensor.Error))
		assert.Regexp(t, `^failure_test.go:\d+: MatMul \[2\] × \[3 4\]: inner sizes 2 and 3 differ$`, err.Error())
		assert.Equal(t, []float32{0}, value(t, v))
		assert.Zero(t, e.RandomState().Calls)
		assert.Empty(t, f.Plans())

		fail = func(T) {}
		assert.Equal(t, []float32{3, 6}, floats(t, call(ctx, t, f, vec(1, 2))))
		assert.Equal(t, []float32{1}, value(t, v))
		assert.Equal(t, ifCompiled(ctx, t, e, 1), f.Stats().Compiles)
	})
}

func TestABadIndexChangesNothing(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		table := tensor.NewParam(tensor.From([]float32{1, 2, 3}, 3, 1))
		f := engine.Compile(e, func(s scope, ids T) T {
			loss := table.Get(s).Take(0, ids).Sum()
			table.Set(s, table.Get(s).Sub(s.Grad(loss, table)[0]))
			return loss
		})
		call(ctx, t, f, tensor.From([]int{0, 1}))
		for want, ids := range map[string]T{"3": tensor.From([]int{0, 3}), "-1": tensor.From([]int{0, -1}), "4294967296": tensor.From([]int64{0, 1 << 32})} {
			_, err := f.Call(ctx, ids)
			require.ErrorAs(t, err, new(*tensor.Error))
			assert.Regexp(t, `^failure_test.go:\d+: Take: index `+want+` is out of range: it must be at least 0 and less than 3$`, err.Error())
			assert.Equal(t, []float32{0, 1, 3}, value(t, table))
		}
		assert.Equal(t, []float32{4}, floats(t, call(ctx, t, f, tensor.From([]int{2, 1}))))
		assert.Equal(t, []float32{0, 0, 2}, value(t, table))
	})
}

func TestACancelledCallChangesNothing(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		v := tensor.NewVariable(scalar(0))
		ctx, cancel := context.WithCancel(ctx)
		f := engine.Compile(e, func(s scope, x T) none { v.Set(s, x); cancel(); return none{} })
		for range 2 { // in the middle, then before it starts
			_, err := f.Call(ctx, scalar(1))
			assert.ErrorIs(t, err, context.Canceled)
			assert.Equal(t, []float32{0}, value(t, v))
		}
	})
}

func TestRunIsATransaction(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open opens) {
		e, v, mine := open(), tensor.NewVariable(scalar(1)), errors.New("mine")
		double := func(then func() error) error {
			return engine.Run(t.Context(), e, func(s scope) error {
				v.Set(s, v.Get(s).Scale(2))
				floats(t, v.Get(s))
				return then()
			})
		}
		require.NoError(t, double(func() error { return nil }))
		assert.Equal(t, []float32{2}, value(t, v))
		require.ErrorIs(t, double(func() error { return mine }), mine)
		assert.Equal(t, []float32{2}, value(t, v))
		storeElsewhere := func() error {
			done := make(chan error)
			go func() { done <- v.Store(scalar(7)) }()
			return <-done
		}
		require.ErrorIs(t, double(storeElsewhere), engine.ErrConflict)
		assert.Equal(t, []float32{7}, value(t, v))
	})
}

func TestAVariableBelongsToOneEngine(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		v := tensor.NewVariable(tensor.Ones(2000))
		get := func(s scope, _ none) T { return v.Get(s) }
		f, other := engine.Compile(e, get), enginetest.Open(t, "cpu")
		result := call(ctx, t, f, none{})
		_, err := engine.Compile(other, get).Call(ctx, none{})
		assert.ErrorContains(t, err, "belongs to the engine that first used it")
		assert.Equal(t, float32(3), floats(t, call(ctx, t, engine.Compile(other, triple), result))[0], "a tensor may cross")

		v.Release()
		_, err = f.Call(ctx, none{})
		assert.ErrorContains(t, err, "the variable was released")
	})
}

func TestReleaseFreesOnlyThatHandle(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		f := engine.Compile(e, triple)
		kept, dropped := call(ctx, t, f, tensor.Ones(4096)), call(ctx, t, f, tensor.Ones(4096))
		derived, before := kept.Sum(), e.Memory().Live
		kept.Release()
		dropped.Release()
		dropped.Release()
		assert.Equal(t, before-4*4096, e.Memory().Live)
		assert.Equal(t, []float32{3 * 4096}, floats(t, derived))
		_, err := f.Call(ctx, dropped)
		assert.ErrorContains(t, err, "the tensor was released")
	})
}

func TestVerifyNamesTheLineThatChanged(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open opens) {
		rate, offset := 0.5, []float32{1, 2}
		var line error
		two := sync.OnceValue(func() T { return scalar(2) })
		f := engine.Compile(open(), func(s scope, x T) T {
			y := x.Add(tensor.From(offset)).Add(s.Uniform(2))
			_, line = tensor.Try(func() T { y = y.Scale(rate); return y.Reshape(-2) })
			return y.Exp().Mul(two())
		}, engine.Verify())
		call(t.Context(), t, f, vec(1, 2))
		call(t.Context(), t, f, vec(3, 4))
		rate = 0.25
		_, err := f.Call(t.Context(), vec(1, 2))
		var changed, want *tensor.Error
		require.ErrorAs(t, err, &changed)
		require.ErrorAs(t, line, &want)
		assert.Equal(t, want.Position, changed.Position)
		assert.ErrorContains(t, err, "a number was 0.5 and is now 0.25")

		rate, offset[1] = 0.5, 3
		_, err = f.Call(t.Context(), vec(1, 2))
		assert.ErrorContains(t, err, "a tensor that it closes over has other values")
	})
}

func TestABudgetsErrorHasOneTypeWhereverItAppears(t *testing.T) {
	e, x := enginetest.Open(t, "cpu"), tensor.Ones(32, 32)
	f := engine.Compile(e, func(_ scope, x T) T { return x.MatMul(x).MatMul(x) }, engine.MemoryBudget(1), engine.DefaultMode(engine.Captured))
	_, called := f.Call(t.Context(), x)
	_, prepared := f.Prepare(t.Context(), x)
	_, explained := f.Explain(t.Context(), x)
	var read error
	require.NoError(t, engine.Run(t.Context(), e, func(s scope) error {
		_, read = tensor.Values[float32](f.Apply(s, x))
		return nil
	}))
	for where, err := range map[string]error{"Call": called, "Prepare": prepared, "Explain": explained, "a read": read} {
		var over *engine.BudgetError
		require.ErrorAs(t, err, &over, where)
		assert.Equal(t, engine.BudgetError{Budget: 1, Least: 32 * 32 * 4}, *over, where)
	}
}
