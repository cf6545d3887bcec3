package conformance

import (
	"math/rand/v2"
	"slices"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/plan"
)

// withCollectives returns g with a third of its values passed through a collective.
// Under echo, it computes what g does.
func withCollectives(g *ir.Graph) *ir.Graph {
	nodes := g.Nodes()
	rng, copies := rand.New(rand.NewPCG(uint64(len(nodes)), 2)), make(map[*ir.Node]*ir.Node)
	copyAll := func(nodes []*ir.Node) (out []*ir.Node) {
		for _, n := range nodes {
			out = append(out, copies[n])
		}
		return out
	}
	for _, n := range nodes {
		if copies[n] = n; !slices.Contains(g.Params, n) {
			copies[n] = n.With(copyAll(n.In))
		}
		if n.DType == f32 && n.Op.Class() != ir.Tuple && rng.IntN(3) == 0 {
			kind := []ir.CollectiveKind{ir.AllReduce, ir.BroadcastFrom}[rng.IntN(2)]
			copies[n] = copies[n].Collective(ir.Exchange{Kind: kind, Ranks: 2}, nil)
		}
	}
	relayed := &ir.Graph{Params: g.Params, Results: copyAll(g.Results)}
	for _, w := range g.Writes {
		relayed.Writes = append(relayed.Writes, ir.Write{Param: w.Param, Value: copies[w.Value]})
	}
	return relayed
}

// echo is a backend.Host that gives each collective its own operand back.
type echo struct {
	plan *plan.Plan
	sent [][]byte
}

func (e *echo) Pause(i int, memory backend.Memory) error {
	switch pause := e.plan.Pauses[i]; pause.Kind {
	case plan.Send:
		e.sent = append(e.sent, make([]byte, pause.Operands[0].Bytes))
		return memory.Read(pause.Operands[0], e.sent[pause.Collective])
	case plan.Receive:
		return memory.Write(pause.Operands[0], e.sent[pause.Collective])
	}
	return nil
}
