package grammar

import "iter"

type kind uint8

const (
	literalKind kind = iota
	stringKind
	numberKind
	proseKind // the text around calls
	arrayKind
	objectKind
	sequenceKind // values one after another: the whole text
)

// A node is a set of values of one kind, with no alternatives but in its children.
type node struct {
	id   int32
	kind kind
	live bool // some value satisfies it

	literals []string // sorted
	text     *stringRule
	number   *numberRule
	opener   string // the tag that ends prose

	prefix             []*union // the first items of an array, or all of a sequence
	minItems, maxItems int32
	repeats            bool

	properties []property
	needs      int32 // how many of them end with the last that is required
	otherKey   *node // any key but theirs

	rest *union // the later items, or the values of other keys
}

func sequence(values ...*union) *node { return &node{kind: sequenceKind, prefix: values} }

type property struct {
	key      *node
	value    *union
	required bool
}

// hasRule reports whether the node's states can be as many as the vocabulary has tokens.
func (n *node) hasRule() bool { return n.kind == stringKind || n.kind == numberKind }

// A union is the alternatives for one value. In a finished grammar all are live.
type union struct {
	nodes []*node
	of    []*schema // those that the value must satisfy
}

func (u *union) live() bool { return u != nil && len(u.nodes) > 0 }

// child returns the alternatives for an item or a property, or nil if there may be none.
// The index past the properties stands for every other key.
func (n *node) child(i int32) *union {
	switch {
	case n.kind == arrayKind && i >= n.maxItems:
		return nil
	case int(i) < len(n.prefix):
		return n.prefix[i]
	case int(i) < len(n.properties):
		return n.properties[i].value
	case n.repeats:
		return n.prefix[0]
	}
	return n.rest
}

// keys yields the keys that may come when so many properties are past, each with its index.
func (n *node) keys(past int32) iter.Seq2[int32, *node] {
	return func(yield func(int32, *node) bool) {
		for i := past; int(i) < len(n.properties); i++ {
			if p := n.properties[i]; p.value.live() && !yield(i, p.key) || p.required {
				return
			}
		}
		if n.rest.live() {
			yield(int32(len(n.properties)), n.otherKey)
		}
	}
}

// continues reports whether a container may have more when so many items or properties are past.
func (n *node) continues(past int32) bool {
	if n.kind != objectKind {
		return n.child(past).live()
	}
	for range n.keys(past) {
		return true
	}
	return false
}

// needed yields the children that every value of the node has.
func (n *node) needed(yield func(*union) bool) {
	for i := range min(n.minItems, int32(len(n.prefix)+1)) {
		if !yield(n.child(i)) {
			return
		}
	}
	for _, p := range n.properties {
		if p.required && !yield(p.value) {
			return
		}
	}
}
