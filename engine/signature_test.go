package engine_test

import (
	"context"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/tensor"
)

func TestTensorsAreFoundAtAnyDepth(t *testing.T) {
	type nested struct {
		List  []T
		Named map[string]T
		Inner *pair
		Any   any
		Label string
	}
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		f := engine.Compile(e, func(_ scope, in nested) nested {
			return nested{
				List:  []T{in.List[1], nil, in.List[0]},
				Named: map[string]T{"gap": in.Named["a"].Sub(in.Named["b"]), "a": in.Named["a"]},
				Inner: &pair{Y: in.Inner.X}, Any: in.Any.(T).Neg(), Label: in.Label + "!",
			}
		})
		for _, v := range []float32{1, 20} {
			in := nested{[]T{vec(v), vec(2 * v)}, map[string]T{"b": vec(3 * v), "a": vec(7 * v)}, &pair{X: vec(5 * v)}, vec(6 * v), "hi"}
			first := in.List[0]
			out := call(ctx, t, f, in)
			assert.Same(t, first, in.List[0], "the input is not changed")
			for want, got := range map[float32]T{2: out.List[0], 1: out.List[2], 4: out.Named["gap"], 7: out.Named["a"], 5: out.Inner.Y, -6: out.Any.(T)} {
				assert.Equal(t, []float32{want * v}, floats(t, got))
			}
			assert.Nil(t, out.List[1])
			assert.Nil(t, out.Inner.X)
			assert.Equal(t, "hi!", out.Label)
			out.List[0], out.Named["extra"] = nil, nil // the next result is not changed
			assert.Len(t, out.Named, 3)
		}
		assert.Equal(t, ifCompiled(ctx, t, e, 1), f.Stats().Compiles)
	})
}

func TestSignaturesAreComparedExactly(t *testing.T) {
	type input struct {
		Xs    []T
		Vs    []*tensor.Variable
		Rate  float64
		Names []string
		Any   any
		quiet int
	}
	x, v, w := vec(1), tensor.NewVariable(vec(1)), tensor.NewVariable(vec(1))
	enginetest.Devices(t, func(t *testing.T, open opens) {
		e := open()
		for name, tc := range map[string]struct {
			a, b  input
			plans int64
		}{
			"shapes":     {input{Xs: []T{tensor.Ones(2, 3), tensor.Ones(4)}}, input{Xs: []T{tensor.Ones(2), tensor.Ones(3, 4)}}, 2},
			"nils":       {input{Xs: []T{x, nil, x}}, input{Xs: []T{x, x, nil}}, 2},
			"types":      {input{Xs: []T{x}}, input{Xs: []T{x.Cast(tensor.Int32)}}, 2},
			"plain":      {input{Rate: 1}, input{Rate: 2}, 2},
			"zeros":      {input{Rate: 0}, input{Rate: math.Copysign(0, -1)}, 2},
			"unexported": {input{quiet: 1}, input{quiet: 2}, 2},
			"strings":    {input{Names: []string{"ab", "c"}}, input{Names: []string{"a", "bc"}}, 2},
			"interfaces": {input{Any: int32(1)}, input{Any: int64(1)}, 2},
			"aliases":    {input{Vs: []*tensor.Variable{v, v}}, input{Vs: []*tensor.Variable{v, w}}, 2},
			"variables":  {input{Vs: []*tensor.Variable{w, v}}, input{Vs: []*tensor.Variable{v, w}}, 1},
			"NaN":        {input{Rate: math.NaN()}, input{Rate: math.NaN()}, 1},
		} {
			f := engine.Compile(e, func(_ scope, in input) []T { return in.Xs })
			for _, in := range []input{tc.a, tc.b, tc.a, tc.b} {
				for i, out := range call(t.Context(), t, f, in) {
					if in.Xs[i] != nil {
						assert.Equal(t, in.Xs[i].String(), out.String(), name)
					}
				}
			}
			assert.Equal(t, tc.plans, f.Stats().Compiles, name)
		}
	})
}

func TestAFieldThatCannotBeInASignatureIsNamed(t *testing.T) {
	type loop struct{ Next *loop }
	cycle := &loop{}
	cycle.Next = cycle
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		f := engine.Compile(e, func(scope, any) none { return none{} })
		for want, in := range map[string]any{
			"field Hook is a func":                                  struct{ Hook func() }{},
			"field Parts[1].Done is a chan":                         struct{ Parts []any }{[]any{1, struct{ Done chan int }{}}},
			"field hidden is a *tensor.Tensor that is not exported": struct{ hidden T }{vec(1)},
			"field Next.Next.Next nests more than 100 deep":         cycle,
		} {
			_, err := f.Call(ctx, in)
			assert.ErrorContains(t, err, want)
		}
		_, err := engine.Compile(e, func(_ scope, x T) struct{ lost T } { return struct{ lost T }{x} }).Call(ctx, vec(1))
		require.ErrorContains(t, err, "in the result, field lost is a *tensor.Tensor that is not exported")
	})
}

func TestATensorBehindAnUnexportedEmbeddedPointerIsRefused(t *testing.T) {
	type byPointer struct{ *pair }
	type byValue struct{ pair }
	e := enginetest.Open(t, "cpu")
	_, err := engine.Compile(e, func(_ scope, in byPointer) T { return in.X }).Call(t.Context(), byPointer{&pair{X: vec(1)}})
	assert.ErrorContains(t, err, "field pair embeds a pointer to a type that is not exported")
	f := engine.Compile(e, func(_ scope, in byValue) T { return in.X.Sub(in.Y) })
	for _, x := range []float32{10, 20} {
		assert.Equal(t, []float32{x - 1}, floats(t, call(t.Context(), t, f, byValue{pair{vec(x), vec(1)}})))
	}
}

func TestKeysThatPrintAlikeKeepTheirTensors(t *testing.T) {
	f := engine.Compile(enginetest.Open(t, "cpu"), func(_ scope, in map[any]T) T { return in[1].Sub(in[int64(1)]) })
	for range 100 {
		require.Equal(t, []float32{3}, floats(t, call(t.Context(), t, f, map[any]T{1: vec(5), int64(1): vec(2)})))
	}
}
