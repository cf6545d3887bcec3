package vkshaders_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/internal/ir"
)

// The tokens are more than are sorted at once, and half of them are the same one.
func TestAnEmbeddingsGradientAddsInTheOrderOfItsTokens(t *testing.T) {
	t.Parallel()
	const tokens, vocabulary, width = 4200, 700, 33
	id := func(i int) int32 { return int32(i % 2 * (i * i % vocabulary)) }
	want := tabulate(vocabulary*width, rough)
	for i := range tokens * width {
		want[int(id(i/width))*width+i%width] += rough(i)
	}
	var j job
	ids := input(&j, id, tokens, 1).Broadcast(ir.Shape{tokens, width})
	sum := input(&j, rough, vocabulary, width).ScatterAdd(0, ids, input(&j, rough, tokens, width))
	requireEach(t, evaluate[float32](t, open(t, asGPU), &j, sum)[0], func(i int) float32 { return want[i] })
}

func TestAnEmbeddingsGradientFillsAGPUAndIgnoresTheVocabulary(t *testing.T) {
	t.Parallel()
	const width = 768
	cost := func(tokens, vocabulary int) (work int64, groups int) {
		ids, table := ir.NewParam(ir.Int32, ir.Shape{tokens, 1}), ir.NewParam(ir.Float32, ir.Shape{vocabulary, width})
		updates := ir.NewParam(ir.Float32, ir.Shape{tokens, width})
		g := &ir.Graph{Params: []*ir.Node{table, ids, updates}}
		g.Writes = []ir.Write{{Param: 0, Value: table.ScatterAdd(0, ids.Broadcast(updates.Shape), updates)}}
		for _, d := range dispatches(t, g, gpu, false) {
			work, groups = work+d.Work, max(groups, d.Groups[0]*d.Groups[1])
		}
		return work, groups
	}
	work, groups := cost(4096, 50257)
	assert.GreaterOrEqual(t, groups, 4096)
	moreWords, _ := cost(4096, 4*50257)
	assert.Equal(t, moreWords, work)
	manyTokens, _ := cost(8*4096, 50257)
	assert.LessOrEqual(t, manyTokens, 8*work)
}
