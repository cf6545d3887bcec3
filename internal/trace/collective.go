package trace

import (
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/exec/ranks"
)

// exchanges is what a frame knows of its collectives.
type exchanges struct {
	collective bool // it has one
	deferred   bool // some are in a checkpoint or a block, whose results are not held
	together   bool // every rank is making the evaluation in hand

	// counts are sums over the ranks if the frame gets a collective, and until then their operands.
	counts []*ir.Node

	shards  map[*ir.Node]*ir.Node // this rank's, of whole values
	clipped map[*ir.Node]bool     // see NoteOwnClipping
}

// Collective records an exchange of t among the ranks of the current job, as the
// public op of a name. The root is that of a broadcast. If when is not nil, it is a
// bool that is the same on all ranks; while it is false nothing is sent, and the
// result is zeros. Outside a job there is one rank, and the result is t.
func (s *Scope) Collective(name string, kind ir.CollectiveKind, root int, t, when *Tensor) *Tensor {
	operands := []*Tensor{t}
	if when != nil {
		operands = append(operands, when)
	}
	o, x := s.Begin(name, operands...), ir.Exchange{Kind: kind, Ranks: 1, Root: root}
	if job := ranks.Current(); job != nil {
		x.Ranks = job.Size
	}
	o.checkExchange(x)
	n := o.In[0]
	var condition *ir.Node
	if when != nil {
		condition = o.In[1].Reshape()
	}
	switch {
	case x.Ranks == 1 && when != nil:
		return o.End(ir.Apply(ir.Where, condition.Broadcast(n.Shape), n, n.Like(0)))
	case x.Ranks == 1 || n.Len() == 0:
		return o.End(n.Collective(x, nil).Alias())
	}

	f := s.body.frame
	f.noteCollective(name)
	result := o.End(n.Collective(x, condition))
	Must(name, f.exchangeNow(result.Node()))
	return result
}

// exchangeNow runs an eager collective at once, so that a value which only some ranks read
// cannot change the order. In a checkpoint that would hold its result until the region ends.
func (f *frame) exchangeNow(n *ir.Node) error {
	if f.tracing || f.regions.Recording() {
		f.deferred = true
		return nil
	}
	f.together = true
	value, err := f.read(n)
	f.together = false
	if err == nil {
		value.Release()
	}
	return err
}

func (o Op) checkExchange(x ir.Exchange) {
	n := o.In[0]
	if x.Kind.Sums() {
		o.Accepts(ir.Add, n)
	}
	switch parted := x.Kind == ir.AllGather || x.Kind == ir.ReduceScatter; {
	case x.Root < 0 || x.Root >= x.Ranks:
		o.Failf("there is no rank %d; the root must be from 0 to %d", x.Root, x.Ranks-1)
	case len(o.In) > 1 && (o.In[1].DType != ir.Bool || o.In[1].Len() != 1):
		o.Failf("the condition must be one bool")
	case parted && len(n.Shape) == 0:
		o.Failf("a scalar has no axis 0 to hold the ranks' parts; Reshape it")
	case x.Kind == ir.ReduceScatter && n.Shape[0]%x.Ranks != 0:
		o.Failf("%d rows do not split evenly among %d ranks; Pad them", n.Shape[0], x.Ranks)
	case x.Kind == ir.AllGather:
		o.Shape(n.Shape.With(0, n.Shape[0]*x.Ranks))
	}
}

// noteCollective is called before a frame gets a collective, or a block that has one.
func (f *frame) noteCollective(op string) {
	for _, n := range f.counts {
		if f.values[n.In[0]] != nil {
			Failf(op, "a gradient in mixed precision was read before the function's first collective, so the ranks cannot share its overflow; read it afterwards")
		}
		n.Become(sumOverRanks(n.In[0]))
	}
	f.collective, f.counts = true, nil
}

func sumOverRanks(n *ir.Node) *ir.Node {
	return n.Collective(ir.Exchange{Kind: ir.AllReduce, Ranks: ranks.Current().Size}, nil)
}

// OnAnyRank returns whether a bool scalar is true on any rank, if the function has a
// collective, even a later one. In any other function it returns the scalar.
func (s *Scope) OnAnyRank(t *Tensor) *Tensor {
	o, f := s.Begin("Grad", t), s.body.frame
	count := o.In[0].Cast(ir.Int32)
	if f.collective {
		return o.End(sumOverRanks(count).Cast(ir.Bool))
	}
	count = count.Alias()
	f.counts = append(f.counts, count)
	return o.End(count.Cast(ir.Bool))
}

// HasCollectives reports whether the function recorded any.
func (t *Trace) HasCollectives() bool { return t.frame.collective }

// lasts reports whether an eager call must keep n's value. Memory runs short at
// other times on other ranks, and one rank cannot repeat a collective by itself.
func (f *frame) lasts(n *ir.Node) bool { return n.IsCollective() || f.deferred }

// NoteOwnClipping says that a factor for clipping follows from this rank's gradients alone.
func (b *Body) NoteOwnClipping(factor *ir.Node) {
	if b.frame.clipped == nil {
		b.frame.clipped = make(map[*ir.Node]bool)
	}
	b.frame.clipped[factor] = true
}

// IsOwnClipping reports whether n is such a factor.
func (b *Body) IsOwnClipping(n *ir.Node) bool { return b.frame.clipped[n] }
