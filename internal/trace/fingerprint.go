package trace

import (
	"hash/maphash"
	"math/bits"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/autodiff"
	"github.com/reprise/reprise/internal/exec"
)

// A fingerprint is a hash of what a node computes, from its op and its
// operands' fingerprints. It does not depend on what ranging over a Go map
// would change: the order in which ops were recorded, random numbers were drawn,
// or the terms of a sum were added.
type fingerprint struct {
	exact digest
	// loose also ignores the order of a concatenation's parts. A reduction takes
	// that of its operand, so Stack(parts...).Sum() is one sum in any order.
	loose digest
}

type digest struct {
	hash uint64

	// If the node ends a chain of one commutative op, such as a+b-c, these are the
	// op and the sum of its terms' hashes.
	chain chain
	terms uint64
}

type chain struct {
	op   ir.Op
	axis int // of a Concat
}

// chainOf returns the chain that n continues, if its op can be reordered.
func chainOf(n *ir.Node, loose bool) (chain, bool) {
	switch n.Op {
	case ir.Add, ir.Sub:
		return chain{op: ir.Add}, true
	case ir.Mul, ir.Div:
		return chain{op: ir.Mul}, true
	case ir.Max, ir.Min, ir.And, ir.Or, ir.Xor:
		return chain{op: n.Op}, true
	case ir.Concat:
		return chain{ir.Concat, n.Axis()}, loose
	}
	return chain{}, false
}

var hashSeed = maphash.MakeSeed()

func mix(a, b uint64) uint64 { return maphash.Comparable(hashSeed, [2]uint64{a, b}) }

// addTerms adds modulo a prime, since modulo 2⁶⁴ a chain of x+x would end in 0.
func addTerms(a, b uint64) uint64 {
	sum, carry := bits.Add64(a, b, 0)
	return bits.Rem64(carry, sum, 1<<61-1)
}

// fingerprints holds those of nodes, by ID. Two traces share one, so that a free
// tensor that both use is hashed once, and matches even if its history was cut.
type fingerprints map[int]fingerprint

// add hashes what a trace computes for some outputs, and returns those nodes in order.
func (prints fingerprints) add(t *Trace, outputs []output) []*ir.Node {
	roots := mapped(outputs, func(o output) *ir.Node { return o.value })
	for i, n := range t.params {
		identity := [2]int{0, i} // an input
		switch j := i - t.inputs; {
		case j >= len(t.variables):
			identity = [2]int{1, j - len(t.variables)} // the random stream
		case j >= 0 && t.variables[j].closedOver != nil:
			identity = [2]int{2, t.variables[j].closedOver.ID()}
		case j >= 0:
			identity = [2]int{3, t.variables[j].position}
		}
		prints[n.ID] = leaf(maphash.Comparable(hashSeed, identity))
	}
	nodes := ir.Reach(roots, func(n *ir.Node) []*ir.Node {
		if _, known := prints[n.ID]; known {
			return nil
		}
		if t.frame.drawNumbers[n] {
			return n.In[:1]
		}
		return n.Operands()
	})
	var key []byte
	for _, n := range nodes {
		if _, known := prints[n.ID]; known {
			continue
		}
		switch {
		case n.Op == ir.Data:
			prints[n.ID] = leaf(mix(maphash.Bytes(hashSeed, n.AppendOp(key[:0])), n.Stored().(*exec.Blob).Checksum()))
		case passesValue(n) || t.frame.drawNumbers[n]:
			prints[n.ID] = prints[n.In[0].ID]
		case n.Op == ir.Slice && n.Site != nil && n.Site.Gradient: // of a part, wherever it was joined
			loose := prints[n.In[0].ID].loose
			prints[n.ID] = fingerprint{loose, loose}
		default:
			key = n.AppendOp(key[:0])
			own := maphash.Bytes(hashSeed, key)
			prints[n.ID] = fingerprint{prints.digest(n, own, n.Op.Class() == ir.Reduction), prints.digest(n, own, true)}
		}
	}
	return nodes
}

func leaf(hash uint64) fingerprint { return fingerprint{digest{hash: hash}, digest{hash: hash}} }

// passesValue reports whether n is its operand under another name.
func passesValue(n *ir.Node) bool {
	return autodiff.IsVariable(n) || n.Op.Separates() || n.Op == ir.Reshape && n.Shape.Equal(n.In[0].Shape)
}

// digest hashes n, given the hash of all but its operands.
func (prints fingerprints) digest(n *ir.Node, own uint64, loose bool) digest {
	c, commutes := chainOf(n, loose)
	d := digest{hash: own}
	for i, in := range n.Operands() {
		operand := prints[in.ID].exact
		if loose {
			operand = prints[in.ID].loose
		}
		switch inverse := i == 1 && n.Op != c.op; {
		case !commutes:
			d.hash = mix(d.hash, operand.hash)
		case operand.chain == c && !inverse:
			d.terms = addTerms(d.terms, operand.terms)
		default:
			d.terms = addTerms(d.terms, mix(operand.hash, uint64(ir.Flag(inverse))))
		}
	}
	if commutes {
		d.chain, d.hash = c, mix(maphash.Comparable(hashSeed, c), d.terms)
	}
	return d
}
