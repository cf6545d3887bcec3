package trace

import (
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/autodiff"
)

// unpacksVariables reports whether n is quantised weights whose words and
// scales are variables' own memory, which no evaluation frees.
func unpacksVariables(n *ir.Node) bool {
	return n.Op == ir.Dequantize && inVariable(n.In[0]) && inVariable(n.In[1])
}

func inVariable(n *ir.Node) bool {
	for n.IsView() || n.Op == ir.Stop {
		n = n.In[0]
	}
	return autodiff.IsVariable(n) && n.Op == ir.Param
}
