package jinja

// run executes a block in a scope, which then ends.
func (r *renderer) run(b *block, s *scope) jump {
	outer := r.scope
	r.scope = s
	j := r.execAll(b.body)
	r.scope, s.ended = outer, true
	return j
}

// capture is run, with the output returned in place of printed.
func (r *renderer) capture(b *block, s *scope) (Text, jump) {
	outer := r.out
	r.out = r.builder()
	j := r.run(b, s)
	text := r.out.text()
	r.out = outer
	return text, j
}

// print writes to the output, and notes which message's turn it is.
func (r *renderer) print(t Text, generated bool) {
	for s, origin := range t.parts {
		if origin.Turn == 0 {
			origin.Turn = r.turn
		}
		origin.Generated = origin.Generated || generated
		r.out.add(s, origin)
	}
}

func (r *renderer) execAll(body []statement) jump {
	for _, s := range body {
		r.line = s.line
		if j := r.exec(s.node); j != noJump {
			return j
		}
	}
	return noJump
}

func (r *renderer) exec(node any) jump {
	r.spend(1)
	switch n := node.(type) {
	case *printNode:
		r.print(r.str(r.eval(n.value)), false)
	case *ifNode:
		for i, branch := range n.branches {
			if i == len(n.tests) || truth(r.eval(n.tests[i])) {
				return r.execAll(branch)
			}
		}
	case *forNode:
		return r.execFor(n)
	case *setNode:
		r.assign(r.scope, n.target, r.eval(n.value))
	case *captureNode:
		return r.execCapture(n)
	case *withNode:
		s := r.newScope(n.body)
		for i, target := range n.targets {
			r.assign(s, target, r.eval(n.values[i]))
		}
		return r.run(n.body, s)
	case *macroNode:
		r.bind(r.scope, n.name, newMacro(n, r.scope))
	case *callNode:
		f, args := r.eval(n.call.function), r.arguments(n.call.args)
		args.keywords = append(args.keywords, keyword{plain("caller"), newMacro(n.caller, r.scope)})
		r.print(asText(r.call(f, args)), false)
	case *generationNode:
		text, _ := r.capture(n.body, r.newScope(n.body))
		r.print(text, true)
	case jump:
		return n
	}
	return noJump
}

func (r *renderer) execCapture(n *captureNode) jump {
	s := r.newScope(n.body)
	text, j := r.capture(n.body, s)
	if j != noJump {
		return j
	}
	v := Value(text)
	for _, f := range n.filters {
		r.scope = s // the arguments see what the body has set
		v = r.filter(f.name, v, r.arguments(f.args))
		r.scope = s.parent
	}
	if n.target == nil {
		r.print(asText(v), false)
	} else {
		r.assign(r.scope, n.target, v)
	}
	return noJump
}
