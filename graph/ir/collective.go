package ir

// CollectiveKind is what a Collective does with the ranks' operands.
type CollectiveKind int

// The kinds. Parts lie along axis 0, in the order of the ranks.
const (
	AllReduce     CollectiveKind = iota // their sum
	ReduceScatter                       // this rank's part of their sum
	AllGather                           // all of them, joined
	BroadcastFrom                       // the root's
	ReduceTo                            // their sum on the root, and zeros on the others
	numCollectiveKinds
)

func (k CollectiveKind) String() string {
	return [...]string{"AllReduce", "ReduceScatter", "AllGather", "Broadcast", "Reduce"}[k]
}

// Sums reports whether the kind adds the operands.
func (k CollectiveKind) Sums() bool { return k != AllGather && k != BroadcastFrom }

// Adjoint returns the kind that is k's gradient, for the sum of the ranks' losses.
func (k CollectiveKind) Adjoint() CollectiveKind {
	return [...]CollectiveKind{AllReduce, AllGather, ReduceScatter, ReduceTo, BroadcastFrom}[k]
}

// Exchange is the settings of a Collective.
type Exchange struct {
	Kind  CollectiveKind
	Ranks int // at least 2, in a node
	Root  int // of a BroadcastFrom or a ReduceTo
}

func (x Exchange) shapeOf(operand Shape) Shape {
	switch x.Kind {
	case AllGather:
		return operand.With(0, operand[0]*x.Ranks)
	case ReduceScatter:
		return operand.With(0, operand[0]/x.Ranks)
	}
	return operand
}

// Collective returns an exchange of n among the ranks of a job. Narrow types are
// summed in their wide type. If when, a Bool scalar, is given, it must be the same on
// all ranks; while it is false nothing is sent, and the result is zeros.
func (n *Node) Collective(x Exchange, when *Node) *Node {
	if n.Len() == 0 || x.Ranks == 1 && when == nil {
		return n.Reshape(x.shapeOf(n.Shape)...)
	}
	in := []*Node{n}
	if x.Kind.Sums() {
		in[0] = n.Cast(n.DType.Wide())
	}
	if when != nil {
		in = append(in, when)
	}
	out := New(Collective, in[0].DType, x.shapeOf(n.Shape), in, int(x.Kind), x.Ranks, x.Root, 0)
	if when != nil {
		out = Apply(Where, when.Broadcast(out.Shape), out, out.Like(0))
	}
	return out.Cast(n.DType)
}

// Exchange returns the settings of a Collective.
func (n *Node) Exchange() Exchange { return Exchange{CollectiveKind(n.Ints[0]), n.Ints[1], n.Ints[2]} }

// SetSerial numbers a Collective that nothing shares, so that it equals no other.
func (n *Node) SetSerial(serial int) { n.Ints = append(n.Ints[:3:3], serial) }

// IsCollective reports whether n is a Collective.
func (n *Node) IsCollective() bool { return n.Op == Collective }

// validCollective is the verifier's rule for all of a Collective but the range of its settings.
func (n *Node) validCollective() bool {
	if len(n.In) < 1 || len(n.In) > 2 || len(n.In) == 2 && (n.In[1].DType != Bool || len(n.In[1].Shape) > 0) {
		return false
	}
	x, in := n.Exchange(), n.In[0]
	if x.Kind.Sums() && (n.DType == Bool || n.DType != n.DType.Wide()) {
		return false
	}
	if (x.Kind == AllGather || x.Kind == ReduceScatter) && len(in.Shape) == 0 || x.Kind == ReduceScatter && in.Shape[0]%x.Ranks != 0 {
		return false
	}
	return x.Root < x.Ranks && n.DType == in.DType && n.Shape.Equal(x.shapeOf(in.Shape))
}
