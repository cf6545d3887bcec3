package run

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/fixture"
	"github.com/reprise/reprise/onnx/internal/model"
	"github.com/reprise/reprise/onnx/internal/ops"
	"github.com/reprise/reprise/tensor"
)

// layerModel returns a model of one node, whose inputs and outputs are the graph's. An input named _ is left out.
func layerModel(domain, text string, attrs ...*model.Attribute) *model.Model {
	n, g := nodeOf(text, attrs...), graphOf("", "")
	n.Domain, g.Nodes = domain, []*model.Node{n}
	for i, name := range n.Inputs {
		if name == "_" {
			n.Inputs[i] = ""
		}
		g.Inputs = append(g.Inputs, graphOf(n.Inputs[i], "").Inputs...)
	}
	for _, name := range n.Outputs {
		g.Outputs = append(g.Outputs, graphOf("", name).Outputs...)
	}
	return &model.Model{Graph: g, Opsets: map[string]int{"": 24, ops.Microsoft: 1}}
}

func runLayer(t *testing.T, m *model.Model, inputs ...*tensor.Tensor) []ops.Value {
	outputs, err := NewSession(enginetest.Open(t, "cpu"), loaded(t, m)).Run(t.Context(), ops.Tensors(inputs...))
	require.NoError(t, err)
	return outputs
}

func TestLongSequencesShareOneSmallPlan(t *testing.T) {
	// With weights of 1, the state is the sum of the inputs so far.
	relu := &model.Attribute{Name: "activations", Kind: model.AttrTexts, TextList: []string{"Relu"}}
	p, one := loaded(t, layerModel("", "y = RNN x w r", relu)), tensor.Ones(1, 1, 1)
	s := NewSession(enginetest.Open(t, "cpu"), p)
	for _, steps := range []int{33, 64, 1000} {
		assert.Equal(t, enginetest.Floats(t, tensor.Arange(steps).AddScalar(1).Cast(tensor.Float32)), firstOutput(t.Context(), t, s, tensor.Ones(steps, 1, 1), one, one))
	}
	stats := s.piece(position{p.main.Nodes[0].Graphs["chunk"], 0}).Stats()
	assert.EqualValues(t, 1, stats.Compiles)
	assert.EqualValues(t, 2+2+32, stats.Calls)
}

func TestRecurrentLayoutOnlyMovesTheBatch(t *testing.T) {
	rng, both := rand.New(rand.NewPCG(1, 2)), &model.Attribute{Name: "direction", Kind: model.AttrText, Text: "bidirectional"}
	x, w, r := tensor.Normal(rng, 5, 3, 1), tensor.Normal(rng, 2, 16, 1), tensor.Normal(rng, 2, 16, 4)
	h, c, lengths := tensor.Normal(rng, 2, 3, 4), tensor.Normal(rng, 2, 3, 4), tensor.From([]int32{5, 1, 3})
	const node = "y hidden cell = LSTM x w r _ lengths h c"
	want := runLayer(t, layerModel("", node, both), x, w, r, lengths, h, c)
	got := runLayer(t, layerModel("", node, both, intAttr("layout", 1)), x.Transpose(0, 1), w, r, lengths, h.Transpose(0, 1), c.Transpose(0, 1))
	for i, order := range [][]int{{2, 0, 1, 3}, {1, 0, 2}, {1, 0, 2}} {
		fixture.Equal(t, want[i].Tensor.Permute(order...), got[i].Tensor, fixture.Tolerance{Abs: 1e-6}, "output")
	}
}

func TestPackedHeadsAreAsSeparateOnes(t *testing.T) {
	packed, heads := tensor.Normal(rand.New(rand.NewPCG(1, 2)), 2, 3, 2, 3, 4), intAttr("num_heads", 2)
	part := func(i int) *tensor.Tensor { return packed.Select(3, i).Flatten(2) }
	want := runLayer(t, layerModel(ops.Microsoft, "y = MultiHeadAttention q k v", heads), part(0), part(1), part(2))[0].Tensor
	all := runLayer(t, layerModel(ops.Microsoft, "y = MultiHeadAttention qkv", heads), packed)
	two := runLayer(t, layerModel(ops.Microsoft, "y = MultiHeadAttention q kv", heads), part(0), packed.Slice(3, 1, 3))
	fixture.Equal(t, want, all[0].Tensor, fixture.Tolerance{Abs: 1e-6}, "all three")
	fixture.Equal(t, want, two[0].Tensor, fixture.Tolerance{Abs: 1e-6}, "keys and values")
}

func TestACapDoesNotRevealHiddenKeys(t *testing.T) {
	rng, softCap := rand.New(rand.NewPCG(1, 2)), &model.Attribute{Name: "softcap", Kind: model.AttrFloat, Float: 2}
	q, k, v := tensor.Normal(rng, 1, 2, 1, 4), tensor.Normal(rng, 1, 2, 3, 4), tensor.Normal(rng, 1, 2, 3, 4)
	hidden := float32(math.Inf(-1))
	for _, outputs := range []string{"y", "y keys values scores"} {
		for name, got := range map[string][]ops.Value{ // each leaves only the first key
			"causal": runLayer(t, layerModel("", outputs+" = Attention q k v", softCap, intAttr("is_causal", 1)), q, k, v),
			"bools":  runLayer(t, layerModel("", outputs+" = Attention q k v m", softCap), q, k, v, tensor.From([]bool{true, false, false}, 1, 3)),
			"bias":   runLayer(t, layerModel("", outputs+" = Attention q k v m", softCap), q, k, v, tensor.From([]float32{0, hidden, hidden}, 1, 3)),
		} {
			fixture.Equal(t, v.Slice(2, 0, 1), got[0].Tensor, fixture.Tolerance{Abs: 1e-6}, name)
		}
	}
}

func TestHugeValuesAreNotCopiedToTheHost(t *testing.T) {
	for message, test := range map[string]struct {
		node  string
		shape []int64
	}{
		"the limit for a shape": {"y = Reshape x big", []int64{ops.MaxHost + 1}},
		"so work in parts":      {"y = NonZero big", []int64{ops.MaxRead + 1}},
		"the result would have": {"y = NonZero big", []int64{1 << 23, 1, 1, 1, 1, 1, 1, 1, 1}},
	} {
		m := layerModel("", "big = Expand x shape")
		m.Graph.Nodes, m.Graph.Outputs = append(m.Graph.Nodes, nodeOf(test.node)), graphOf("", "y").Outputs
		_, err := NewSession(enginetest.Open(t, "cpu"), loaded(t, m)).Run(t.Context(), ops.Tensors(tensor.Scalar(true), tensor.From(test.shape)))
		assert.ErrorContains(t, err, message)
	}
}

func TestLayersRefuseWhatTheyCannotDo(t *testing.T) {
	activations := func(names ...string) *model.Attribute {
		return &model.Attribute{Name: "activations", Kind: model.AttrTexts, TextList: names}
	}
	zeros, heads := &model.Attribute{Name: "strides", Kind: model.AttrInts, IntList: []int64{0}}, intAttr("num_heads", 1)
	for reason, m := range map[string]*model.Model{
		"strides [0] is not supported":         layerModel("", "y = Conv x w", zeros),
		`"kernel_shape" is missing`:            layerModel("", "y = MaxPool x"),
		"only in training mode":                layerModel("", "y mean = BatchNormalization x w b m v"),
		`activation "Swish" is not supported`:  layerModel("", "y = RNN x w r", activations("Swish")),
		`"ScaledTanh" lacks its parameters`:    layerModel("", "y = RNN x w r", activations("ScaledTanh")),
		"it has 1 activations; it must have 3": layerModel("", "y = LSTM x w r", activations("Tanh")),
		"do_rotary 1 is not supported":         layerModel(ops.Microsoft, "y = Attention x w b", heads, intAttr("do_rotary", 1)),
		"9 inputs are not supported":           layerModel(ops.Microsoft, "y = MultiHeadAttention q k v _ _ _ _ _ length", heads),
	} {
		p, err := Load(m, Options{})
		require.NoError(t, err)
		require.Len(t, p.Problems, 1, reason)
		assert.Contains(t, p.Problems[0].Reason, reason)
	}
}

func TestLayersReportBadLengths(t *testing.T) {
	ones, lengths := tensor.Ones, tensor.From[int32]
	grouped := func() *model.Model {
		return layerModel(ops.Microsoft, "y = GroupQueryAttention q k v keys values lengths total", intAttr("num_heads", 1), intAttr("kv_num_heads", 1))
	}
	token, cache := ones(1, 1, 2), ones(1, 1, 2, 2)
	for message, test := range map[string]struct {
		m      *model.Model
		inputs []*tensor.Tensor
	}{
		"sequence length": {layerModel("", "y = RNN x w r _ n"), []*tensor.Tensor{ones(2, 1, 1), ones(1, 1, 1), ones(1, 1, 1), lengths([]int32{3})}},
		"must be as many": {
			layerModel(ops.Microsoft, "y = MultiHeadAttention q k v", intAttr("num_heads", 1), intAttr("unidirectional", 1)),
			[]*tensor.Tensor{ones(1, 2, 2), ones(1, 3, 2), ones(1, 3, 2)},
		},
		"seqlens_k":   {grouped(), []*tensor.Tensor{token, token, token, cache, cache, lengths([]int32{3}), lengths([]int32{3})}},
		"past length": {grouped(), []*tensor.Tensor{token, token, token, cache, cache, lengths([]int32{4}), lengths([]int32{5})}},
	} {
		_, err := NewSession(enginetest.Open(t, "cpu"), loaded(t, test.m)).Run(t.Context(), ops.Tensors(test.inputs...))
		assert.ErrorContains(t, err, message)
	}
}
