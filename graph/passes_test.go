package graph

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/oracle"
	"github.com/reprise/reprise/graph/plan"
)

var apply = ir.Apply

// sketch is a graph being written in a test.
type sketch struct{ ir.Graph }

func (s *sketch) input(shape ...int) *ir.Node { return s.typed(ir.Float32, shape...) }

func (s *sketch) typed(dt ir.DType, shape ...int) *ir.Node {
	s.Params = append(s.Params, ir.NewParam(dt, shape))
	return s.Params[len(s.Params)-1]
}

func (s *sketch) write(param, value *ir.Node) {
	s.Writes = append(s.Writes, ir.Write{Param: s.ParamIndex()[param], Value: value})
}

func sketched(build func(*sketch) *ir.Node) *ir.Graph {
	var s sketch
	if result := build(&s); result != nil {
		s.Results = append(s.Results, result)
	}
	return &s.Graph
}

func foldByOracle(g *ir.Graph) ([][]byte, error) {
	var values [][]byte
	for i, result := range oracle.Run(g, nil).Results {
		values = append(values, ir.NewBytes(g.Results[i].Bytes()))
		for j, v := range result {
			g.Results[i].DType.Put(values[i], j, v)
		}
	}
	return values, nil
}

func TestPassesRewriteNodes(t *testing.T) {
	for name, tc := range map[string]struct {
		pass  func(*planner) error
		build func(*sketch) *ir.Node
		want  string
	}{
		"identities go": {simplify, func(s *sketch) *ir.Node {
			x := s.input(2, 3)
			return apply(ir.Mul, x.Swap(0, 1).Swap(0, 1).Reshape(6).Reshape(2, 3).Mark(ir.Stop), x.Like(1))
		}, `n0 float32[2 3] = Param 0
			result n0`},
		"adding zero stays, for the sake of -0": {simplify, func(s *sketch) *ir.Node {
			x := s.input(2)
			return apply(ir.Add, x, x.Like(0))
		}, `n0 float32[2] = Param 0
			n1 float32[2] = Const 0
			n2 float32[2] = Add n0 n1
			result n2`},
		"work moves before a broadcast": {simplify, func(s *sketch) *ir.Node {
			return apply(ir.Exp, s.input(2, 1).Broadcast(ir.Shape{2, 9}))
		}, `n0 float32[2 1] = Param 0
			n1 float32[2 1] = Exp n0
			n2 float32[2 9] = Broadcast n1
			result n2`},
		"an empty product is one": {simplify, func(s *sketch) *ir.Node { return s.input(2, 0).Reduce(ir.ReduceProd, 1) },
			`n0 float32[2 0] = Param 0
			n1 float32[2 1] = Const 1
			result n1`},
		"equal nodes merge, but not across a recall": {cse, func(s *sketch) *ir.Node {
			x := s.input(2)
			return apply(ir.Add, apply(ir.Mul, apply(ir.Exp, x), apply(ir.Exp, x)), apply(ir.Exp, x.Recall(1)))
		}, `n0 float32[2] = Param 0
			n1 float32[2] = Exp n0
			n2 float32[2] = Mul n1 n1
			n3 float32[2] = Recall n0 [1]
			n4 float32[2] = Exp n3
			n5 float32[2] = Add n2 n4
			result n5`},
		"narrow arithmetic widens": {widen, func(s *sketch) *ir.Node { return apply(ir.Exp, s.typed(ir.Float16, 2)) },
			`n0 float16[2] = Param 0
			n1 float32[2] = Cast n0
			n2 float32[2] = Exp n1
			n3 float16[2] = Cast n2
			result n3`},
		"costly constants fold, and cheap ones do not": {fold, func(s *sketch) *ir.Node {
			position := ir.Coordinate(ir.Shape{4}, 0).Cast(ir.Float32)
			return apply(ir.Add, apply(ir.Mul, s.input(4), apply(ir.Sin, position)), position)
		}, `n0 int32[4] = Iota
			n1 float32[4] = Cast n0
			n2 float32[4] = Param 0
			n3 float32[4] = Data
			n4 float32[4] = Mul n2 n3
			n5 float32[4] = Add n4 n1
			result n5`},
	} {
		t.Run(name, func(t *testing.T) {
			g := sketched(tc.build)
			before := g.String()
			p := newPlanner(g, plan.Options{Fold: foldByOracle})
			require.NoError(t, tc.pass(p))
			require.NoError(t, p.Verify())
			assert.Equal(t, strings.ReplaceAll(tc.want, "\t", "")+"\n", p.String())
			assert.Equal(t, before, g.String(), "the caller's graph is not changed")
		})
	}
}

func TestTheVerifierFindsWrongNodes(t *testing.T) {
	for want, build := range map[string]func(*sketch) *ir.Node{
		"Add float32[2] []: wrong shape":      func(s *sketch) *ir.Node { return apply(ir.Add, s.input(2), s.input(3)) },
		"Exp int32[2] []: wrong type":         func(s *sketch) *ir.Node { return apply(ir.Exp, s.typed(ir.Int32, 2)) },
		"Slice float32[2] [0 1 1]: wrong":     func(s *sketch) *ir.Node { return s.input(2).Slice(0, 1, 1, 2) },
		"Param float32[] []: cannot be":       func(*sketch) *ir.Node { return ir.NewParam(ir.Float32, nil) },
		"written twice, or with another type": func(s *sketch) *ir.Node { s.write(s.input(2), s.input(3)); return s.input() },
	} {
		assert.ErrorContains(t, sketched(build).Verify(), want)
	}
}
