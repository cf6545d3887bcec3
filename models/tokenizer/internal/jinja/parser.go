package jinja

import "slices"

type parser struct {
	tokens []token
	line   int

	place
	frames []*frame
	reads  map[string]int // how often each name has been read so far
	// unknown has an error for each filter or test that Jinja lacks, unless it is
	// under a condition, where it fails only if it is reached.
	unknown []failure
}

// A place is what the parser knows of the statements around the one that it is at.
type place struct {
	frame       *frame
	depth       int
	conditional bool // within an if, in this frame
	canJump     bool // within a loop, in this macro
	inFor       bool
}

func (p *parser) peek() token { return p.tokens[0] }

func (p *parser) next() token {
	t := p.tokens[0]
	if p.line = t.line; t.kind != endToken {
		p.tokens = p.tokens[1:]
	}
	return t
}

// is reports whether the token is one of some keywords or signs.
func (t token) is(words ...string) bool {
	return (t.kind == nameToken || t.kind == signToken) && slices.Contains(words, t.text)
}

// accept takes the next token if it is the given keyword or sign.
func (p *parser) accept(word string) bool {
	found := p.peek().is(word)
	if found {
		p.next()
	}
	return found
}

func (p *parser) expect(word string) {
	if !p.accept(word) {
		panic(p.unexpected(`"` + word + `"`))
	}
}

func (p *parser) name() string {
	if p.peek().kind != nameToken {
		panic(p.unexpected("a name"))
	}
	return p.next().text
}

func (p *parser) unexpected(want string) failure {
	return fail("expected %s, not %.40q", want, p.next().text)
}

func (p *parser) template() *block {
	p.reads = map[string]int{}
	root := p.block(func() []statement { return p.statements() })
	if len(p.unknown) > 0 {
		p.line = 0
		panic(p.unknown[0])
	}
	for _, f := range p.frames {
		f.hide()
	}
	return root
}

// statements parses up to the name of a tag that is among ends, or else to the end.
func (p *parser) statements(ends ...string) (body []statement) {
	for {
		switch t := p.next(); {
		case t.kind == endToken && ends == nil:
			return body
		case t.kind == endToken:
			panic(fail("a block is unclosed: %s is missing", ends[len(ends)-1]))
		case t.kind == textToken:
			body = append(body, statement{t.line, &printNode{&literalExpr{plain(t.text)}}})
		case t.is("{{"):
			body = append(body, statement{t.line, &printNode{p.tuple(p.expression)}})
			p.expect("}}")
		case p.peek().is(ends...):
			return body
		default:
			body = append(body, statement{t.line, p.statement()})
			p.expect("%}")
		}
	}
}

// body parses the end of a tag, and then statements.
func (p *parser) body(ends ...string) []statement {
	if p.depth++; p.depth > maxDepth {
		panic(fail("blocks nest more than the limit of %d deep", maxDepth))
	}
	p.accept(":")
	p.expect("%}")
	body := p.statements(ends...)
	p.depth--
	return body
}

// bodyThrough is body for a statement with one part. It takes the closing name too.
func (p *parser) bodyThrough(end string) []statement {
	body := p.body(end)
	p.next()
	return body
}

func (p *parser) statement() any {
	switch tag := p.name(); tag {
	case "if":
		return p.ifStatement()
	case "for":
		return p.forStatement()
	case "set":
		return p.setStatement()
	case "filter":
		n := &captureNode{filters: []*filterExpr{p.filter(nil)}}
		n.filters = append(n.filters, p.filters()...)
		n.body = p.block(func() []statement { return p.bodyThrough("endfilter") })
		return n
	case "with":
		return p.withStatement()
	case "macro":
		n := &macroNode{name: p.name()}
		p.declare(&nameExpr{n.name}, assigned)
		p.macro(n, "endmacro", func() { p.parameters(n) })
		return n
	case "call":
		return p.callStatement()
	case "generation":
		n := new(macroNode) // transformers makes a macro of the body
		p.macro(n, "endgeneration", func() {})
		return &generationNode{n.body}
	case "break", "continue":
		if !p.canJump {
			panic(fail("%s is outside a loop", tag))
		} else if tag == "break" {
			return breakJump
		}
		return continueJump
	case "include", "import", "from", "extends", "block", "autoescape", "print":
		panic(unsupported("the tag %s", tag))
	default:
		panic(fail("the tag %.40s is unknown, or out of place", tag))
	}
}

func (p *parser) ifStatement() *ifNode {
	defer func(outer bool) { p.conditional = outer }(p.conditional)
	p.conditional = true
	for n := new(ifNode); ; {
		n.tests = append(n.tests, p.tuple(p.or))
		n.branches = append(n.branches, p.body("elif", "else", "endif"))
		switch p.next().text {
		case "else":
			n.branches = append(n.branches, p.bodyThrough("endif"))
			return n
		case "endif":
			return n
		}
	}
}

func (p *parser) forStatement() *forNode {
	defer func(outer bool) { p.inFor = outer }(p.inFor)
	p.inFor = true
	n := &forNode{target: p.tuple(p.target)}
	p.expect("in")
	n.items = p.tuple(p.or)
	if p.accept("if") {
		n.tested = p.block(func() []statement {
			p.declare(n.target, bound)
			n.test = p.expression()
			return nil
		})
	}
	if p.accept("recursive") {
		panic(unsupported("a recursive loop"))
	}
	n.body = p.block(func() []statement {
		p.canJump = true
		p.declare(n.target, bound)
		return p.body("else", "endfor")
	})
	if p.next().is("else") {
		n.other = p.block(func() []statement { return p.bodyThrough("endfor") })
	}
	return n
}

func (p *parser) setStatement() any {
	target := p.tuple(func() expr {
		if t := p.peek(); t.kind != nameToken || !p.tokens[1].is(".") {
			return p.target()
		}
		namespace := p.primary()
		p.next()
		return &attributeExpr{namespace, p.name()}
	})
	if p.accept("=") {
		n := &setNode{target, p.tuple(p.expression)}
		p.declare(target, assigned)
		return n
	}
	p.declare(target, assigned)
	n := &captureNode{target: target}
	n.body = p.block(func() []statement {
		n.filters = p.filters()
		return p.bodyThrough("endset")
	})
	return n
}

// target parses a name to assign to, or names in parentheses.
func (p *parser) target() expr {
	if p.accept("(") {
		names := p.tuple(p.target)
		p.expect(")")
		return names
	}
	if _, constant := constants[p.peek().text]; constant || p.inFor && p.peek().is("loop") {
		panic(p.unexpected("a name that can be assigned"))
	}
	return &nameExpr{p.name()}
}

func (p *parser) withStatement() *withNode {
	n := new(withNode)
	for !p.peek().is("%}") {
		if n.targets != nil {
			p.expect(",")
		}
		n.targets = append(n.targets, p.tuple(p.target))
		p.expect("=")
		n.values = append(n.values, p.expression())
	}
	n.body = p.block(func() []statement {
		p.declare(&sequenceExpr{items: n.targets}, bound)
		return p.bodyThrough("endwith")
	})
	return n
}

// macro parses the body of n, after a head that belongs to the same scope.
func (p *parser) macro(n *macroNode, end string, head func()) {
	n.body = p.block(func() []statement {
		p.canJump = false
		head()
		caller, varargs, kwargs := p.reads["caller"], p.reads["varargs"], p.reads["kwargs"]
		body := p.bodyThrough(end)
		read := func(name string, before int) bool {
			return p.reads[name] > before && !slices.Contains(n.parameters, name)
		}
		n.caller, n.varargs, n.kwargs = read("caller", caller), read("varargs", varargs), read("kwargs", kwargs)
		return body
	})
}

func (p *parser) parameters(n *macroNode) {
	for p.expect("("); !p.accept(")"); {
		if n.parameters != nil {
			p.expect(",")
		}
		name := p.name()
		if _, constant := constants[name]; constant || name == "caller" || slices.Contains(n.parameters, name) {
			panic(unsupported("this parameter named %s", name))
		}
		p.declare(&nameExpr{name}, bound)
		var value expr
		if p.accept("=") {
			value = p.expression()
		} else if len(n.defaults) > 0 && n.defaults[len(n.defaults)-1] != nil {
			panic(fail("the parameter %s needs a default, as the one before it has", name))
		}
		n.parameters, n.defaults = append(n.parameters, name), append(n.defaults, value)
	}
}

func (p *parser) callStatement() *callNode {
	n, outer := &callNode{caller: &macroNode{name: "caller"}}, p.place
	p.macro(n.caller, "endcall", func() {
		if p.peek().is("(") {
			p.parameters(n.caller)
		}
		inner := p.place
		p.place = outer // the call is made from outside the body
		if n.call, _ = p.expression().(*callExpr); n.call == nil {
			panic(fail("a call block needs a call"))
		}
		p.place = inner
	})
	return n
}
