package jinja

import (
	"cmp"
	"math"
	"math/big"
	"slices"
	"strings"
)

func (r *renderer) compare(op string, x, y Value) bool {
	switch op {
	case "==":
		return r.equal(x, y)
	case "!=":
		return !r.equal(x, y)
	case "in":
		return r.contains(y, x)
	case "not in":
		return !r.contains(y, x)
	}
	order, ordered := r.order(op, x, y, 0)
	return ordered && (order < 0 && op[0] == '<' || order > 0 && op[0] == '>' || order == 0 && len(op) == 2)
}

func (r *renderer) equal(x, y Value) bool { return r.equalAt(x, y, 0) }

func (r *renderer) equalAt(x, y Value, depth int) bool {
	r.visit(depth)
	if isText(x) && isText(y) {
		a, b := asText(x).s, asText(y).s
		r.spend(min(len(a), len(b)) / bytesPerStep)
		return a == b
	} else if isNumber(x) && isNumber(y) {
		order, ordered := orderNumbers(x, y)
		if !ordered && depth > 0 {
			panic(unsupported("comparing a NaN within a value")) // Python goes by its identity there
		}
		return ordered && order == 0
	}
	switch x := x.(type) {
	case Text, markup:
		return false
	case undefined:
		return isUndefined(y)
	case *sequence:
		s, ok := y.(*sequence)
		if ok && !x.indexed() && !s.indexed() {
			panic(unsupported("comparing the views of dicts"))
		}
		return ok && x.kind == s.kind && slices.EqualFunc(x.items, s.items, func(a, b Value) bool { return r.equalAt(a, b, depth+1) })
	case *dict:
		d, ok := y.(*dict)
		if !ok || len(d.keys) != len(x.keys) {
			return false
		}
		for i, key := range x.keys {
			if v, ok := r.get(d, key); !ok || !r.equalAt(x.values[i], v, depth+1) {
				return false
			}
		}
		return true
	case *function:
		if f, ok := y.(*function); ok && f != x && f.name == x.name {
			panic(unsupported("comparing methods"))
		}
	}
	return x == y
}

// order returns the sign of x - y, or false if a NaN leaves them unordered.
func (r *renderer) order(op string, x, y Value, depth int) (int, bool) {
	r.visit(depth)
	if isText(x) && isText(y) {
		r.read(asText(x).s)
		return strings.Compare(asText(x).s, asText(y).s), true // UTF-8 sorts as its code points do
	} else if isNumber(x) && isNumber(y) {
		return orderNumbers(x, y)
	}
	s, _ := x.(*sequence)
	t, _ := y.(*sequence)
	if s == nil || t == nil || !s.concrete() || s.kind != t.kind {
		panic(wrongOperands(op, x, y))
	}
	for i := range min(len(s.items), len(t.items)) {
		if !r.equalAt(s.items[i], t.items[i], depth+1) {
			return r.order(op, s.items[i], t.items[i], depth+1)
		}
	}
	return cmp.Compare(len(s.items), len(t.items)), true
}

func orderNumbers(x, y Value) (int, bool) {
	a, aIsInt := toInt(x)
	b, bIsInt := toInt(y)
	if aIsInt && bIsInt {
		return cmp.Compare(a, b), true
	} else if math.IsNaN(asFloat(x)) || math.IsNaN(asFloat(y)) {
		return 0, false
	}
	exact := func(v Value) *big.Float { // a float64 does not hold every int
		if n, ok := toInt(v); ok {
			return new(big.Float).SetInt64(int64(n))
		}
		return big.NewFloat(asFloat(v))
	}
	return exact(x).Cmp(exact(y)), true
}

func (r *renderer) contains(all, v Value) bool {
	if t, ok := toText(all); ok {
		r.read(t.s)
		return strings.Contains(t.s, asText(v).s)
	} else if d, ok := all.(*dict); ok {
		_, found := r.get(d, v)
		return found
	} else if s, ok := all.(*sequence); ok && s.kind == keysKind {
		r.mustHash(v)
	}
	for items := r.iterate(all); ; {
		if item, ok := r.next(items); !ok || r.equalAt(item, v, 1) {
			return ok
		}
	}
}

// sorted is Python's, with a key.
func (r *renderer) sorted(items []Value, key func(Value) Value, reverse Value) []Value {
	type keyed struct{ key, item Value }
	all := make([]keyed, len(items))
	for i, item := range items {
		all[i] = keyed{key(item), item}
	}
	direction := 1
	if truth(reverse) {
		direction = -1
	}
	slices.SortStableFunc(all, func(a, b keyed) int {
		order, ordered := r.order("<", a.key, b.key, 0)
		if !ordered {
			panic(unsupported("sorting a NaN"))
		}
		return direction * order
	})
	for i := range all {
		items[i] = all[i].item
	}
	return items
}
