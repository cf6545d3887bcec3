package grammar

import (
	"bytes"
	"encoding/json"
	"slices"
)

// A keyTracker follows valid JSON, and finds a key that its object already has. It is apart
// from the automaton, which would otherwise have a state for every beginning of every key.
// A copy can look ahead without changing the original, until either is next used.
type keyTracker struct {
	scope                      *scope
	inString, escaped, wantKey bool
	key                        []byte // from its quote, if the string is a key
	fresh                      []freshKey
}

// A scope is an object or an array that is open.
type scope struct {
	parent *scope
	object bool
	keys   map[string]bool
}

// A freshKey is not yet in its scope.
type freshKey struct {
	scope *scope
	key   string
}

// scan takes a byte, and reports whether it repeats no key.
func (t *keyTracker) scan(b byte) bool {
	if t.wantKey && (t.inString || b == '"') {
		t.key = append(t.key, b)
	}
	switch {
	case t.escaped:
		t.escaped = false
	case b == '"':
		if t.inString = !t.inString; !t.inString && t.wantKey && !t.endKey() {
			return false
		}
	case t.inString:
		t.escaped = b == '\\'
	case b == '{' || b == '[':
		t.scope, t.wantKey = &scope{parent: t.scope, object: b == '{'}, b == '{'
	case b == '}' || b == ']':
		t.scope, t.wantKey = t.scope.parent, false
	case b == ',':
		t.wantKey = t.scope.object
	}
	return true
}

func (t *keyTracker) endKey() bool {
	k := freshKey{t.scope, string(t.key[1 : len(t.key)-1])}
	if bytes.IndexByte(t.key, '\\') >= 0 {
		var unescaped string
		_ = json.Unmarshal(t.key, &unescaped) // it is valid
		k.key = unescaped
	}
	if k.scope.keys[k.key] || slices.Contains(t.fresh, k) {
		return false
	}
	t.fresh, t.key, t.wantKey = append(t.fresh, k), nil, false
	return true
}

// commit enters the fresh keys, after which there is no going back.
func (t *keyTracker) commit() {
	for _, k := range t.fresh {
		if k.scope.keys == nil {
			k.scope.keys = map[string]bool{}
		}
		k.scope.keys[k.key] = true
	}
	t.fresh = t.fresh[:0]
}
