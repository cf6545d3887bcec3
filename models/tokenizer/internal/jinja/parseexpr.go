package jinja

import (
	"slices"
	"strings"
)

// This file has the grammar of expressions, from the loosest binding to the tightest.

// tuple parses one item, or several with commas.
func (p *parser) tuple(item func() expr) expr {
	first := item()
	if !p.peek().is(",") {
		return first
	}
	items := []expr{first}
	for p.accept(",") && !p.peek().is("}}", "%}", ")") {
		items = append(items, item())
	}
	return &sequenceExpr{tupleKind, items}
}

func (p *parser) expression() expr {
	unknown := len(p.unknown)
	x := p.or()
	for p.accept("if") {
		c := &conditionalExpr{then: x, test: p.or()}
		if p.accept("else") {
			c.other = p.expression()
		}
		x, p.unknown = c, p.unknown[:unknown]
	}
	return x
}

// chain parses operands between operators that group to the left.
func (p *parser) chain(operand func() expr, ops ...string) expr {
	x := operand()
	for p.peek().is(ops...) {
		x = &binaryExpr{p.next().text, x, operand()}
	}
	return x
}

func (p *parser) or() expr  { return p.chain(p.and, "or") }
func (p *parser) and() expr { return p.chain(p.not, "and") }

func (p *parser) not() expr {
	if p.accept("not") {
		return &unaryExpr{"not", p.not()}
	}
	c := &compareExpr{operands: []expr{p.sum()}}
	for {
		switch {
		case p.peek().is("==", "!=", "<", "<=", ">", ">=", "in"):
			c.ops = append(c.ops, p.next().text)
		case p.peek().is("not") && p.tokens[1].is("in"):
			c.ops, p.tokens = append(c.ops, "not in"), p.tokens[2:]
		case c.ops == nil:
			return c.operands[0]
		default:
			return c
		}
		c.operands = append(c.operands, p.sum())
	}
}

func (p *parser) sum() expr           { return p.chain(p.concatenation, "+", "-") }
func (p *parser) concatenation() expr { return p.chain(p.product, "~") }
func (p *parser) product() expr       { return p.chain(p.power, "*", "/", "//", "%") }
func (p *parser) power() expr         { return p.chain(p.filtered, "**") }

func (p *parser) filtered() expr {
	for x := p.signed(); ; {
		switch {
		case p.accept("|"):
			x = p.filter(x)
		case p.accept("is"):
			x = p.test(x)
		case p.peek().is("("):
			x = &callExpr{x, p.arguments()}
		default:
			return x
		}
	}
}

func (p *parser) signed() expr {
	if p.peek().is("-", "+") {
		return &unaryExpr{p.next().text, p.signed()}
	}
	for x := p.primary(); ; {
		switch {
		case p.accept("."):
			if _, ok := p.peek().value.(int); ok {
				x = &itemExpr{x, &literalExpr{p.next().value}}
			} else {
				x = &attributeExpr{x, p.name()}
			}
		case p.accept("["):
			x = p.subscript(x)
		case p.peek().is("("):
			x = &callExpr{x, p.arguments()}
		default:
			return x
		}
	}
}

var constants = map[string]Value{"true": true, "True": true, "false": false, "False": false, "none": nil, "None": nil}

func (p *parser) primary() expr {
	switch t := p.peek(); {
	case t.is("self"):
		panic(unsupported("the name self"))
	case t.kind == nameToken:
		if v, ok := constants[p.next().text]; ok {
			return &literalExpr{v}
		}
		p.mention(t.text, read)
		return &nameExpr{t.text}
	case isText(t.value):
		var joined strings.Builder // neighbouring strings are one
		for isText(p.peek().value) {
			joined.WriteString(p.next().value.(Text).s)
		}
		return &literalExpr{plain(joined.String())}
	case t.kind == literalToken:
		return &literalExpr{p.next().value}
	case p.accept("("):
		if p.accept(")") {
			return &sequenceExpr{kind: tupleKind}
		}
		x := p.tuple(p.expression)
		p.expect(")")
		return x
	case p.accept("["):
		list := &sequenceExpr{kind: listKind}
		p.commas("]", func() { list.items = append(list.items, p.expression()) })
		return list
	case p.accept("{"):
		d := new(dictExpr)
		p.commas("}", func() {
			d.keys = append(d.keys, p.expression())
			p.expect(":")
			d.values = append(d.values, p.expression())
		})
		return d
	}
	panic(p.unexpected("an expression"))
}

// commas parses items through a closing bracket.
func (p *parser) commas(end string, item func()) {
	for !p.accept(end) {
		if item(); !p.peek().is(end) {
			p.expect(",")
		}
	}
}

func (p *parser) subscript(x expr) expr {
	var (
		bounds [3]expr
		colons int
	)
	for ; ; colons++ {
		if !p.peek().is(":", "]") {
			bounds[colons] = p.expression()
		}
		if colons == 2 || !p.accept(":") {
			break
		}
	}
	if p.peek().is(",") || colons == 0 && bounds[0] == nil {
		panic(unsupported("a tuple as a subscript"))
	}
	if p.expect("]"); colons == 0 {
		return &itemExpr{x, bounds[0]}
	}
	return &sliceExpr{x, bounds}
}

// arguments parses those of a call, if a parenthesis is next.
func (p *parser) arguments() (args []argumentExpr) {
	if !p.accept("(") {
		return nil
	}
	p.commas(")", func() {
		name := ""
		if p.peek().is("*", "**") {
			name = p.next().text
		} else if p.peek().kind == nameToken && p.tokens[1].is("=") {
			name, p.tokens = p.peek().text, p.tokens[2:]
		}
		if slices.ContainsFunc(args, func(a argumentExpr) bool {
			return a.name != "" && (name == "" || name == a.name || a.name == "**")
		}) {
			panic(fail("the arguments are out of order, or one is repeated"))
		}
		args = append(args, argumentExpr{name, p.expression()})
	})
	return args
}

// builtin parses the name of a filter or a test.
func (p *parser) builtin(what string, known map[string]filter) string {
	name := p.name()
	if _, ok := known[name]; !ok && !p.conditional {
		p.unknown = append(p.unknown, unsupported("line %d: the %s %.40s", p.line, what, name))
	}
	return name
}

func (p *parser) filter(x expr) *filterExpr {
	return &filterExpr{x, p.builtin("filter", filters), p.arguments()}
}

// filters parses those that a block's text goes through.
func (p *parser) filters() (chain []*filterExpr) {
	for p.accept("|") {
		chain = append(chain, p.filter(nil))
	}
	return chain
}

func (p *parser) test(x expr) expr {
	negated := p.accept("not")
	test := &testExpr{x: x, name: p.builtin("test", tests)}
	switch t := p.peek(); {
	case t.is("("):
		test.args = p.arguments()
	case t.is("is"):
		panic(fail("tests cannot be chained"))
	case t.is("[", "{") || t.kind == literalToken || t.kind == nameToken && !t.is("else", "or", "and"):
		test.args = []argumentExpr{{value: p.signed()}}
	}
	if negated {
		return &unaryExpr{"not", test}
	}
	return test
}
