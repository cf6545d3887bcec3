package jinja

// globals are the functions that every template has, unless a variable hides one.
var globals = map[string]*function{}

func init() {
	for name, call := range map[string]func(*renderer, arguments) Value{
		"range":     newRange,
		"dict":      func(r *renderer, a arguments) Value { return r.newDict(a) },
		"namespace": func(r *renderer, a arguments) Value { return namespace{r.newDict(a)} },
		"joiner":    newJoiner,
		"cycler":    nil,
		"lipsum":    nil,

		"strftime_now": strftimeNow,
		"raise_exception": func(r *renderer, a arguments) Value {
			panic(fail("%.1000s", r.str(a.bind("message", required{})[0]).s))
		},
	} {
		globals[name] = &function{name, call}
	}
}

func newRange(r *renderer, a arguments) Value {
	if len(a.positional) == 1 {
		a.positional = []Value{0, a.positional[0]}
	}
	p := a.bind("", required{}, "", required{}, "", 1)
	start, stop, step := asInt(p[0]), asInt(p[1]), asInt(p[2])
	if step == 0 {
		panic(fail("a range's step cannot be 0"))
	}
	count := -asInt(intArithmetic("//", asInt(intArithmetic("-", start, stop)), step))
	if count > maxRange {
		panic(fail("a range is over Jinja's limit of %d items", maxRange))
	}
	r.spend(max(count, 0))
	items := make([]Value, max(count, 0))
	for i := range items {
		items[i] = start + i*step
	}
	return &sequence{rangeKind, items}
}

// newDict is Python's dict.
func (r *renderer) newDict(a arguments) *dict {
	first := arguments{of: a.of, positional: a.positional}.bind("", tuple())[0]
	switch v := first.(type) {
	case *dict:
		first = List(r.pairs(v)...)
	case undefined:
		panic(v.failure())
	}
	d := new(dict)
	for _, pair := range r.collect(first) {
		both := r.collect(pair)
		if len(both) != 2 {
			panic(fail("%s takes pairs", a.of))
		}
		r.set(d, both[0], both[1])
	}
	for _, k := range a.keywords {
		r.set(d, k.name, k.value)
	}
	return d
}

// newJoiner returns a function that gives nothing at its first call, and then a separator.
func newJoiner(_ *renderer, a arguments) Value {
	separator, next := a.bind("sep", plain(", "))[0], Value(Text{})
	return &function{"a joiner", func(_ *renderer, a arguments) (v Value) {
		a.bind()
		v, next = next, separator
		return v
	}}
}
