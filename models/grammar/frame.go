package grammar

import (
	"encoding/binary"
	"sort"
)

// A phase is a place in the syntax of one kind of value. Each kind starts at 0.
type phase uint8

// A frame is how far a value has come, if it is one of a certain node's.
type frame struct {
	node  *node
	phase phase
	// In a container, at is the item or the property that is next. In a literal, it is the
	// first of the literals that begin with the count bytes so far.
	at, count int32

	left       uint8 // for a string's unfinished character
	code, high rune
	text       string // for a number
}

func (f *frame) appendKey(key []byte) []byte {
	for _, n := range [...]int32{f.node.id, int32(f.phase), f.at, f.count, int32(f.left), f.code, f.high, int32(len(f.text))} {
		key = binary.AppendUvarint(key, uint64(n))
	}
	return append(key, f.text...)
}

// The phases of a container, after its first byte.
const (
	afterBracket phase = iota
	afterComma
	afterKey
	afterColon
	afterValue
)

// scan moves a scalar's frame over a byte, or a container's over its first.
func (f *frame) scan(b byte) bool {
	switch n := f.node; n.kind {
	case stringKind:
		return n.text.scan(f, b)
	case numberKind:
		return n.number.scan(f, b)
	case proseKind:
		return f.scanProse(b)
	case arrayKind:
		return b == '['
	case objectKind:
		return b == '{'
	default:
		// Those that begin alike are together, in the order of their next byte.
		rest, seen := n.literals[f.at:], n.literals[f.at][:f.count]
		fits := func(s string) bool { return len(s) >= len(seen) && s[:len(seen)] == seen }
		i := sort.Search(len(rest), func(i int) bool {
			return !fits(rest[i]) || len(rest[i]) > len(seen) && rest[i][len(seen)] >= b
		})
		f.at, f.count = f.at+int32(i), f.count+1
		return i < len(rest) && fits(rest[i]) && rest[i][len(seen)] == b
	}
}

// complete reports whether a value may end where its frame is.
func (f *frame) complete() bool {
	switch n := f.node; n.kind {
	case literalKind:
		return len(n.literals[f.at]) == int(f.count)
	case stringKind:
		return f.phase == afterQuote
	case numberKind:
		return n.number.complete(f)
	case proseKind:
		return int(f.count) == len(n.opener)
	case sequenceKind:
		return int(f.at) == len(n.prefix)
	default:
		return (f.phase == afterBracket || f.phase == afterValue) && f.at >= max(n.minItems, n.needs)
	}
}

func (f *frame) closedBy(b byte) bool {
	return (b == ']' && f.node.kind == arrayKind || b == '}' && f.node.kind == objectKind) && f.complete()
}

// punctuate moves a container's frame over a comma or a colon.
func (f *frame) punctuate(b byte) bool {
	if b == ':' && f.phase == afterKey {
		f.phase = afterColon
		return true
	}
	ok := b == ',' && f.phase == afterValue && f.node.continues(f.at)
	f.phase = afterComma
	return ok
}

func (f *frame) wantsKey() bool {
	return f.node.kind == objectKind && (f.phase == afterBracket || f.phase == afterComma)
}

// children yields the nodes of the key or the value that may start in a container,
// each with the container's frame once that has ended.
func (f *frame) children(yield func(*node, frame) bool) {
	n, next := f.node, *f
	if f.wantsKey() {
		for i, key := range n.keys(f.at) {
			if !yield(key, frame{node: n, phase: afterKey, at: i}) {
				return
			}
		}
		return
	}
	u := n.child(f.at)
	if u == nil || f.phase == afterKey || f.phase == afterValue {
		return
	}
	switch next.phase, next.at = afterValue, f.at+1; {
	case n.kind == sequenceKind:
		next.phase, next.at = afterBracket, f.at%int32(len(n.prefix))+1
	case n.kind == objectKind:
		next.at = min(next.at, int32(len(n.properties)))
	case n.maxItems == unlimited:
		next.at = min(next.at, max(n.minItems, int32(len(n.prefix)))) // states that no count tells apart are one
	}
	for _, child := range u.nodes {
		if !yield(child, next) {
			return
		}
	}
}
