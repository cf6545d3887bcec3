package ops

import (
	"context"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/test/fixture"
	"github.com/reprise/reprise/onnx/internal/model"
	"github.com/reprise/reprise/tensor"
)

// These check what ONNX's own cases do not, of the ops on images and signals.

// freeRunner runs a row on free tensors.
type freeRunner struct{ Runner }

func (freeRunner) Context() context.Context      { return context.Background() }
func (freeRunner) Read(t *tensor.Tensor) Literal { return must(Evaluate(t)) }

// applied runs an op of opset 19. Its attributes are text, integers or lists of them.
func applied(t *testing.T, op string, attrs map[string]any, inputs ...*tensor.Tensor) *tensor.Tensor {
	n := &Node{Op: op, Opset: 19, Attrs: make(map[string]*model.Attribute)}
	for name, value := range attrs {
		switch v := value.(type) {
		case string:
			n.Attrs[name] = &model.Attribute{Kind: Text, Text: v}
		case int:
			n.Attrs[name] = &model.Attribute{Kind: Int, Int: int64(v)}
		case []int64:
			n.Attrs[name] = &model.Attribute{Kind: Ints, IntList: v}
		}
	}
	require.Empty(t, n.Bind())
	return n.Row.Run(&Call{Node: n, Runner: freeRunner{}, Args: Tensors(inputs...)})
}

func TestImageOpsBeyondONNXsCases(t *testing.T) {
	type attrs = map[string]any
	of := tensor.From[float32]
	line, ramp := of([]float32{1, 2, 3, 4}), floatRange(16).Reshape(1, 1, 4, 4)
	singular := of([]float32{0, 1, 2, 0, 3, 4, 0, 5, 7}, 3, 3)
	align := func(x *tensor.Tensor) *tensor.Tensor { // bins of 1 and of 3 samples a side
		return applied(t, "RoiAlign", nil, x, of([]float32{1, 1, 2, 2, 1, 0, 4, 3}, 2, 4), int64Vector(0, 0))
	}
	const ninth = 1.0 / 9
	for name, test := range map[string]struct{ got, want *tensor.Tensor }{
		"a crop comes before a wrap": {applied(t, "Pad", attrs{"mode": "wrap"}, line, int64Vector(-1, 2)), of([]float32{2, 3, 4, 2, 3})},
		"a crop into the padding":    {applied(t, "Pad", nil, line, int64Vector(-5, 3), tensor.Scalar(9.0)), of([]float32{9, 9})},
		"1.5 / 0.6 is not under 2.5": {
			applied(t, "Resize", attrs{"nearest_mode": "floor"}, floatRange(5), nil, of([]float32{0.6})), of([]float32{0, 2, 3}),
		},
		"10 times 0.7 is not under 7": {applied(t, "Resize", nil, tensor.Ones(10), nil, of([]float32{0.7})), tensor.Ones(7)},
		"MaxRoiPool, inside and past the edge": {
			applied(t, "MaxRoiPool", attrs{"pooled_shape": []int64{1, 2}}, ramp.AddScalar(-20), of([]float32{0, 0, 0, 2, 1, 0, 3, 2, 6, 9}, 2, 5)),
			of([]float32{-15, -14, -5, 0}, 2, 1, 1, 2),
		},
		"RoiAlign adapts to each region": {align(ramp), of([]float32{5, 6}, 2, 1, 1, 1)},
		"its gradient": {
			tensor.Grad(align(ramp).Sum(), ramp)[0].Reshape(16),
			of([]float32{0, ninth, ninth, ninth, 0, 1 + ninth, ninth, ninth, 0, ninth, ninth, ninth, 0, 0, 0, 0}),
		},
		"a singular determinant's gradient is the cofactors": {
			tensor.Grad(applied(t, "Det", nil, singular), singular)[0], of([]float32{1, 0, 0, 3, 0, 0, -2, 0, 0}, 3, 3),
		},
	} {
		fixture.Equal(t, test.want, test.got, fixture.Tolerance{Abs: 2e-6}, name)
	}
}

func TestImageOpsRefuseWhatIsWrongOrTooLarge(t *testing.T) {
	image, huge, number := tensor.Ones(1, 1, 4, 4), int64Vector(1<<30), tensor.Scalar[float64]
	for _, test := range []struct {
		op, want string
		inputs   []*tensor.Tensor
	}{
		{"Pad", "cannot be padded by -3 and -3", []*tensor.Tensor{tensor.Ones(4), int64Vector(-3, -3)}},
		{"Resize", "each must be over 0", []*tensor.Tensor{tensor.Ones(4), nil, tensor.Full(tensor.Float32, math.NaN(), 1)}},
		{"Resize", "which is the limit", []*tensor.Tensor{tensor.Ones(4), nil, nil, huge}},
		{"HannWindow", "it must be from 0 to", []*tensor.Tensor{huge}},
		{"MelWeightMatrix", "half of the rate", []*tensor.Tensor{number(8), number(16), number(8000), number(0), number(9000)}},
		{"RoiAlign", "the limit is 1024", []*tensor.Tensor{image, tensor.From([]float32{0, 0, 1e9, 1e9}, 1, 4), int64Vector(0)}},
		{"Col2Im", "[batch, channels · 2, 3]", []*tensor.Tensor{tensor.Ones(1, 2, 2), int64Vector(4), int64Vector(2)}},
		{"Det", "at most 512", []*tensor.Tensor{tensor.Ones(513, 513)}},
	} {
		_, err := tensor.Try(func() *tensor.Tensor { return applied(t, test.op, nil, test.inputs...) })
		assert.ErrorContains(t, err, test.want, test.op)
	}
	_, err := tensor.Try(func() *tensor.Tensor { // ⌈(4 − 5) / 1 + 1⌉ is 0 windows, and not 1
		return applied(t, "AveragePool", map[string]any{"kernel_shape": []int64{5, 5}, "ceil_mode": 1}, image)
	})
	assert.ErrorContains(t, err, "a window spans 5")
}
