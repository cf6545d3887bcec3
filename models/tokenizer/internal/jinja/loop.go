package jinja

// A loop is the value of the name "loop". It reads ahead only as far as it is
// asked to, since the test of a loop may depend on what the body has done.
type loop struct {
	items             *iterator
	ahead             []Value
	index             int // from 1
	previous, current Value
	changed           Value // the arguments of the last call of loop.changed
}

func (r *renderer) execFor(n *forNode) jump {
	l := &loop{items: r.iterate(r.eval(n.items))}
	if n.test != nil {
		l.items = r.tested(n, l.items)
	}
	outerTurn, completed := r.turn, false
	for r.readAhead(l, 1) {
		l.index++
		l.previous, l.current, l.ahead = l.current, l.ahead[0], l.ahead[1:]
		s := r.newScope(n.body)
		r.bind(s, "loop", l)
		r.assign(s, n.target, l.current)
		if message, ok := l.current.(*dict); ok && message.turn > 0 {
			r.turn = message.turn
		}
		j := r.run(n.body, s)
		if r.turn = outerTurn; j == breakJump {
			break
		}
		completed = completed || j == noJump
	}
	// Jinja runs the else unless some round reached the end of the body.
	if n.other != nil && !completed {
		return r.run(n.other, r.newScope(n.other))
	}
	return noJump
}

// tested returns the items that pass the loop's test.
func (r *renderer) tested(n *forNode, items *iterator) *iterator {
	home := r.scope
	return r.transform(items, func(item Value) (Value, bool) {
		if _, unpacked := n.target.(*sequenceExpr); unpacked {
			item = tuple(r.collect(item)...)
		}
		outer := r.scope
		r.scope = r.scopeWithin(home, n.tested)
		r.assign(r.scope, n.target, item)
		passes := truth(r.eval(n.test))
		r.scope = outer
		return item, passes
	})
}

// readAhead reports whether there are n more items.
func (r *renderer) readAhead(l *loop, n int) bool {
	for len(l.ahead) < n {
		item, ok := r.next(l.items)
		if !ok {
			return false
		}
		l.ahead = append(l.ahead, item)
	}
	return true
}

func (r *renderer) loopLength(l *loop) int {
	r.readAhead(l, r.maxSteps)
	return l.index + len(l.ahead)
}

func (r *renderer) loopAttribute(l *loop, name string) (Value, bool) {
	switch name {
	case "index":
		return l.index, true
	case "index0":
		return l.index - 1, true
	case "revindex":
		return r.loopLength(l) - l.index + 1, true
	case "revindex0":
		return r.loopLength(l) - l.index, true
	case "length":
		return r.loopLength(l), true
	case "first":
		return l.index == 1, true
	case "last":
		return !r.readAhead(l, 1), true
	case "depth":
		return 1, true
	case "depth0":
		return 0, true
	case "previtem":
		return l.previous, l.index > 1
	case "nextitem":
		if r.readAhead(l, 1) {
			return l.ahead[0], true
		}
	case "cycle":
		return &function{name, func(_ *renderer, a arguments) Value {
			if len(a.unnamed()) == 0 {
				panic(fail("loop.cycle needs values"))
			}
			return a.positional[(l.index-1)%len(a.positional)]
		}}, true
	case "changed":
		return &function{name, func(r *renderer, a arguments) Value {
			last := l.changed
			l.changed = tuple(a.unnamed()...)
			return !r.equal(last, l.changed)
		}}, true
	}
	return nil, false
}
