package trace

import (
	"fmt"
	"maps"
	"slices"

	"github.com/reprise/reprise/graph/ir"
)

// Differs returns an error that names the line at which a later trace of the
// same function computes something else. It is nil if the two have the same
// fingerprints.
func (t *Trace) Differs(later *Trace) error {
	prints := make(fingerprints)
	was, now := t.outputs(), later.outputs()
	if probe := t.rules.Load(); probe != nil {
		was, now = append(was, probe.grads...), append(now, later.recordRules(probe.rules).grads...)
	}
	before, after := prints.add(t, was), prints.add(later, now)
	if maps.Equal(hashes(prints, was), hashes(prints, now)) {
		return nil
	}
	n, change := firstChange(prints, before, after)
	return newError(errorFields{Position: lineOf(n, after), Op: "Call", Err: fmt.Errorf("the function no longer does what was compiled: %s; "+
		"what varies between calls must be an input or a variable, and random numbers must come from the scope", change)})
}

// output is a value that leaves a trace.
type output struct {
	position int      // of a result, or else one of the roles below
	param    *ir.Node // that the role is about
	value    *ir.Node
}

const (
	newValue = -1 - iota
	gradientBy
)

// outputs returns the values that a call returns and writes.
func (t *Trace) outputs() (all []output) {
	g := t.whole()
	for i, n := range g.Results {
		all = append(all, output{position: i, value: n})
	}
	for _, w := range g.Writes {
		all = append(all, output{newValue, g.Params[w.Param], w.Value})
	}
	return all
}

// hashes returns the outputs in a form that does not depend on their order.
func hashes(prints fingerprints, outputs []output) map[[2]uint64]uint64 {
	all := make(map[[2]uint64]uint64)
	for _, o := range outputs {
		key := [2]uint64{uint64(o.position)}
		if o.param != nil {
			key[1] = prints[o.param.ID].exact.hash
		}
		all[key] = prints[o.value.ID].exact.hash
	}
	return all
}

// ruleProbe is the gradient of all of a block's results by all of its parameters.
// It is recorded only to be compared with a later trace's: a block's gradient is
// compiled once too, and a user's gradient rule may close over a number that changes.
type ruleProbe struct {
	rules Rules
	grads []output
}

func (b *Block) recordRules(rules Rules) (r *ruleProbe) {
	r = &ruleProbe{rules: rules}
	defer Recover(new(error)) // a rule may refuse a gradient that the program never takes
	seeds := mapped(b.results, func(n *ir.Node) *ir.Node { return n.Like(1) })
	for i, g := range b.differentiate(rules, b.results, seeds, slices.Collect(slices.Chunk(b.params, 1))) {
		if g != nil {
			r.grads = append(r.grads, output{gradientBy, b.params[i], g})
		}
	}
	return r
}

// firstChange returns the node of a later trace that best explains how it
// differs from an earlier one. A new leaf is preferred, since a sum in another
// order also has new nodes.
func firstChange(prints fingerprints, before, after []*ir.Node) (*ir.Node, string) {
	isLeaf := func(n *ir.Node) bool { return n.Op.Class() == ir.Leaf }
	added, removed := missingFrom(prints, before, after), missingFrom(prints, after, before)
	if len(added) == 0 {
		return nil, "it returns or sets other values"
	}
	n := added[max(slices.IndexFunc(added, isLeaf), 0)]
	was := slices.IndexFunc(removed, func(old *ir.Node) bool { return old.Op == n.Op && lineAt(old) == lineAt(n) })
	switch {
	case n.Op == ir.Param:
		return n, "it uses another variable or input"
	case was < 0:
		return n, fmt.Sprintf("it has a new op, %v", n.Op)
	case n.Op == ir.Const && removed[was].Value != n.Value:
		return n, fmt.Sprintf("a number was %s and is now %s", removed[was].DType.Format(removed[was].Value), n.DType.Format(n.Value))
	case n.Op == ir.Data:
		return n, "a tensor that it closes over has other values"
	}
	return n, fmt.Sprintf("%v has other operands", n.Op)
}

// missingFrom returns those of nodes that have no twin, on their line, among others.
func missingFrom(prints fingerprints, others, nodes []*ir.Node) []*ir.Node {
	type twin struct {
		line string
		hash uint64
	}
	unmatched := make(map[twin]int)
	for _, n := range others {
		unmatched[twin{lineAt(n), prints[n.ID].exact.hash}]++
	}
	return slices.DeleteFunc(slices.Clone(nodes), func(n *ir.Node) bool {
		key := twin{lineAt(n), prints[n.ID].exact.hash}
		unmatched[key]--
		return unmatched[key] >= 0
	})
}

func lineAt(n *ir.Node) string {
	if n.Site == nil {
		return ""
	}
	return n.Site.Position()
}

// lineOf returns the line of the first of nodes that is, or uses, n and has
// one. Failing that it is the line of the call.
func lineOf(n *ir.Node, nodes []*ir.Node) string {
	uses := map[*ir.Node]bool{n: true}
	for _, m := range nodes {
		uses[m] = uses[m] || slices.ContainsFunc(m.In, func(in *ir.Node) bool { return uses[in] })
		if uses[m] && lineAt(m) != "" {
			return lineAt(m)
		}
	}
	return here()
}
