package dist

import (
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/tensor"
)

// AllReduce returns the sum of every rank's t. Floats of 16 bits are summed in
// float32. Its gradient is an AllReduce.
func (*World) AllReduce(s *tensor.Scope, t *tensor.Tensor) *tensor.Tensor {
	return collective(s, ir.AllReduce, 0, t)
}

// ReduceScatter splits the sum of every rank's t evenly along axis 0, and returns this
// rank's part. Its gradient is an AllGather.
func (*World) ReduceScatter(s *tensor.Scope, t *tensor.Tensor) *tensor.Tensor {
	return collective(s, ir.ReduceScatter, 0, t)
}

// AllGather returns every rank's t, joined along axis 0 in the order of the ranks. Its
// gradient is a ReduceScatter. Inside a checkpoint the result is not kept for the
// gradient but gathered again, which is how weights are sharded.
func (*World) AllGather(s *tensor.Scope, t *tensor.Tensor) *tensor.Tensor {
	return collective(s, ir.AllGather, 0, t)
}

// Broadcast returns the t of the rank root. The others give any tensor of the same type
// and shape. The root's gradient is the sum of all ranks', and the others' is zeros.
func (*World) Broadcast(s *tensor.Scope, t *tensor.Tensor, root int) *tensor.Tensor {
	return collective(s, ir.BroadcastFrom, root, t)
}

func collective(s *tensor.Scope, kind ir.CollectiveKind, root int, t *tensor.Tensor) *tensor.Tensor {
	return (*tensor.Tensor)((*trace.Scope)(s).Collective(kind.String(), kind, root, (*trace.Tensor)(t), nil))
}
