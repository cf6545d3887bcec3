package jinja

import "slices"

// A function is a macro, a global function, or a method with its receiver.
type function struct {
	name string
	call func(*renderer, arguments) Value // nil for one that is not implemented
}

type arguments struct {
	of         string // what is being called
	positional []Value
	keywords   []keyword
}

type keyword struct {
	name  Text
	value Value
}

func (r *renderer) arguments(exprs []argumentExpr) (a arguments) {
	for _, e := range exprs {
		switch v := r.eval(e.value); e.name {
		case "":
			a.positional = append(a.positional, v)
		case "*":
			a.positional = append(a.positional, r.collect(v)...)
		case "**":
			d, written := asDict(v), a.keywords
			for i, key := range d.keys {
				name := asText(key)
				if r.spend(1 + len(written)); slices.ContainsFunc(written, named(name.s)) {
					panic(fail("the argument %.40s is repeated", name.s))
				}
				a.keywords = append(a.keywords, keyword{name, d.values[i]})
			}
		default:
			a.keywords = append(a.keywords, keyword{plain(e.name), v})
		}
	}
	return a
}

func named(name string) func(keyword) bool { return func(k keyword) bool { return k.name.s == name } }

// keywords returns the keyword arguments as a dict.
func (r *renderer) keywords(a arguments) *dict {
	d := new(dict)
	for _, k := range a.keywords {
		r.set(d, k.name, k.value)
	}
	return d
}

// unnamed returns the arguments of something that takes any number, but no keywords.
func (a arguments) unnamed() []Value {
	if len(a.keywords) > 0 {
		panic(fail("%s takes no argument named %.40s", a.of, a.keywords[0].name.s))
	}
	return a.positional
}

// required is in place of the default of a parameter that has none.
type required struct{}

// bind returns a value for each parameter of a builtin. A parameter is given as a
// name and a default. One with an empty name cannot be passed by keyword.
func (a arguments) bind(parameters ...any) []Value {
	values := make([]Value, len(parameters)/2)
	if len(a.positional) > len(values) {
		panic(fail("%s takes at most %d arguments", a.of, len(values)))
	}
	used := 0
	for i := copy(values, a.positional); i < len(values); i++ {
		name := parameters[2*i].(string)
		if at := slices.IndexFunc(a.keywords, named(name)); at >= 0 && name != "" {
			values[i] = a.keywords[at].value
			used++
		} else if values[i] = parameters[2*i+1]; values[i] == (required{}) {
			panic(fail("%s needs more arguments", a.of))
		}
	}
	if used < len(a.keywords) {
		panic(fail("%s is given a keyword argument that it does not take", a.of))
	}
	return values
}

// one returns the only argument.
func (a arguments) one() Value { return a.bind("", required{})[0] }

func (r *renderer) call(v Value, a arguments) Value {
	f, ok := v.(*function)
	if !ok {
		panic(wrongType(v, "a function"))
	} else if f.call == nil {
		panic(unsupported("the function %s", f.name))
	}
	a.of = f.name
	return f.call(r, a)
}

// newMacro returns the macro that n defines in the scope home.
func newMacro(n *macroNode, home *scope) *function {
	return &function{n.name, func(r *renderer, a arguments) Value {
		if home.ended {
			panic(unsupported("calling a macro after the block that defined it"))
		}
		r.enter()
		outer, line := r.scope, r.line
		r.scope = r.scopeWithin(home, n.body)
		r.bindParameters(n, a)
		text, _ := r.capture(n.body, r.scope)
		r.scope, r.line = outer, line
		r.leave()
		return text
	}}
}

func (r *renderer) bindParameters(n *macroNode, a arguments) {
	a.keywords = slices.Clone(a.keywords)
	take := func(name string) bool {
		r.spend(len(a.keywords))
		at := slices.IndexFunc(a.keywords, named(name))
		if at < 0 {
			r.bind(r.scope, name, undefined{name: name})
			return false
		}
		r.bind(r.scope, name, a.keywords[at].value)
		a.keywords = slices.Delete(a.keywords, at, at+1)
		return true
	}
	var missing []int
	for i, name := range n.parameters {
		if i < len(a.positional) {
			r.bind(r.scope, name, a.positional[i])
		} else if !take(name) && n.defaults[i] != nil {
			missing = append(missing, i)
		}
	}
	if n.caller {
		take("caller")
	}
	if n.kwargs {
		r.bind(r.scope, "kwargs", r.keywords(a))
	} else {
		a.unnamed()
	}
	if extra := a.positional[min(len(n.parameters), len(a.positional)):]; n.varargs {
		r.bind(r.scope, "varargs", tuple(extra...))
	} else if len(extra) > 0 {
		panic(fail("%s takes at most %d arguments", n.name, len(n.parameters)))
	}
	for _, i := range missing {
		r.bind(r.scope, n.parameters[i], r.eval(n.defaults[i]))
	}
}
