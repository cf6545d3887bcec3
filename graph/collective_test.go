package graph

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/graph/plan"
)

func exchanged(kind ir.CollectiveKind, n *ir.Node) *ir.Node {
	return n.Collective(ir.Exchange{Kind: kind, Ranks: 4}, nil)
}

func planWithCommit(t *testing.T, g *ir.Graph, budget int) *plan.Plan {
	t.Helper()
	target := plan.Target{MaxOperands: 16, MaxValues: 64, MaxRow: 1024, Align: 64, MaxChunk: 1 << 30}
	p, err := Build(g, plan.Options{Target: target, Commit: true, Budget: budget, Verify: true})
	require.NoError(t, err)
	return p
}

// outline lists a plan's matmuls and pauses.
func outline(p *plan.Plan) string {
	var words []string
	pauses := p.Pauses
	for i := 0; i <= len(p.Steps); i++ {
		for ; len(pauses) > 0 && pauses[0].Before == i; pauses = pauses[1:] {
			c := pauses[0].Collective
			words = append(words, [...]string{fmt.Sprint("send", c), fmt.Sprint("receive", c), "commit"}[pauses[0].Kind])
		}
		if i < len(p.Steps) && p.Steps[i].Kernel.Kind == kernel.MatMul {
			words = append(words, "matmul")
		}
	}
	return strings.Join(words, " ")
}

const layerWidth = 64

func TestGradientsAreSentAsTheyAreMadeAndReceivedWhenTheyAreUsed(t *testing.T) {
	for _, batch := range []int{7, 32} { // as two ranks might have
		g := sketched(func(s *sketch) *ir.Node {
			x, grads := s.input(batch, layerWidth), []*ir.Node(nil)
			for range 3 {
				grads = append(grads, x.Swap(0, 1).MatMul(x))
				x = x.MatMul(s.input(layerWidth, layerWidth))
			}
			count := exchanged(ir.AllReduce, s.input(batch).Reduce(ir.ReduceSum, 0))
			for _, g := range grads {
				w := s.input(layerWidth, layerWidth)
				s.write(w, apply(ir.Sub, w, exchanged(ir.AllReduce, apply(ir.Div, g, count.Broadcast(g.Shape)))))
			}
			return nil
		})
		assert.Equal(t, "send0 receive0 matmul send1 matmul matmul send2 matmul matmul send3 receive1 commit receive2 receive3", outline(planWithCommit(t, g, 0)))
	}
}

// sharded is the forward and backward pass of some layers, each of which gathers its weights twice.
func sharded(layers int) *ir.Graph {
	return sketched(func(s *sketch) *ir.Node {
		var shards, inputs, grads []*ir.Node
		x := s.input(2, layerWidth)
		for i := range layers {
			shards, inputs = append(shards, s.input(layerWidth/4, layerWidth)), append(inputs, x)
			x = x.MatMul(exchanged(ir.AllGather, shards[i]))
		}
		for i, shard := range slices.Backward(shards) {
			whole := inputs[i].Swap(0, 1).MatMul(x)
			x = x.MatMul(exchanged(ir.AllGather, shard.Recall(i)).Swap(0, 1))
			grads = append(grads, exchanged(ir.ReduceScatter, whole))
		}
		for i, shard := range shards {
			s.write(shard, apply(ir.Sub, shard, grads[layers-1-i]))
		}
		return x
	})
}

func TestWeightsAreGatheredOneLayerAhead(t *testing.T) {
	// 3 and 5 are the gradients.
	assert.Equal(t, "send0 send1 receive0 matmul send2 receive1 matmul matmul send3 send4 receive2 matmul matmul send5 receive4 matmul receive5 commit receive3",
		outline(planWithCommit(t, sharded(2), 0)))
}

func TestWholeWeightsAndGradientsAreShortLived(t *testing.T) {
	const whole = 4 * layerWidth * layerWidth
	assert.Less(t, planWithCommit(t, sharded(16), 0).ArenaBytes(), 3*whole)
}

func TestABudgetReceivesAgainAndNeverSendsAgain(t *testing.T) {
	g := sketched(func(s *sketch) *ir.Node {
		x, a, b := s.input(2, layerWidth), exchanged(ir.AllGather, s.input(layerWidth/4, layerWidth)), exchanged(ir.AllGather, s.input(layerWidth/4, layerWidth))
		return x.MatMul(a).MatMul(b).MatMul(a)
	})
	assert.Equal(t, "send0 send1 receive0 matmul receive1 matmul receive0 matmul commit", outline(planWithCommit(t, g, 6*layerWidth*layerWidth)))
}
