package engine_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/tensor"
)

func named(s scope, name string, fn func() T) (out T) {
	s.Named(name, func() { out = fn() })
	return out
}

func pick(x T) T { return x.Gather(0, x.Cast(tensor.Int32)) }

func TestFailuresSayTheScopesName(t *testing.T) {
	e := enginetest.Open(t, "cpu", engine.FindNaN())
	for name, c := range map[string]struct {
		op    func(T) T
		input T
		want  string
	}{
		"a wrong op":               {func(x T) T { return x.Reshape(3) }, vec(1, 2), "Reshape"},
		"an index":                 {pick, vec(0, 5), "Gather: index 5 is out of range"},
		"an index of free tensors": {func(x T) T { return x.Add(pick(vec(0, 5))) }, vec(1, 2), "Gather: index 5 is out of range"},
		"a NaN":                    {(*tensor.Tensor).Log, vec(1, -1), "Log made a NaN"},
	} {
		inner := func(s scope, x T) T { return named(s, "inner", func() T { return c.op(x) }) }
		for _, mode := range enginetest.AllModes {
			ctx := engine.WithMode(t.Context(), mode)
			block := engine.Compile(e, inner, engine.DefaultMode(mode))
			for how, body := range map[string]func(scope, T) T{"direct": inner, "applied": block.Apply} {
				t.Run(fmt.Sprint(name, "/", mode, "/", how), func(t *testing.T) {
					// The second name must not get the first one's plan.
					for _, outer := range []string{"first", "second"} {
						want := fmt.Sprintf(`named_test\.go:\d+ \(%s/inner\): %s`, outer, c.want)
						fn := func(s scope, x T) T { return named(s, outer, func() T { return body(s, x) }) }
						_, err := engine.Compile(e, fn).Call(ctx, c.input)
						assert.Regexp(t, want, err)
						_, err = engine.Compile(e, fn, engine.DefaultMode(engine.Eager)).Call(t.Context(), c.input)
						assert.Regexp(t, want, err, "in an eager scope")
					}
				})
			}
		}
	}
}

func TestAGradientHasItsOpsName(t *testing.T) {
	e := enginetest.Open(t, "cpu", engine.FindNaN())
	for _, outer := range enginetest.AllModes {
		root := engine.Compile(e, func(_ scope, x T) T { return x.Sqrt() })
		_, err := engine.Compile(e, func(s scope, x T) T {
			y := named(s, "root", func() T { return root.Apply(s, x) })
			return tensor.Grad(y.Scale(0).Sum(), x)[0]
		}, engine.DefaultMode(outer)).Call(t.Context(), vec(0, 1))
		assert.Regexp(t, `named_test\.go:\d+ \(root\): gradient of Sqrt made a NaN`, err, outer)
	}
}

func TestANameEndsWithItsFunction(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		_, err := engine.Compile(e, func(s scope, x T) T {
			_, err := tensor.Try(func() T { return named(s, "ended", func() T { return x.Reshape(3) }) })
			assert.ErrorContains(t, err, "(ended)")
			return x.Reshape(4)
		}).Call(ctx, vec(1, 2))
		assert.Regexp(t, `^named_test\.go:\d+: Reshape`, err)
	})
}

func TestExplainSaysEachNameOnce(t *testing.T) {
	f := engine.Compile(enginetest.Open(t, "cpu"), func(s scope, x T) T {
		for _, name := range []string{"a", "b"} {
			x = named(s, name, func() T { return x.Exp().Exp() })
		}
		return x
	})
	x, err := f.Explain(t.Context(), vec(1, 2))
	require.NoError(t, err)
	require.Len(t, x.Kernels, 1)
	assert.Regexp(t, `^\[named_test\.go:\d+ \(a\): Exp named_test\.go:\d+ \(b\): Exp\]$`, fmt.Sprint(x.Kernels[0].Ops))
}

func TestAnExportedFunctionKeepsItsNames(t *testing.T) {
	e := enginetest.Open(t, "cpu")
	f := engine.Compile(e, func(s scope, x T) T { return named(s, "stored", func() T { return pick(x) }) })
	g := imported[T, T](t, e, loaded(t, exported(t, nil, f.Entry("f", vec(0, 0)))), "f")
	for _, mode := range enginetest.AllModes {
		_, err := engine.Compile(e, func(s scope, x T) T {
			return named(s, "caller", func() T { return g.Apply(s, x) })
		}, engine.DefaultMode(mode)).Call(t.Context(), vec(0, 5))
		assert.Regexp(t, `named_test\.go:\d+ \(stored\) \(caller\): Gather`, err, mode)
	}
}
