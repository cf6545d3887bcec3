package jinja

func (r *renderer) eval(e expr) Value {
	r.spend(1)
	switch e := e.(type) {
	case *literalExpr:
		return e.value
	case *nameExpr:
		return r.lookup(e.name)
	case *sequenceExpr:
		items := make([]Value, len(e.items))
		for i, item := range e.items {
			items[i] = r.eval(item)
		}
		return &sequence{e.kind, items}
	case *dictExpr:
		d := new(dict)
		for i, key := range e.keys {
			r.set(d, r.eval(key), r.eval(e.values[i]))
		}
		return d
	case *unaryExpr:
		return unary(e.op, r.eval(e.x))
	case *binaryExpr:
		x := r.eval(e.x)
		if e.op != "and" && e.op != "or" {
			return r.binary(e.op, x, r.eval(e.y))
		} else if truth(x) == (e.op == "or") {
			return x
		}
		return r.eval(e.y)
	case *compareExpr:
		x := r.eval(e.operands[0])
		for i, op := range e.ops {
			y := r.eval(e.operands[i+1])
			if !r.compare(op, x, y) {
				return false
			}
			x = y
		}
		return true
	case *conditionalExpr:
		if truth(r.eval(e.test)) {
			return r.eval(e.then)
		} else if e.other == nil {
			return undefined{name: "the result of an if without an else"}
		}
		return r.eval(e.other)
	case *attributeExpr:
		return r.attribute(r.eval(e.x), e.name)
	case *itemExpr:
		return r.item(r.eval(e.x), r.eval(e.key))
	case *sliceExpr:
		return r.slice(r.eval(e.x), r.eval(e.bounds[0]), r.eval(e.bounds[1]), r.eval(e.bounds[2]))
	case *callExpr:
		return r.call(r.eval(e.function), r.arguments(e.args))
	case *filterExpr:
		return r.filter(e.name, r.eval(e.x), r.arguments(e.args))
	case *testExpr:
		return r.test(e.name, r.eval(e.x), r.arguments(e.args))
	}
	return nil // a bound that a slice leaves out
}
