package trace

import (
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/autodiff"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/exec/ranks"
)

// A sharded variable looks like any other. Its slot has this rank's shard; Get
// gathers the whole from the ranks, and Set keeps this rank's shard of what it is given.

// gathers is what a slot knows of the whole values of a sharded variable.
type gathers struct {
	wholes  []*ir.Node // that Get has returned
	applied bool       // a block has gathered it too, out of the frame's sight

	// The last of wholes serves again while the shard is this one, and the region, if any, is open.
	shard  *ir.Node
	region *autodiff.Region
}

func gather(shard *ir.Node) *ir.Node {
	return shard.Collective(ir.Exchange{Kind: ir.AllGather, Ranks: ranks.Current().Size}, nil)
}

// joined returns a gather of shards in the shape of their whole.
func (f *frame) joined(gathered *ir.Node, shape ir.Shape) *ir.Node {
	whole := gathered.Slice(0, 0, 1, shape.Len()).Reshape(shape...).Alias()
	if f.shards == nil {
		f.shards = make(map[*ir.Node]*ir.Node)
	}
	f.shards[whole] = gathered.In[0]
	return whole
}

// whole is Get for a sharded variable. Unless it is held, a gradient gathers it again.
func (f *frame) whole(s *slot, shape ir.Shape, held bool) (*ir.Node, error) {
	if shard := s.get(true); s.shard != shard || s.region != nil && s.region.End() != 0 {
		f.noteCollective("Get")
		gathered := gather(shard)
		s.wholes, s.shard, s.region = append(s.wholes, f.joined(gathered, shape)), shard, f.regions.Current()
		f.regions.NoteGather(gathered, f.tracing) // an eager call keeps the value anyway
		if err := f.exchangeNow(gathered); err != nil {
			return nil, err
		}
	}
	whole := s.wholes[len(s.wholes)-1]
	if held {
		f.regions.Hold(whole)
	}
	return whole, nil
}

// Hold is Get, but a sharded variable is not gathered again for a gradient. It is
// for an op whose gradient reads the variable on some ranks and not on others.
func (s *Scope) Hold(v *exec.Variable) (*ir.Node, error) { return s.get(v, true) }

// Peek is Get, for an update. A sharded variable is not gathered for the sake of
// elementwise ops that lead only to [Scope.Set] or [Scope.Shard].
func (s *Scope) Peek(v *exec.Variable) *Tensor {
	o := s.Begin("Get")
	slot, err := s.body.frame.slot(v)
	Must("Get", err)
	if v.Spread() != exec.Sharded {
		return o.End(slot.get(true))
	}
	return s.Whole(o.End(slot.get(true)), v.Shape())
}

// Whole returns the tensor of a shape that the ranks have shards of. As with [Scope.Peek],
// it is gathered only if something needs more than this rank's shard.
func (s *Scope) Whole(shard *Tensor, shape ir.Shape) *Tensor {
	o, f := s.Begin("Step", shard), s.body.frame
	f.noteCollective("Step")
	f.deferred = true
	return o.End(f.joined(gather(o.In[0]), shape))
}

// Shard returns this rank's shard of t. What fills the last shards is zeros, or
// what t's elementwise ops make of zeros.
func (s *Scope) Shard(t *Tensor) *Tensor {
	o := s.Begin("Step", t)
	return o.End(s.body.frame.shardOf(o.In[0]))
}

// shardOf does n's elementwise ops on the shards of their operands.
func (f *frame) shardOf(n *ir.Node) *ir.Node {
	if shard := f.shards[n]; shard != nil {
		return shard
	}
	job := ranks.Current()
	size := (n.Len() + job.Size - 1) / job.Size
	var shard *ir.Node
	switch {
	case n.Op == ir.Const:
		shard = ir.NewConst(n.DType, ir.Shape{size}, n.Value)
	case n.Op == ir.Broadcast && n.In[0].Len() == 1:
		shard = n.In[0].Reshape(1).Broadcast(ir.Shape{size})
	case n.Op == ir.Stop || n.Op == ir.Custom || n.Op == ir.Reshape:
		shard = f.shardOf(n.In[0])
	case n.Op.Class() == ir.Elementwise:
		shard = n.With(mapped(n.In, f.shardOf))
		shard.Shape = ir.Shape{size}
	default:
		shard = n.Reshape(n.Len()).Pad(0, 0, size*job.Size-n.Len()).Slice(0, job.Rank*size, 1, size)
	}
	if f.shards == nil {
		f.shards = make(map[*ir.Node]*ir.Node)
	}
	f.shards[n] = shard
	return shard
}

// Reduction is how an optimizer takes a gradient that it will sum over the ranks.
// That by a sharded variable is then this rank's shard of the sum.
type Reduction struct {
	// Idle, unless it is nil, is a bool scalar: this rank adds zeros to such a sum, even in place of NaNs.
	Idle *Tensor

	// Made gets the gradients before they are checked for an overflow, which would
	// wait for the last of them. It may replace them.
	Made func(grads []*Tensor)
}

// Reducing calls fn, whose gradient is taken for a reduction.
func (b *Body) Reducing(r Reduction, fn func()) {
	b.reduction = &r
	defer func() { b.reduction = nil }()
	fn()
}

// Reduction returns that of the gradient that is being taken, or nil.
func (b *Body) Reduction() *Reduction { return b.reduction }

// unlessIdle returns a gradient that is on its way to other ranks.
func (b *Body) unlessIdle(grad *ir.Node) *ir.Node {
	if b == nil || b.reduction == nil || b.reduction.Idle == nil {
		return grad
	}
	return ir.Apply(ir.Where, b.reduction.Idle.Node().Broadcast(grad.Shape), grad.Like(0), grad)
}

// GradientBy returns the nodes that a gradient by a variable is summed over.
func (s *Scope) GradientBy(v *exec.Variable) []*ir.Node {
	values := s.ValuesOf(v)
	if values == nil || v.Spread() != exec.Sharded || s.body.reduction != nil {
		return values
	}
	slot := s.body.frame.byVar[v.Storage()]
	if slot.applied {
		Failf("Grad", "a compiled block has used a sharded variable, and keeps no whole gradient by it; use the optimizer's Minimize, or compile this function too")
	}
	return slot.wholes
}
