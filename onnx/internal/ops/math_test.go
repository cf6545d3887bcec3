package ops

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/fixture"
	"github.com/reprise/reprise/onnx/internal/model"
	"github.com/reprise/reprise/tensor"
)

// These check what ONNX's own cases do not, of arithmetic, reductions and random numbers.

func TestHyperbolicsKeepTheirDigitsNearZeroAndFarFromIt(t *testing.T) {
	xs := []float32{0, 1e-20, 1e-4, 0.5, 0.99999, 1, 1.00001, 3, 89, 9000, 1e20, 3e38, float32(math.Inf(1)), float32(math.NaN())}
	xs = append(xs, convertEach(xs, func(x float32) float32 { return -x })...)
	for op, f := range map[string]func(float64) float64{
		"Sinh": math.Sinh, "Cosh": math.Cosh, "Asinh": math.Asinh, "Acosh": math.Acosh, "Atanh": math.Atanh,
	} {
		want := convertEach(xs, func(x float32) float32 { return float32(f(float64(x))) })
		fixture.Equal(t, tensor.From(want), applied(t, op, nil, tensor.From(xs)), fixture.Tolerance{Rel: 1e-6}, op)
	}
}

func TestArithmeticBeyondONNXsCases(t *testing.T) {
	type attrs = map[string]any
	floats, longs := func(v ...float32) *tensor.Tensor { return tensor.From(v) }, func(v ...int64) *tensor.Tensor { return tensor.From(v) }
	slope := func(op string, x *tensor.Tensor) *tensor.Tensor {
		return tensor.Grad(applied(t, op, nil, x).Sum(), x)[0]
	}
	least := func(x *tensor.Tensor) *tensor.Tensor {
		return invoked(t, nil, &Node{Op: "TopK", Opset: 11, Attrs: map[string]*model.Attribute{"largest": {Kind: Int}}}, x, longs(2))[1].Tensor
	}
	nan, inf := float32(math.NaN()), float32(math.Inf(1))
	for name, test := range map[string]struct{ got, want *tensor.Tensor }{
		"integer powers are exact": {
			applied(t, "Pow", nil, longs(3, -1, -1, -1, 2, 0), longs(39, 1000, 1001, -3, -1, 0)).Sub(longs(4052555153018976267, 0, 0, 0, 0, 0)),
			longs(0, 1, -1, -1, 0, 1),
		},
		"and so are whole roots":         {applied(t, "Pow", nil, longs(9, 10, 961, 7), floats(0.5, 0.5, 0.5, 9)), longs(3, 3, 31, 40353607)},
		"fmod has the dividend's sign":   {applied(t, "Mod", attrs{"fmod": 1}, floats(-7, 7, -7), floats(2, -2, inf)), floats(-1, 1, -7)},
		"NaN has no sign":                {applied(t, "Sign", nil, floats(nan, -2)), floats(nan, -1)},
		"NaN is not clipped":             {applied(t, "Clip", nil, floats(nan, inf), floats(0), floats(6)), floats(nan, 6)},
		"an integer mean does not wrap":  {applied(t, "ReduceMean", nil, tensor.From([]int32{2e9, 2e9 + 3})).Cast(tensor.Int64).AddScalar(-2e9), longs(1)},
		"the least of no integers":       {applied(t, "ReduceMin", nil, longs()), longs(math.MaxInt64)},
		"no axes still squares":          {applied(t, "ReduceSumSquare", attrs{"noop_with_empty_axes": 1}, floats(2, -3)), floats(4, 9)},
		"16-bit squares do not overflow": {applied(t, "ReduceL2", nil, floats(300, 400).Cast(tensor.Float16)), floats(500).Cast(tensor.Float16)},
		"the least integer is least":     {least(longs(0, math.MinInt64, 5)), longs(1, 0)},
		"NaN is not among the least":     {least(floats(nan, 2, 1)), longs(2, 1)},
		"Softmax once joined its axes": {
			invoked(t, nil, &Node{Op: "Softmax", Opset: 11}, tensor.Ones(3, 2, 4))[0].Tensor, tensor.Full(tensor.Float32, 0.125, 3, 2, 4),
		},
		"Asinh's gradient": {slope("Asinh", floats(0, -0.75)), floats(1, 0.8)},
		"Acosh's gradient": {slope("Acosh", floats(2.6)), floats(1 / 2.4)},
		"Selu's gradient":  {slope("Selu", floats(200, -200)), floats(1.050701, 0)},
	} {
		fixture.Equal(t, test.want, test.got, fixture.Tolerance{Abs: 1e-6}, name)
	}
}

// invoked runs a node in a scope, which may be nil.
func invoked(t *testing.T, s *tensor.Scope, n *Node, inputs ...*tensor.Tensor) []Value {
	require.Empty(t, n.Bind())
	return (&Call{Node: n, Runner: freeRunner{}, Args: Tensors(inputs...), Scope: s}).Invoke()
}

func TestRandomOpsHaveTheirDistributionsAndFollowTheirSeeds(t *testing.T) {
	const n = 1 << 14
	type attrs = map[string]*model.Attribute
	number := func(v float32) *model.Attribute { return &model.Attribute{Kind: Float, Float: v} }
	shape := &model.Attribute{Kind: Ints, IntList: []int64{n}}
	for op, test := range map[string]struct {
		attrs          attrs
		inputs         []*tensor.Tensor
		mean, variance float64
	}{
		"RandomUniform":     {attrs{"shape": shape, "low": number(2), "high": number(8)}, nil, 5, 3},
		"RandomNormal":      {attrs{"shape": shape, "mean": number(3), "scale": number(2)}, nil, 3, 4},
		"RandomUniformLike": {attrs{}, []*tensor.Tensor{tensor.Zeros(n)}, 0.5, 1.0 / 12},
		"Bernoulli":         {attrs{}, []*tensor.Tensor{tensor.Full(tensor.Float32, 0.75, n)}, 0.75, 0.1875},
		"Multinomial":       {attrs{"sample_size": {Kind: Int, Int: n}}, []*tensor.Tensor{tensor.From([]float32{1, 0, 3}, 1, 3).Log()}, 1.5, 0.75},
		"Dropout":           {attrs{}, []*tensor.Tensor{tensor.Ones(n), tensor.Scalar(0.25), tensor.Scalar(true)}, 1, 1.0 / 3},
	} {
		twoDraws := func(seed int64) (draws [2][]float32) {
			if test.attrs["seed"] = number(float32(seed)); op == "Dropout" {
				test.attrs["seed"] = &model.Attribute{Kind: Int, Int: seed}
			}
			node := &Node{Op: op, Opset: 22, Attrs: test.attrs, Inputs: []string{"a", "b", "c"}[:len(test.inputs)]}
			f := engine.Compile(enginetest.Open(t, "cpu"), func(s *tensor.Scope, _ struct{}) *tensor.Tensor {
				return invoked(t, s, node, test.inputs...)[0].Tensor.Cast(tensor.Float32)
			})
			for i := range draws {
				out, err := f.Call(t.Context(), struct{}{})
				require.NoError(t, err)
				draws[i] = enginetest.Floats(t, out)
			}
			return draws
		}
		draws := twoDraws(1)
		got := tensor.From(draws[0])
		assert.InEpsilon(t, test.mean, enginetest.Floats(t, got.Mean())[0], 0.05, op)
		assert.InEpsilon(t, test.variance, enginetest.Floats(t, got.Var())[0], 0.05, op)
		assert.NotEqual(t, draws[0], draws[1], op)
		assert.Equal(t, draws, twoDraws(1), op)
		assert.NotEqual(t, draws, twoDraws(2), op)
	}
}
