package grammar

import (
	"encoding/binary"
	"math/big"
	"slices"
)

// A compiler turns schemas into nodes. What a value must satisfy is a list of schemas,
// since $ref, allOf and anyOf each add to the keywords beside them. A list is expanded
// to one list for each combination of alternatives, and the keywords of each are merged.
// There is one union for each list, which is how recursion ends.
type compiler struct {
	reader
	grammar *Grammar
	nodes   []*node
	unions  []*union
	byList  map[string]*union
	byRule  map[any]*node
	oneOfs  []oneOf
	needed  []*union // those that some value must satisfy
	at      *value   // what is being expanded, for errors
}

func newCompiler() *compiler {
	return &compiler{
		reader:  reader{byValue: map[*value]*schema{}, patterns: map[string]*dfa{}},
		grammar: new(Grammar), byList: map[string]*union{}, byRule: map[any]*node{}, at: &value{key: "#"},
	}
}

// unionOf returns the alternatives that satisfy all the schemas. finish fills them in.
func (c *compiler) unionOf(schemas ...*schema) *union {
	var (
		key  []byte
		list []*schema
	)
	for _, s := range schemas {
		for s != nil && s.alias { // so that a definition is expanded once, however often it is used
			s = s.all[0]
		}
		if c.spend(c.at, 1+len(list)); s != nil && !slices.Contains(list, s) {
			key, list = binary.AppendUvarint(key, uint64(s.id)), append(list, s)
		}
	}
	u := c.byList[string(key)]
	if u == nil {
		c.spend(c.at, 32)
		u = &union{of: list}
		c.byList[string(key)], c.unions = u, append(c.unions, u)
	}
	return u
}

// unionOfEach returns the union for one part of a value, given each schema's say on it.
func (c *compiler) unionOfEach(list []*schema, part func(*schema) *schema) *union {
	parts := make([]*schema, len(list))
	for i, s := range list {
		parts[i] = part(s)
	}
	return c.unionOf(parts...)
}

func (c *compiler) add(n *node) *node {
	if len(c.nodes) == maxNodes {
		panic(fail(c.at, "the schema expands to more parts than the limit of %d", maxNodes))
	}
	n.id, c.nodes = int32(len(c.nodes)), append(c.nodes, n)
	return n
}

// share adds a string's or a number's node, unless there is one with the same rule.
func (c *compiler) share(rule any, n *node) *node {
	if c.byRule[rule] == nil {
		c.byRule[rule] = c.add(n)
	}
	return c.byRule[rule]
}

func (c *compiler) literal(sorted ...string) *node {
	for _, s := range sorted {
		c.spend(c.at, len(s))
		for _, b := range []byte(s) {
			c.grammar.spells[b] = true
		}
	}
	return c.add(&node{kind: literalKind, literals: sorted})
}

func (c *compiler) only(literal string) *union { return &union{nodes: []*node{c.literal(literal)}} }

func (c *compiler) finish(roots ...*node) *Grammar {
	for i := 0; i < len(c.unions); i++ { //nolint:intrange // expanding one may add others
		u := c.unions[i]
		if len(u.of) > 0 {
			c.at = u.of[0].at
		}
		u.nodes = c.expand(nil, nil, u.of...)
		rules := map[*node]bool{}
		for _, n := range u.nodes {
			if n.hasRule() {
				rules[n] = true
			}
		}
		if len(rules) > maxRules {
			panic(fail(c.at, "a value has more alternative patterns, lengths and ranges than the limit of %d", maxRules))
		}
	}
	c.prune()
	for _, o := range c.oneOfs {
		c.checkExclusive(o)
	}
	for _, root := range roots {
		c.needed, c.grammar.roots = append(c.needed, root.prefix...), append(c.grammar.roots, c.add(root))
	}
	for _, u := range c.needed {
		if !u.live() {
			panic(fail(u.of[0].at, "no value satisfies the schema"))
		}
	}
	for _, u := range c.unions {
		u.of = nil // the documents are no longer needed
	}
	c.grammar.anyKeys = slices.ContainsFunc(c.nodes, func(n *node) bool { return n.kind == objectKind && n.rest.live() })
	return c.grammar
}

// expand returns the nodes that satisfy a list, a branch of each choice, and some more schemas.
func (c *compiler) expand(list []*schema, choices []choice, more ...*schema) (nodes []*node) {
	list, choices, more = slices.Clip(list), slices.Clip(choices), slices.Clip(more)
	for ; len(more) > 0; more = more[1:] {
		if c.spend(c.at, 8+len(list)+len(choices)); !slices.Contains(list, more[0]) {
			s := more[0]
			list, choices, more = append(list, s), append(choices, s.choices...), append(more, s.all...)
		}
	}
	if len(choices) == 0 {
		return c.merge(list)
	}
	first, branches := choices[0], [][]*node(nil)
	for _, branch := range first.branches {
		some := c.expand(list, choices[1:], branch)
		if branches, nodes = append(branches, some), append(nodes, some...); len(nodes) > maxAlternatives {
			panic(fail(first.at, "a value has more alternatives than the limit of %d", maxAlternatives))
		}
	}
	if first.exclusive {
		c.oneOfs = append(c.oneOfs, oneOf{first.at, branches})
	}
	return nodes
}

// merge returns a node for each kind of value that all of a list allow.
func (c *compiler) merge(list []*schema) (nodes []*node) {
	types, scalars, numbers := anyType, []string(nil), numberLimits{}
	for _, s := range list {
		types &= s.types
		numbers.add(s.numbers)
		if c.spend(c.at, 8*len(scalars)+len(s.scalars)+1); scalars == nil {
			scalars = slices.Clone(s.scalars)
		} else if s.scalars != nil {
			scalars = slices.DeleteFunc(scalars, func(spelling string) bool { return !has(s.scalars, spelling) })
		}
	}
	numbers.types = types
	var text *stringRule
	if types&stringType != 0 {
		text = c.mergeStrings(list)
	}
	enumerated := scalars != nil
	if !enumerated {
		scalars = []string{"false", "null", "true"}
	}
	if scalars = slices.DeleteFunc(scalars, func(s string) bool { return !c.allows(s, types, text, numbers) }); len(scalars) > 0 {
		nodes = append(nodes, c.literal(scalars...))
	}
	if enumerated {
		return nodes
	}
	if text != nil && text.alive(0, 0) {
		nodes = append(nodes, c.share([3]any{text.dfa, text.minLength, text.maxLength}, &node{kind: stringKind, text: text}))
	}
	if types&integerType != 0 {
		c.spend(c.at, numbers.cost())
		if rule := newNumberRule(numbers); rule != nil {
			nodes = append(nodes, c.share(rule.String(), &node{kind: numberKind, number: rule}))
		}
	}
	if types&arrayType != 0 {
		if n := c.mergeArrays(list); n.minItems <= n.maxItems {
			nodes = append(nodes, c.add(n))
		}
	}
	if types&objectType != 0 {
		nodes = append(nodes, c.add(c.mergeObjects(list)))
	}
	return nodes
}

// allows reports whether a scalar satisfies the keywords of its type.
func (c *compiler) allows(spelling string, types typeSet, text *stringRule, numbers numberLimits) bool {
	c.spend(c.at, len(spelling))
	switch spelling[0] {
	case 'n':
		return types&nullType != 0
	case 't', 'f':
		return types&booleanType != 0
	case '"':
		return text != nil && text.matches(spelling)
	}
	c.spend(c.at, numbers.cost())
	n, _ := new(big.Rat).SetString(spelling)
	return numbers.contain(n)
}

func (c *compiler) mergeStrings(list []*schema) *stringRule {
	r := &stringRule{dfa: anyText, maxLength: unlimited}
	for _, s := range list {
		r.minLength, r.maxLength = max(r.minLength, s.minLength), min(r.maxLength, s.maxLength)
		for _, pattern := range s.patterns {
			r.dfa = c.intersect(c.at, r.dfa, pattern)
		}
	}
	if r.dfa != anyText && r.minLength <= r.maxLength {
		c.spend(c.at, int(min(int64(r.minLength)*int64(r.dfa.size), maxWork+1)))
		r.tabulate()
	}
	return r
}

func (c *compiler) mergeArrays(list []*schema) *node {
	n, listed := &node{kind: arrayKind, maxItems: unlimited}, 0
	for _, s := range list {
		n.minItems, n.maxItems, listed = max(n.minItems, s.minItems), min(n.maxItems, s.maxItems), max(listed, len(s.prefix))
	}
	for i := range listed {
		n.prefix = append(n.prefix, c.unionOfEach(list, func(s *schema) *schema {
			if i < len(s.prefix) {
				return s.prefix[i]
			}
			return s.items
		}))
	}
	n.rest = c.unionOfEach(list, func(s *schema) *schema { return s.items })
	return n
}

func (c *compiler) mergeObjects(list []*schema) *node {
	var (
		names           []string
		named, required = map[string]bool{}, map[string]bool{}
		closed          bool
	)
	name := func(key string) {
		if c.spend(c.at, 8); !named[key] {
			names, named[key] = append(names, key), true
		}
	}
	for _, s := range list {
		for _, key := range s.names {
			name(key)
		}
		closed = closed || s.additional != nil && s.additional.types == 0
	}
	for _, s := range list {
		for _, key := range s.required {
			name(key)
			required[key] = true
		}
	}

	n := &node{kind: objectKind}
	for _, key := range names {
		value := c.unionOfEach(list, func(s *schema) *schema {
			if p := s.properties[key]; p != nil {
				return p
			}
			return s.additional
		})
		if n.properties = append(n.properties, property{c.literal(quote(key)), value, required[key]}); required[key] {
			n.needs = int32(len(n.properties))
		}
	}
	if !closed {
		n.rest = c.unionOfEach(list, func(s *schema) *schema { return s.additional })
		n.otherKey = c.add(&node{kind: stringKind, text: &stringRule{dfa: c.allBut(c.at, names), maxLength: unlimited}})
	}
	return n
}

// prune leaves only the nodes that some finite value satisfies, so that there are no dead ends.
func (c *compiler) prune() {
	isLive := func(n *node) bool { return n.live }
	satisfiable := func(n *node) bool {
		for u := range n.needed {
			if c.spend(c.at, 1+len(u.nodes)); !slices.ContainsFunc(u.nodes, isLive) {
				return false
			}
		}
		return true
	}
	for changed := true; changed; {
		changed = false
		c.spend(c.at, len(c.nodes))
		for _, n := range slices.Backward(c.nodes) { // children mostly come after their parents
			if !n.live && satisfiable(n) {
				n.live, changed = true, true
			}
		}
	}
	for _, u := range c.unions {
		u.nodes = slices.DeleteFunc(u.nodes, func(n *node) bool { return !n.live })
	}
}
