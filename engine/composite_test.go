package engine_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/checkpoint"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/tensor"
)

// The CPU's kernel for a composite op has other bits than its definition, so
// whatever divides a function into plans must keep each definition in one.
func TestCompositeOpsHaveTheSameBitsHoweverAFunctionIsDivided(t *testing.T) {
	e, x := enginetest.Open(t, "cpu"), tensor.Normal(rand.New(rand.NewPCG(1, 2)), 9, 64).Detach()
	block := func(fn func(scope, T) T) func(scope, T) T { return engine.Compile(e, fn).Apply }
	for name, op := range map[string]func(T) T{
		"RFFT":    func(x T) T { return x.RFFT(1) },
		"CumProd": func(x T) T { return x.CumProd(0) },
	} {
		whole := func(_ scope, x T) T { return op(x).Sin() }
		results := func(t *testing.T, mode engine.Mode, fn func(scope, T) T) [2][]float32 {
			out := call(engine.WithMode(t.Context(), mode), t, engine.Compile(e, func(s scope, x T) [2]T {
				y := fn(s, x)
				return [2]T{y, tensor.Grad(y.Sum(), x)[0]}
			}), x)
			return [2][]float32{enginetest.Floats(t, out[0]), enginetest.Floats(t, out[1])}
		}
		for where, fn := range map[string]func(scope, T) T{
			"before a block": func(s scope, x T) T {
				y := op(x)
				zero := block(func(_ scope, x T) T { return x.StopGrad().Sum().Scale(0) })(s, x)
				return y.Add(zero).Sin()
			},
			"in a block": block(whole),
			"in a checkpoint that keeps matmuls": func(s scope, x T) T {
				return checkpoint.Run(s, func(s scope) T { return whole(s, x) }, checkpoint.KeepMatMuls())
			},
			"before a value is read": func(s scope, x T) T {
				y := op(x)
				if !s.Tracing() {
					_, err := y.Sum().Item()
					require.NoError(t, err)
				}
				return y.Sin()
			},
		} {
			t.Run(name+" "+where, func(t *testing.T) {
				want := results(t, engine.Compiled, whole)
				for _, mode := range enginetest.AllModes {
					assert.Equal(t, want, results(t, mode, fn), mode)
				}
			})
		}
	}
}
