package ir

import "github.com/reprise/reprise/graph/quant"

// PickMatrices returns, for a stack of matrices n [matrices, rows, columns] and Int32
// indices [batch] that are in range, the matrices that those pick. A matmul reads them
// in place, so they take no memory.
func (n *Node) PickMatrices(indices *Node) *Node {
	batch := indices.Len()
	return n.Gather(0, indices.Mark(Fence).Reshape(batch, 1, 1).Broadcast(n.Shape.With(0, batch)))
}

// IsPicked reports whether n is what PickMatrices returns, in any layout or type.
func (n *Node) IsPicked() bool {
	for n.Op == Cast || n.IsView() {
		n = n.In[0]
	}
	if n.Op != Gather || len(n.Shape) != 3 || n.Axis() != 0 {
		return false
	}
	indices := n.In[1]
	for indices.Op != Fence && indices.IsView() {
		indices = indices.In[0]
	}
	return indices.Op == Fence && indices.Len() == n.Shape[0]
}

// WeightsFormat returns the format of n if it is a Dequantize, or matrices picked from one, and otherwise nil.
func (n *Node) WeightsFormat() *quant.Format {
	if n.Op == Gather && n.IsPicked() {
		for n = n.In[0]; n.Op == Reshape || n.Op == Recall; {
			n = n.In[0]
		}
	}
	if n.Op != Dequantize {
		return nil
	}
	return n.Format()
}
