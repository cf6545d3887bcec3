package jinja

// tests has what may follow "is". Each returns a bool.
var tests map[string]filter

func init() {
	tests = map[string]filter{
		"defined":   predicate(func(v Value) bool { return !isUndefined(v) }),
		"undefined": predicate(isUndefined),
		"none":      predicate(func(v Value) bool { return v == nil }),
		"true":      predicate(func(v Value) bool { return is[bool](v) && truth(v) }),
		"false":     predicate(func(v Value) bool { return is[bool](v) && !truth(v) }),
		"boolean":   predicate(is[bool]),
		"integer":   predicate(is[int]),
		"float":     predicate(is[float64]),
		"number":    predicate(isNumber),
		"string":    predicate(isText),
		"escaped":   predicate(is[markup]),
		"mapping":   predicate(is[*dict]),
		"sequence":  predicate(isSequence),
		"iterable":  predicate(func(v Value) bool { return isSequence(v) || is[*sequence](v) || is[*iterator](v) || is[*loop](v) }),
		"callable":  predicate(func(v Value) bool { return is[*function](v) || is[*loop](v) || isUndefined(v) }),

		"lower": func(r *renderer, v Value, a arguments) Value { return textMethods["islower"](r, r.str(v), a) },
		"upper": func(r *renderer, v Value, a arguments) Value { return textMethods["isupper"](r, r.str(v), a) },
		"odd":   func(r *renderer, v Value, a arguments) Value { a.bind(); return r.equal(r.binary("%", v, 2), 1) },
		"even":  func(r *renderer, v Value, a arguments) Value { a.bind(); return r.equal(r.binary("%", v, 2), 0) },
		"divisibleby": func(r *renderer, v Value, a arguments) Value {
			return r.equal(r.binary("%", v, a.bind("num", required{})[0]), 0)
		},
		"in":     func(r *renderer, v Value, a arguments) Value { return r.contains(a.bind("seq", required{})[0], v) },
		"sameas": sameAs,
		"filter": nil,
		"test":   nil,
	}
	for op, names := range map[string][]string{
		"==": {"eq", "equalto"}, "!=": {"ne"}, "<": {"lt", "lessthan"}, "<=": {"le"}, ">": {"gt", "greaterthan"}, ">=": {"ge"},
	} {
		for _, name := range append(names, op) {
			tests[name] = func(r *renderer, v Value, a arguments) Value { return r.compare(op, v, a.one()) }
		}
	}
}

func (r *renderer) test(name string, v Value, a arguments) bool {
	return truth(r.apply("test", tests, name, v, a))
}

func predicate(f func(Value) bool) filter {
	return simple(func(_ *renderer, v Value) Value { return f(v) })
}

func is[T any](v Value) bool {
	_, ok := v.(T)
	return ok
}

func isUndefined(v Value) bool { return is[undefined](v) }

// isSequence reports whether Python finds a length and a subscript.
func isSequence(v Value) bool {
	s, ok := v.(*sequence)
	return ok && s.indexed() || isText(v) || is[*dict](v) || isUndefined(v)
}

// sameAs is Python's "is", where that does not depend on how it stores values.
func sameAs(_ *renderer, v Value, a arguments) Value {
	other := a.bind("other", required{})[0]
	switch {
	case typeName(v) != typeName(other):
		return false
	case v == nil, is[bool](v), is[*dict](v), is[namespace](v):
		return v == other
	}
	panic(unsupported("sameas of %s", typeName(v)))
}
