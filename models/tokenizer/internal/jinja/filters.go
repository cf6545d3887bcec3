package jinja

import "strings"

// A filter is applied to a value and its arguments.
type filter func(r *renderer, v Value, a arguments) Value

// filters has every name that Jinja has, with nil for one that is not implemented.
var filters map[string]filter

func init() {
	filters = map[string]filter{
		"default": defaultFilter,
		"length":  simple(func(r *renderer, v Value) Value { return r.length(v) }),
		"tojson":  toJSON,

		"abs":   simple(absFilter),
		"float": floatFilter,
		"int":   intFilter,
		"round": roundFilter,

		"string":     onText(func(_ *renderer, t Text) Text { return t }),
		"lower":      onText((*renderer).lower),
		"upper":      onText((*renderer).upper),
		"capitalize": onText((*renderer).capitalize),
		"title":      simple(func(r *renderer, v Value) Value { return r.titleWords(r.str(v)) }),
		"safe":       simple(func(r *renderer, v Value) Value { return markup{r.str(v)} }),
		"escape":     simple(func(r *renderer, v Value) Value { return r.escape(v) }),
		"trim":       trimFilter,
		"replace":    replaceFilter,
		"indent":     indentFilter,
		"format":     formatFilter,

		"list":       simple(func(r *renderer, v Value) Value { return List(r.collect(v)...) }),
		"first":      simple(func(r *renderer, v Value) Value { return r.first(r.iterate(v)) }),
		"last":       simple(lastFilter),
		"reverse":    simple(reverseFilter),
		"items":      simple(itemsFilter),
		"join":       joinFilter,
		"map":        mapFilter,
		"select":     selection(true, false),
		"reject":     selection(false, false),
		"selectattr": selection(true, true),
		"rejectattr": selection(false, true),
		"sort":       sortFilter,
		"dictsort":   dictsortFilter,
		"unique":     uniqueFilter,
		"min":        extreme("<"),
		"max":        extreme(">"),
		"sum":        sumFilter,
	}
	filters["d"], filters["e"], filters["count"] = filters["default"], filters["escape"], filters["length"]
	for name := range strings.FieldsSeq(`attr batch center filesizeformat forceescape groupby pprint random slice
		striptags truncate urlencode urlize wordcount wordwrap xmlattr`) {
		filters[name] = nil
	}
}

func (r *renderer) filter(name string, v Value, a arguments) Value {
	return r.apply("filter", filters, name, v, a)
}

func (r *renderer) apply(what string, table map[string]filter, name string, v Value, a arguments) Value {
	f := table[name]
	if f == nil {
		panic(unsupported("the %s %.40s", what, name))
	}
	a.of = name
	return f(r, v, a)
}

// simple makes a filter without arguments.
func simple(f func(*renderer, Value) Value) filter {
	return func(r *renderer, v Value, a arguments) Value {
		a.bind()
		return f(r, v)
	}
}

// onText makes a filter of what a value prints as.
func onText(f func(*renderer, Text) Text) filter {
	return simple(func(r *renderer, v Value) Value { return like(v, f(r, r.str(v))) })
}

func defaultFilter(_ *renderer, v Value, a arguments) Value {
	p := a.bind("default_value", Text{}, "boolean", false)
	if isUndefined(v) || truth(p[1]) && !truth(v) {
		return p[0]
	}
	return v
}

func trimFilter(r *renderer, v Value, a arguments) Value {
	return like(v, r.strip(r.str(v), a.bind("chars", nil)[0], true, true))
}

func replaceFilter(r *renderer, v Value, a arguments) Value {
	p := a.bind("old", required{}, "new", required{}, "count", nil)
	if p[2] == nil {
		p[2] = -1
	}
	return r.replace(r.str(v), r.str(p[0]).s, r.str(p[1]), asInt(p[2]))
}

func indentFilter(r *renderer, v Value, a arguments) Value {
	p := a.bind("width", 4, "first", false, "blank", false)
	indent, b := r.indentation(p[0]), r.builder()
	for i, line := range r.splitLines(r.concat(asText(v), plain("\n")), false) {
		if i > 0 {
			b.own("\n")
		}
		if i == 0 && truth(p[1]) || i > 0 && (line.s != "" || truth(p[2])) {
			b.write(indent)
		}
		b.write(line)
	}
	return like(v, b.text())
}
