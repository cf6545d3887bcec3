package tokenizer

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strings"

	"github.com/ardanlabs/jinja"
)

// A step is one value that a template touches, or 8 bytes of text. Steps bound
// memory as well as time, since whatever is built is paid for first.
const (
	bytesPerStep = 8
	baseSteps    = 1 << 21
	// Some templates go over the whole chat for each message, so that much is allowed too.
	passesPerMessage = 8
	sparePasses      = 64

	maxTemplateDepth = 64 // of blocks, of calls, and of a value
)

// A meter counts what a template that addMeter has rewritten does.
type meter struct {
	limit, spent float64
	depth        int       // of calls
	products     []float64 // the steps in the left sides of multiplications under way
	err          error     // the first; the library drops some errors, so it is kept
}

type (
	arguments = []jinja.Value
	keywords  = map[string]jinja.Value
)

// renderMetered renders a chat of some turns, within the steps that its size allows.
func renderMetered(t *jinja.Template, values map[string]any, turns int) (string, error) {
	m, scope := &meter{limit: math.Inf(1)}, keywords{}
	for name, value := range values {
		scope[name] = jinja.FromGoValue(value)
		m.use(scope[name])
	}
	m.limit, m.spent = baseSteps+m.spent*float64(sparePasses+passesPerMessage*turns), 0

	define := func(name string, f func(arguments, keywords) (jinja.Value, error)) {
		scope[name] = jinja.NewCallable(name, f)
	}
	watch := func(name string, note func(arguments)) { // a filter that changes nothing
		define(name, func(a arguments, _ keywords) (jinja.Value, error) {
			if note(a); m.err != nil {
				return jinja.Undefined(), m.err // a slice uses its bound even after an error
			}
			return a[0], nil
		})
	}
	watch("__use", func(a arguments) { m.use(a[0]) })
	watch("__index", func(a arguments) { m.spend(ownSteps(a[0])) })
	watch("__count", func(a arguments) { m.spend(magnitude(a[0])) })
	watch("__repeat", func(a arguments) { m.products = append(m.products, ownSteps(a[0])-1) })
	watch("__times", func(a arguments) { m.multiply(a[0], a[1].IsTruthy()) })
	define("__text", func(a arguments, _ keywords) (jinja.Value, error) {
		m.spend(magnitude(a[0]) / bytesPerStep)
		m.use(a[1])
		return jinja.NewString(""), m.err
	})
	define("__apply", func(a arguments, k keywords) (jinja.Value, error) {
		if !a[2].IsCallable() {
			return jinja.Undefined(), unsupported("the filter " + a[1].AsString())
		}
		return m.call(a[2].AsCallable(), append(arguments{a[0]}, a[3:]...), k)
	})
	define("__call", func(a arguments, _ keywords) (jinja.Value, error) {
		if !a[0].IsCallable() {
			return jinja.Undefined(), fmt.Errorf("%s is not a function, or not one that is supported", cmp.Or(a[1].AsString(), "what is called"))
		}
		return jinja.NewCallable("", func(args arguments, k keywords) (jinja.Value, error) { return m.call(a[0].AsCallable(), args, k) }), nil
	})
	text, err := t.RenderValues(scope)
	return text, cmp.Or(m.err, err)
}

func (m *meter) spend(steps float64) {
	if m.spent += steps; !(m.spent <= m.limit) && m.err == nil {
		m.err = fmt.Errorf("it takes more than the limit of %.0f steps for a chat of this size; mend the template, or use plain text", m.limit)
	}
}

// use pays for all of a value, as printing or comparing it would.
func (m *meter) use(v jinja.Value) { m.walk(v, 0) }

func (m *meter) walk(v jinja.Value, depth int) {
	switch m.spend(ownSteps(v)); {
	case m.err != nil:
	case depth > maxTemplateDepth:
		m.err = fmt.Errorf("a value holds itself, or nests more than the limit of %d deep", maxTemplateDepth)
	case v.IsList():
		for _, item := range v.AsList().Items {
			m.walk(item, depth+1)
		}
	case v.IsDict():
		for key, item := range v.AsDict().Data {
			m.spend(float64(len(key)) / bytesPerStep)
			m.walk(item, depth+1)
		}
	}
}

// ownSteps leaves out a value's items.
func ownSteps(v jinja.Value) float64 {
	if v.IsString() {
		return 1 + float64(len(v.AsString()))/bytesPerStep
	}
	return 1
}

// magnitude is the size of the number that the library would take a value for.
func magnitude(v jinja.Value) float64 {
	var n int64
	switch {
	case v.IsFloat():
		return math.Abs(v.AsFloat())
	case v.IsInt():
		n = v.AsInt()
	case v.IsString():
		_, _ = fmt.Sscanf(v.AsString(), "%d", &n) // 0 if it is none
	}
	return math.Abs(float64(n))
}

// multiply pays for a string that is about to be repeated. If more is set, the result is to be repeated in turn.
func (m *meter) multiply(by jinja.Value, more bool) {
	if last := len(m.products) - 1; last >= 0 {
		if m.products[last] > 0 {
			m.products[last] *= magnitude(by)
			m.spend(m.products[last])
		}
		if !more {
			m.products = m.products[:last]
		}
	}
}

var errTooDeep = fmt.Errorf("its macros call one another more than the limit of %d deep", maxTemplateDepth)

func (m *meter) call(f *jinja.Callable, a arguments, k keywords) (jinja.Value, error) {
	if m.depth++; m.depth > maxTemplateDepth {
		m.err = cmp.Or(m.err, errTooDeep)
	}
	defer func() { m.depth-- }()
	if len(a) == 1 && (f.Name == "length" || f.Name == "count") { // these look at no item
		m.spend(ownSteps(a[0]))
		return f.Fn(a, k)
	}
	useArguments := func() {
		for _, v := range a {
			m.use(v)
		}
		for _, v := range k {
			m.use(v)
		}
	}
	if useArguments(); m.err == nil {
		m.spend(expansion(f, a, k))
	}
	if m.err != nil {
		return jinja.Undefined(), m.err
	}
	result, err := f.Fn(a, k)
	if useArguments(); m.err != nil { // as l.append(l) shows, one may now hold itself
		return jinja.Undefined(), m.err
	}
	return result, err
}

var placeholder = regexp.MustCompile(`\{\d*\}`)

// expansion returns the steps of a builtin whose result may be many times the
// size of its arguments.
func expansion(f *jinja.Callable, a arguments, k keywords) (steps float64) {
	if f.Name == "str.replace" || f.Name == "str.format" {
		self, _ := f.Fn(nil, nil) // without arguments, they return their string
		a = append(arguments{self}, a...)
	}
	text := func(i int) string {
		switch {
		case i >= len(a) || a[i].IsNone() || a[i].IsUndefined() || a[i].IsCallable():
			return ""
		case a[i].IsString():
			return a[i].AsString()
		}
		return a[i].String()
	}
	padding := 0.0 // the steps that the arguments after the first may put in one place
	for _, v := range append(arguments{k["d"], k["width"], k["indent"], k["separators"]}, a[min(1, len(a)):]...) {
		if !v.IsUndefined() && (f.Name == "join" || f.Name == "indent" || f.Name == "tojson") {
			padding += (float64(len(v.String())) + magnitude(v)) / bytesPerStep
		}
	}
	switch f.Name {
	case "range":
		for _, v := range a {
			steps += magnitude(v)
		}
	case "replace", "str.replace":
		steps = float64(strings.Count(text(0), text(1))) * float64(len(text(2))) / bytesPerStep
	case "str.format": // what one argument puts in, the next may replace
		places := float64(len(placeholder.FindAllStringIndex(text(0), -1)))
		for i := 1; i < len(a); i++ {
			steps += places * float64(len(text(i))) / bytesPerStep
			places *= float64(1 + len(placeholder.FindAllStringIndex(text(i), -1)))
		}
	case "indent":
		steps = padding * float64(1+strings.Count(text(0), "\n"))
	case "join", "tojson":
		if len(a) > 0 && padding > 0 {
			steps = padding * float64(levels(a[0], 1))
		}
	}
	return steps
}

// levels counts a value and those within it, each as often as it would be indented.
func levels(v jinja.Value, level int) int {
	n := level
	if v.IsList() {
		for _, item := range v.AsList().Items {
			n += levels(item, level+1)
		}
	} else if v.IsDict() {
		for _, item := range v.AsDict().Data {
			n += levels(item, level+1)
		}
	}
	return n
}
