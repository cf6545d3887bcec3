package grammar

import "slices"

// A oneOf has the nodes of each branch. It is the same as an anyOf if no value can
// satisfy two branches, as in a union that a property tells apart. Any other is refused.
type oneOf struct {
	at       *value
	branches [][]*node
}

// maxTagDepth is how deep in a value the property that tells branches apart is looked for.
const maxTagDepth = 3

func (c *compiler) checkExclusive(o oneOf) {
	c.at = o.at
	for i, a := range o.branches {
		for j, b := range o.branches[:i] {
			if !c.allDisjoint(a, b, 0) {
				panic(unsupported(o.at, `"oneOf" is supported only if its branches differ in type, or in the constants of a required `+
					`property, and %d and %d may overlap; use "anyOf"`, j, i))
			}
		}
	}
}

func (c *compiler) allDisjoint(as, bs []*node, depth int) bool {
	c.spend(c.at, 1+len(as)*len(bs))
	for _, a := range as {
		for _, b := range bs {
			if a.live && b.live && !c.excludes(a, b, depth) && !c.excludes(b, a, depth) {
				return false
			}
		}
	}
	return true
}

// excludes reports whether it is plain from a that none of its values is one of b's.
func (c *compiler) excludes(a, b *node, depth int) bool {
	switch {
	case a.kind == literalKind:
		return !slices.ContainsFunc(a.literals, func(spelling string) bool {
			switch c.spend(c.at, 1); b.kind {
			case stringKind:
				return spelling[0] == '"'
			case numberKind:
				return spelling[0] == '-' || isDigit(spelling[0])
			default:
				return has(b.literals, spelling)
			}
		})
	case a.kind != b.kind:
		return b.kind != literalKind
	case a.kind != objectKind || depth == maxTagDepth:
		return false
	}
	return slices.ContainsFunc(a.properties, func(p property) bool {
		c.spend(c.at, 1+len(b.properties))
		other := b.rest
		if i := slices.IndexFunc(b.properties, func(q property) bool { return q.key.literals[0] == p.key.literals[0] }); i >= 0 {
			other = b.properties[i].value
		}
		return p.required && (other == nil || c.allDisjoint(p.value.nodes, other.nodes, depth+1))
	})
}
