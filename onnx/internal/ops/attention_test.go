package ops

import (
	"testing"

	"github.com/reprise/reprise/internal/test/fixture"
	"github.com/reprise/reprise/onnx/internal/model"
	"github.com/reprise/reprise/tensor"
)

// ONNX's erratum of 1.23: query i sees key j if j ≤ i + nonpad_kv_seqlen − queries, and one that sees none gives 0.
// Here all scores are equal and key j has the value j+1, so a query that sees n keys gives (n+1)/2.
func TestCausalQueriesAreTheLastTokensOfAnExternalCache(t *testing.T) {
	const batch, queries, keys = 3, 2, 5
	values := tensor.From([]float32{1, 2, 3, 4, 5}, 1, 1, keys, 1).BroadcastTo(batch, 1, keys, 1)
	want := tensor.From([]float32{2.5, 3, 1, 1.5, 0, 1}, batch, 1, queries, 1)
	for _, outputs := range [][]string{{"y"}, {"y", "", "", "scores"}} {
		n := &Node{Op: "Attention", Opset: 24, Outputs: outputs, Attrs: map[string]*model.Attribute{"is_causal": {Kind: Int, Int: 1}}, Facts: new(Facts)}
		got := invoked(t, nil, n, tensor.Zeros(batch, 1, queries, 1), values, values, nil, nil, nil, tensor.From([]int64{5, 2, 1}))
		fixture.Equal(t, want, got[0].Tensor, fixture.Tolerance{Abs: 1e-6}, outputs)
	}
}
