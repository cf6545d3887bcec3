package grammar

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A value is a piece of a schema's JSON. It keeps the order of keys, and knows its place.
type value struct {
	parent *value
	key    string // in the parent, or an index; the root's is the document's name

	token    json.Token // a scalar, or the bracket that opens it
	children []*value
	byKey    map[string]*value
}

func parseJSON(data []byte, name string) *value {
	root := &value{key: name}
	if !utf8.Valid(data) {
		panic(fail(root, "it is not UTF-8"))
	}
	if err := json.Unmarshal(data, new(json.RawMessage)); err != nil {
		panic(fail(root, "it is not JSON: %w", err))
	}
	d := json.NewDecoder(bytes.NewReader(data))
	d.UseNumber()
	root.decode(d, 0)
	return root
}

// decode reads JSON that is known to be valid.
func (v *value) decode(d *json.Decoder, depth int) {
	if v.token, _ = d.Token(); !v.isObject() && !v.isArray() {
		return
	}
	if depth == maxSchemaDepth {
		panic(fail(v, "it nests deeper than the limit of %d", maxSchemaDepth))
	}
	v.byKey = map[string]*value{}
	for d.More() {
		child := &value{parent: v, key: strconv.Itoa(len(v.children))}
		if v.isObject() {
			key, _ := d.Token()
			if child.key, _ = key.(string); v.byKey[child.key] != nil {
				panic(fail(child, "the key is repeated"))
			}
		}
		child.decode(d, depth+1)
		v.children, v.byKey[child.key] = append(v.children, child), child
	}
	_, _ = d.Token() // the bracket
}

func (v *value) isObject() bool { return v.token == json.Delim('{') }
func (v *value) isArray() bool  { return v.token == json.Delim('[') }

// path returns the value's JSON Pointer, with long keys cut.
func (v *value) path() string {
	if v.parent == nil {
		return v.key
	}
	return v.parent.path() + "/" + strings.NewReplacer("~", "~0", "/", "~1").Replace(fmt.Sprintf("%.64s", v.key))
}

func (v *value) members() []*value {
	if !v.isObject() {
		panic(fail(v, "it must be an object"))
	}
	return v.children
}

func (v *value) elements() []*value {
	if !v.isArray() {
		panic(fail(v, "it must be an array"))
	}
	return v.children
}

func (v *value) text() string {
	s, ok := v.token.(string)
	if !ok {
		panic(fail(v, "it must be a string"))
	}
	return s
}

// The limits on a number in a schema, which every float64 is within.
const (
	maxNumberBytes = 400
	maxExponent    = 400
)

func (v *value) number() *big.Rat {
	n, ok := v.token.(json.Number)
	if !ok {
		panic(fail(v, "it must be a number"))
	}
	_, power, _ := strings.Cut(strings.ToLower(n.String()), "e")
	if exponent, _ := strconv.Atoi(power); len(n) > maxNumberBytes || exponent < -maxExponent || exponent > maxExponent {
		panic(fail(v, "the number is past the limits of %d digits and an exponent of ±%d", maxNumberBytes, maxExponent))
	}
	r, _ := new(big.Rat).SetString(n.String())
	return r
}

// unlimited stands for any count that is too great to be reached.
const unlimited = 1 << 30

func (v *value) count() int32 {
	n := v.number()
	if !n.IsInt() || n.Sign() < 0 {
		panic(fail(v, "it must be a whole number that is not negative"))
	}
	f, _ := n.Float64()
	return int32(min(f, unlimited))
}

// spelling returns the one way in which a scalar is generated, so that equal values have equal spellings.
func (v *value) spelling() string {
	switch t := v.token.(type) {
	case string:
		return quote(t)
	case json.Number:
		n := v.number()
		return n.FloatString(decimals(n))
	case bool:
		return strconv.FormatBool(t)
	}
	return "null"
}

// decimals returns how many digits a number from JSON has after its point.
func decimals(n *big.Rat) int {
	places, _ := n.FloatPrec()
	return places
}

func quote(s string) string {
	var out strings.Builder
	e := json.NewEncoder(&out)
	e.SetEscapeHTML(false)
	_ = e.Encode(s) // it takes any string
	return strings.TrimSuffix(out.String(), "\n")
}

// has reports whether a sorted list has a string.
func has(sorted []string, s string) bool {
	_, found := slices.BinarySearch(sorted, s)
	return found
}
