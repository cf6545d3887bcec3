package archive_test

import (
	"context"
	"maps"
	"math"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/checkpoint"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/quant"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/fixture"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/tensor"
)

// version1 was written by exportSample, and must never be written again: it
// stands for the files that users have. Its expected values are PyTorch's, from
// reference/export.py.
const version1 = "testdata/version1.reprise"

type (
	T = *tensor.Tensor

	opsInput struct {
		X, N, At T
		Scale    float64
		Cache    *tensor.Variable
		Unused   map[int][]any
	}
)

func wave(dims ...int) T {
	values := make([]float64, ir.Shape(dims).Len())
	for i := range values {
		values[i] = math.Sin(float64(i*i)*0.37+float64(len(values))) / 2
	}
	return tensor.From(values, dims...)
}

func sampleTokens() T { return tensor.From([]int32{0, 3, 5, 3, 2, 2, 1, 4}, 2, 4) }

func sampleOpsInput() opsInput {
	return opsInput{
		X: wave(2, 4), N: tensor.From([]int32{7, -3, 0, 12}), At: tensor.Scalar(1), Scale: 9,
		Cache:  tensor.NewVariable(tensor.Zeros(4, 4)),
		Unused: map[int][]any{-2: {nil, true, "a", uint8(3), 1 - 2i, tensor.NewParam(tensor.Zeros(1))}},
	}
}

// otherOps has the ops that the training step lacks. Its attention is a block, to stay in float32.
func otherOps(s *tensor.Scope, in opsInput, attend *engine.Func[[2]T, T]) map[string]T {
	x, y, n, m := in.X, in.X.Flip(1), in.N, in.N.Flip(0)
	words := tensor.From([]int64{0x76543210, 0xFEDCBA98, 0x0F1E2D3C, 0x4B5A6978}).Cast(tensor.Int32)
	node := func(t T) *ir.Node { return (*trace.Tensor)(t).Node() }
	of := func(n *ir.Node) T { return (*tensor.Tensor)(trace.NewTensor(n, (*trace.Scope)(s).Body())) }
	q := x.Reshape(1, 1, 4, 2)
	in.Cache.Set(s, in.Cache.Get(s).UpdateSlice(0, in.At, x))
	return map[string]T{
		"unary":    tensor.Stack(0, x.Abs().Log1p(), x.Expm1(), x.Sin(), x.Cos(), x.Tanh(), x.Sigmoid(), x.Neg()),
		"rounded":  tensor.Concat(0, x.Scale(in.Scale).Floor(), x.Scale(in.Scale).Round()),
		"binary":   tensor.Stack(0, x.Abs().Pow(y), x.Atan2(y), x.Maximum(y), x.Minimum(y)),
		"integers": tensor.Stack(0, of(ir.Apply(ir.Rem, node(n), node(n).Like(5))), n.Div(tensor.Scalar(2)), n.Xor(m), n.Or(m)).Cast(tensor.Int64),
		"bools":    x.LessEqual(y).Not(),
		"reduced":  tensor.Stack(0, x.Prod(1), x.Min(1), x.CumSum(1).Max(1)),
		"order":    x.ArgSort(1, true).Cast(tensor.Uint8),
		"half":     x.MatMul(y.Transpose(0, 1)),
		"narrow":   x.Cast(tensor.Float16).Cast(tensor.BFloat16),
		"weights":  of(ir.NewDequantize(quant.Int4, node(words), node(tensor.Full(tensor.BFloat16, 0.5, 1)))),
		"masked":   attend.Apply(s, [2]T{q, n.Less(m)}),
		"cached":   in.Cache.Get(s).SliceAt(0, in.At, 3),
	}
}

func exportSample(tb testing.TB, e *engine.Engine, path string) {
	param := func(dims ...int) *tensor.Variable { return tensor.NewParam(wave(dims...)) }
	model := struct {
		Embed *nn.Embedding
		Conv  *nn.Conv1D
		Norm  *nn.LayerNorm
		Out   *nn.Linear
	}{
		&nn.Embedding{Weight: param(6, 8)}, &nn.Conv1D{Weight: param(8, 8, 3)},
		&nn.LayerNorm{Weight: param(8)}, &nn.Linear{Weight: param(6, 8), Bias: param(6)},
	}
	opt := optim.NewAdamW(nn.Params(model), 0.05, optim.Epsilon(1e-3))
	train := engine.Compile(e, func(s *tensor.Scope, tokens T) T {
		x := model.Conv.Forward(s, model.Embed.Forward(s, tokens).Transpose(1, 2).Pad(2, 1, 1)).Transpose(1, 2)
		x = x.Add(checkpoint.Run(s, func(s *tensor.Scope) T {
			heads := model.Norm.Forward(s, x).Reshape(2, 4, 2, 4).Transpose(1, 2)
			return nn.Attention(heads, heads, heads, nn.Causal()).Transpose(1, 2).Reshape(2, 4, 8).GELU().Mul(s.Uniform(2, 4, 8))
		}))
		loss := nn.CrossEntropy(model.Out.Forward(s, x), tokens.Flip(1))
		opt.Minimize(s, loss)
		return loss
	})
	attend := engine.Compile(e, func(_ *tensor.Scope, in [2]T) T { return nn.Attention(in[0], in[0], in[0], nn.Mask(in[1])) })
	ops := engine.Compile(e, func(s *tensor.Scope, in opsInput) map[string]T { return otherOps(s, in, attend) }, engine.MixedPrecision())
	require.NoError(tb, engine.Export(tb.Context(), path, map[string]any{"Model": model},
		train.Entry("train", sampleTokens()), ops.Entry("ops", sampleOpsInput())))
}

func checkSample(ctx context.Context, t *testing.T, e *engine.Engine, path string) {
	want, tol := fixture.Load(t, "testdata/version1.json.gz"), fixture.Tolerance{Rel: 1e-5, Abs: 1e-5}
	e.SetRandomState(engine.RandomState{Seed: 7})
	a, err := engine.LoadArchive(path)
	require.NoError(t, err)
	train, err := engine.Import[T, T](e, a, "train")
	require.NoError(t, err)
	ops, err := engine.Import[opsInput, map[string]T](e, a, "ops")
	require.NoError(t, err)

	in := sampleOpsInput()
	got, err := ops.Call(ctx, in)
	require.NoError(t, err)
	losses := make([]T, 3)
	for i := range losses {
		losses[i], err = train.Call(ctx, sampleTokens())
		require.NoError(t, err)
	}
	got["losses"] = tensor.Stack(0, losses...)
	variables := a.Variables()
	// The fixture leaves the optimizer's state out.
	maps.DeleteFunc(variables, func(name string, _ *tensor.Variable) bool { return strings.HasPrefix(name, "train.State.") })
	variables["cache"] = in.Cache
	for name, v := range variables {
		got[name], err = v.Load()
		require.NoError(t, err)
	}
	assert.Len(t, got, len(want.Names()))
	for _, name := range want.Names() {
		want.Check(t, name, got[name], tol)
	}
}

func TestAVersion1FileAlwaysLoads(t *testing.T) {
	for _, mode := range enginetest.AllModes {
		t.Run("cpu/"+mode.String(), func(t *testing.T) {
			checkSample(engine.WithMode(t.Context(), mode), t, enginetest.Open(t, "cpu"), version1)
		})
	}
	t.Run("vulkan", func(t *testing.T) { checkSample(t.Context(), t, enginetest.Open(t, vktest.Spec(t)), version1) })
}

func TestAFileFromVulkanRunsOnTheCPU(t *testing.T) {
	path := filepath.Join(t.TempDir(), "sample.reprise")
	exportSample(t, enginetest.Open(t, vktest.Spec(t)), path)
	checkSample(t.Context(), t, enginetest.Open(t, "cpu"), path)
}
