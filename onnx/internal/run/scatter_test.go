package run

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/onnx/internal/model"
	"github.com/reprise/reprise/onnx/internal/ops"
	"github.com/reprise/reprise/tensor"
)

func TestAScatterReducesRepeatedIndices(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		e := open()
		for reduction, want := range map[string][]float32{
			"none": {3, 2, 1}, "add": {12, 2, 14}, "mul": {42, 2, 60}, "max": {7, 2, 5}, "min": {2, 2, 1},
		} {
			attr := &model.Attribute{Name: "reduction", Kind: model.AttrText, Text: reduction}
			s := NewSession(e, loaded(t, modelOf(graphOf("x i u", "y", nodeOf("y = ScatterElements x i u", attr)))))
			x, at, updates := tensor.From([]float32{2, 2, 2}), tensor.From([]int64{2, 0, -1, 2, 0, 2, 2}), tensor.From([]float32{1, 7, 5, 3, 3, 2, 1})
			assert.Equal(t, want, firstOutput(t.Context(), t, s, x, at, updates), reduction)
		}
	})
}

func TestACoordinateOutOfRangeIsAnError(t *testing.T) {
	e, x := enginetest.Open(t, "cpu"), tensor.Zeros(3, 3)
	for node, inputs := range map[string][]*tensor.Tensor{
		"y = GatherND x i":          {x, tensor.From([]int64{0, 3}), x},
		"y = ScatterND x i u":       {x, tensor.From([]int64{2, -4}), tensor.Zeros()},
		"y = ScatterElements x i u": {x, tensor.From([]int64{1 << 32}, 1, 1), tensor.Zeros(1, 1)},
		"y = ReverseSequence x i":   {x, tensor.From([]int64{0, -1, 3}), x},
	} {
		_, err := NewSession(e, loaded(t, modelOf(graphOf("x i u", "y", nodeOf(node))))).Run(t.Context(), ops.Tensors(inputs...))
		assert.ErrorContains(t, err, "to y", node)
	}
}

func TestAWeightBelongsToAnNGramAndNotToAColumn(t *testing.T) {
	list := func(name string, values ...int64) *model.Attribute {
		return &model.Attribute{Name: name, Kind: model.AttrInts, IntList: values}
	}
	n := nodeOf("y = TfIdfVectorizer x", intAttr("min_gram_length", 1), intAttr("max_gram_length", 2), intAttr("max_skip_count", 1),
		list("pool_int64s", 5, 5, 6), list("ngram_counts", 0, 1), list("ngram_indexes", 1, 0),
		&model.Attribute{Name: "weights", Kind: model.AttrFloats, FloatList: []float32{1, 10}},
		&model.Attribute{Name: "mode", Kind: model.AttrText, Text: "TFIDF"})
	s := NewSession(enginetest.Open(t, "cpu"), loaded(t, modelOf(graphOf("x", "y", n))))
	assert.Equal(t, []float32{20, 3}, firstOutput(t.Context(), t, s, tensor.From([]int64{5, 5, 6, 5})))
}
