package trace

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/autodiff"
)

// unpacksVariables reports whether n is quantised weights whose planes
// are variables' own memory, which no evaluation frees.
func unpacksVariables(n *ir.Node) bool {
	return n.Op == ir.Dequantize && !slices.ContainsFunc(n.In, func(plane *ir.Node) bool { return !inVariable(plane) })
}

func inVariable(n *ir.Node) bool {
	for n.IsView() || n.Op == ir.Stop {
		n = n.In[0]
	}
	return autodiff.IsVariable(n) && n.Op == ir.Param
}
