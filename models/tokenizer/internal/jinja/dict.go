package jinja

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
)

// A dict keeps its keys in the order in which they were first set.
type dict struct {
	keys, values []Value
	index        map[any]int // by hash
	turn         int         // of a message
}

var (
	messageKeys  = []Value{plain("role"), plain("content")}
	messageIndex = map[any]int{"role": 0, "content": 1}
)

// Message returns a dict with a role and a content. What a loop prints while it
// is at this dict has the given [Origin.Turn], which is positive.
func Message(role, content Text, turn int) Value {
	return &dict{messageKeys, []Value{role, content}, messageIndex, turn}
}

// Dict returns an empty dict.
func Dict() Value { return new(dict) }

// Set gives a key of a [Dict] or a [Message] a value.
func Set(in Value, key string, v Value) {
	d, _ := in.(*dict)
	if d.turn > 0 { // messages share their keys
		d.keys, d.index = slices.Clone(d.keys), maps.Clone(d.index)
	}
	d.put(key, plain(key), v)
}

// tupleHash is a tuple's items' hashes, spelled out.
type tupleHash string

// hash returns a comparable value that is the same for keys that Python finds
// equal, or false if v cannot be a key.
func (r *renderer) hash(v Value, depth int) (any, bool) {
	r.visit(depth)
	if t, ok := toText(v); ok {
		r.read(t.s)
		return t.s, true
	} else if n, ok := toInt(v); ok {
		return n, true
	}
	switch v := v.(type) {
	case nil:
		return nil, true
	case undefined:
		return undefined{}, true
	case float64:
		if v == math.Trunc(v) && math.MinInt <= v && v < math.MaxInt {
			return int(v), true
		}
		return v, true
	case *dict:
		return nil, false
	case *sequence:
		if v.kind == tupleKind {
			return r.hashTuple(v.items, depth)
		} else if v.kind != rangeKind && v.kind != valuesKind {
			return nil, false
		}
	}
	panic(unsupported("%s as a key", typeName(v)))
}

func (r *renderer) hashTuple(items []Value, depth int) (any, bool) {
	var all strings.Builder
	for _, item := range items {
		h, ok := r.hash(item, depth+1)
		if !ok {
			return nil, false
		}
		s := fmt.Sprintf("%T %[1]v", h)
		r.read(s)
		fmt.Fprint(&all, len(s), " ", s)
	}
	return tupleHash(all.String()), true
}

func (r *renderer) mustHash(key Value) any {
	h, ok := r.hash(key, 0)
	if !ok {
		panic(fail("%s cannot be a key", typeName(key)))
	}
	return h
}

func (d *dict) byHash(h any) (Value, bool) {
	if i, ok := d.index[h]; ok {
		return d.values[i], true
	}
	return nil, false
}

func (r *renderer) get(d *dict, key Value) (Value, bool) { return d.byHash(r.mustHash(key)) }

func (r *renderer) set(d *dict, key, v Value) {
	if d.index == nil {
		r.spend(tableSteps)
	}
	d.put(r.mustHash(key), key, v)
}

func (d *dict) put(h any, key, v Value) {
	if i, ok := d.index[h]; ok {
		d.values[i] = v
		return
	}
	if d.index == nil {
		d.index = map[any]int{}
	}
	d.index[h] = len(d.keys)
	d.keys, d.values = append(d.keys, key), append(d.values, v)
}

// pairs returns a tuple for each key and its value.
func (r *renderer) pairs(d *dict) []Value {
	r.spend(3 * len(d.keys))
	pairs := make([]Value, len(d.keys))
	for i, key := range d.keys {
		pairs[i] = tuple(key, d.values[i])
	}
	return pairs
}
