package engine_test

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/checkpoint"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/tensor"
)

// compiler makes a block of a function.
type compiler func(func(scope, T) T) func(scope, T) T

// Each case is a function of x = [2 4], which must give the same text whatever
// its mode and that of its blocks. The values were worked out by hand.
func TestBlocksAgreeInEveryMode(t *testing.T) {
	for name, tc := range map[string]struct {
		build func(block compiler) func(scope, T) T
		want  string
	}{
		"a closed-over tensor gets its gradient, once": {func(block compiler) func(scope, T) T {
			c := vec(1, 2)
			doubled := c.Scale(2)
			f := block(func(_ scope, x T) T { return x.Mul(c).Add(doubled) })
			return func(s scope, x T) T { return tensor.Grad(f(s, x).Sum(), c)[0] }
		}, "float32[2] [4 6]"},
		"and the gradient of a gradient": {func(block compiler) func(scope, T) T {
			c := vec(1, 2)
			f := block(func(_ scope, x T) T { return x.Square().Mul(c) })
			return func(s scope, x T) T { return tensor.Grad(tensor.Grad(f(s, x).Sum(), x)[0].Sum(), c)[0] }
		}, "float32[2] [4 8]"},
		"no gradient crosses a block's Set": {func(block compiler) func(scope, T) T {
			w := tensor.NewParam(vec(1, 1))
			f := block(func(s scope, x T) T { w.Set(s, w.Get(s).Scale(3)); return w.Get(s).Mul(x) })
			return func(s scope, x T) T {
				old := w.Get(s)
				loss := f(s, x).Add(old).Sum()
				return tensor.Concat(0, tensor.Grad(loss, old)[0], s.Grad(loss, w)[0])
			}
		}, "float32[4] [1 1 3 5]"},
		"a value Set in a block has second derivatives": {func(block compiler) func(scope, T) T {
			w := tensor.NewParam(vec(0, 0))
			f := block(func(s scope, x T) T { w.Set(s, vec(5, 6)); return w.Get(s).Mul(x.Square()) })
			return func(s scope, x T) T { return s.Grad(tensor.Grad(f(s, x).Sum(), x)[0].Sum(), w)[0] }
		}, "float32[2] [4 8]"},
		"so has a region's output": {func(block compiler) func(scope, T) T {
			f := block(func(_ scope, x T) T { return x.Scale(3) })
			return func(s scope, x T) T {
				out := checkpoint.Run(s, func(s scope) [2]T { y := f(s, x); return [2]T{y, y.Square()} })
				return tensor.Grad(tensor.Grad(out[1].Sum(), x)[0].Sum(), out[0])[0]
			}
		}, "float32[2] [6 6]"},
		"an index is checked though only the gradient uses it": {func(block compiler) func(scope, T) T {
			f := block(func(_ scope, x T) T { return x.Take(0, tensor.From([]int{7})) })
			return func(s scope, x T) T { return tensor.Grad(f(s, x).Sum(), x)[0] }
		}, "index 7 is out of range"},
		"a block cannot read its caller's tensor": {func(block compiler) func(scope, T) T {
			return func(s scope, x T) T { return block(func(_ scope, y T) T { return y.Add(x.Detach()) })(s, x) }
		}, "pass it as an input"},
		"nor use its scope": {func(block compiler) func(scope, T) T {
			v := tensor.NewVariable(vec(0))
			return func(s scope, x T) T { return block(func(_ scope, y T) T { v.Set(s, vec(1)); return y })(s, x) }
		}, "the scope belongs to another function"},
		"a variable that is only written cannot conflict": {func(block compiler) func(scope, T) T {
			v := tensor.NewVariable(vec(0, 0))
			f := block(func(s scope, x T) T { v.Set(s, x); return x })
			return func(s scope, x T) T {
				y := f(s, x)
				var other sync.WaitGroup
				other.Go(func() { _ = v.Store(vec(9, 9)) })
				other.Wait()
				return y
			}
		}, "float32[2] [2 4]"},
	} {
		t.Run(name, func(t *testing.T) {
			enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
				for _, mode := range []engine.Mode{engine.Eager, engine.Captured} {
					block := func(fn func(scope, T) T) func(scope, T) T {
						return engine.Compile(e, fn, engine.DefaultMode(mode)).Apply
					}
					out, err := engine.Compile(e, tc.build(block)).Call(ctx, vec(2, 4))
					got := out.String()
					if err != nil {
						got = err.Error()
					}
					assert.Contains(t, got, tc.want, "%v blocks", mode)
				}
			})
		})
	}
}

func TestReadingAGradientKeepsCheckpointsWorking(t *testing.T) {
	const activation = 4 << 12
	e := enginetest.Open(t, "cpu")
	require.NoError(t, engine.Run(t.Context(), e, func(s scope) error {
		x := s.Uniform(activation / 4)
		y := checkpoint.Sequence(s, make([]none, 64), 8, x, func(_ none, _ scope, x T) T { return x.Sin() })
		_, err := tensor.Grad(y.Sum(), x)[0].Norm().Item()
		return err
	}))
	assert.Less(t, e.Memory().Peak, int64(32*activation), "of 64 activations, and 192 in the gradient")
}
