package jinja

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var now = time.Date(2026, 3, 5, 7, 8, 9, 0, time.UTC)

// What each gives is jinja2's.
var written = [][2]string{
	{`{{ '<5 &' | tojson(indent=4) }} {{ 'é' | tojson(ensure_ascii=true) }}`, `"<5 &" "\u00e9"`},
	{`{{ {'b': "it's", 'a': 1} }}`, `{'b': "it's", 'a': 1}`},
	{`{{ 'a-b-c'.split('-', 1)[1] }} {{ 'ab'.startswith(('x', 'a')) }} {{ 'éa'.find('a') }} {{ -7 % 3 }}`, "b-c True 1 2"},
	{`{{ 'a\u00a0'.rstrip() }}{{ strftime_now('%-d') }}`, "a5"},
	{`{{ '=' * 3 ~ 2 * 3 * 4 ~ ' ' ~ (7 // 2 * 2 - -1) }}`, "===24 7"},
	{`{{ 1 not in [2] and not x is defined and 3 is not eq(4) }}`, "True"},
	{`{{ {'a': {'in': 1}}.a['in'] }} {{ [[1, 2]].0.1 }} {{ [1][0:99999 * 999999:2] }}`, "1 2 [1]"},
	{`{% macro f(n, s='x') %}{{ s }}{% if n %}{{ f(n - 1) }}{% endif %}{% endmacro %}{{ f(50, s='y')|length }}`, "51"},
	{`{% set j = joiner('+') %}{% for (a, b), c in [('ab', 1), ('cd', 2)] %}{{ j() ~ b ~ c }}{% endfor %}`, "b1+d2"},
	{`{{ '<' + '<'|safe }} {{ 'true' if []|select }} {{ {}['items'] is defined }}`, "&lt;< true True"},
	{`{% for i in [1] %}{{ range is defined }}{% endfor %}{% set range = 1 %}`, "False"},
	{`{% for i in [1] %}{% continue %}{% else %}else{% endfor %}`, "else"},
}

func TestWrittenTemplatesGiveJinja2sText(t *testing.T) {
	for _, c := range written {
		text, err := render(c[0], nil, now)
		require.NoError(t, err, c[0])
		assert.Equal(t, c[1], text.String(), c[0])
	}
}

func TestAnErrorNamesItsCause(t *testing.T) {
	for source, want := range map[string]string{
		"\n\n{{ missing.role }}":                           "line 3: missing is undefined",
		"{{ 'a' + {}.name }}":                              "name is undefined",
		"{{ [].append(1) }}":                               "may not call append",
		"{{ 'a' + 1 }}":                                    "+ does not apply to a string and an int",
		"{{ 'a' $ 1 }}":                                    `"$" has no meaning`,
		"{% if 1 %}":                                       "endif is missing",
		"{% break %}":                                      "break is outside a loop",
		"{% macro f(x) %}{% endmacro %}{{ 1|f }}":          "the filter f is not supported",
		"{{ 'a'|wordwrap }}":                               "the filter wordwrap is not supported",
		"{{ ''.__class__ }}":                               "the attribute __class__ is not supported",
		"{{ (1).real }}":                                   "the attribute real of an int is not supported",
		"{{ 4294967296 * 4294967296 }}":                    "bits is not supported",
		"{{ '{:>3}'.format(1) }}":                          "{0} or {name} is not supported",
		"{{ '%5s' % 'a' }}":                                "the format %5s is not supported",
		"{{ strftime_now('%U') }}":                         `"%U" in strftime_now is not supported`,
		"{% for a in [] recursive %}{% endfor %}":          "a recursive loop is not supported",
		"{% for a in [1] %}{{ loop }}{% endfor %}":         "printing a loop is not supported",
		"{% for a in [1] %}{% set loop = 1 %}{% endfor %}": "a name that can be assigned",
	} {
		_, err := render(source, nil, now)
		assert.ErrorContains(t, err, want, source)
		assert.Equal(t, strings.HasSuffix(want, "not supported"), errors.Is(err, errors.ErrUnsupported), source)
	}
}

const (
	tooManySteps = "steps for a chat of this size"
	tooManyBytes = "bytes for a chat of this size"
	tooManyCalls = "calls nest more than the limit of 64 deep"
	holdsItself  = "a value holds itself"

	namespaced = `{% set ns = namespace(x=[1]) %}`
	often      = `{% set s = 'a' * 999999 %}{% for a in range(99999) %}`
)

var doubled = `{% set l = ('a' * 9999,) %}` + strings.Repeat(`{% set l = (l, l) %}`, 50)

// runaways would each end or hang the process, without the limits.
var runaways = [][2]string{
	{`{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}`, tooManyCalls},
	{`{% macro f(a=f()) %}{% endmacro %}{{ f() }}`, tooManyCalls},
	{`{% macro f() %}{{ caller() }}{% endmacro %}{% macro g() %}{% call f() %}{{ g() }}{% endcall %}{% endmacro %}{{ g() }}`, tooManyCalls},
	{namespaced + `{% for a in range(999) %}{% set ns.x = ns.x|select %}{% endfor %}{{ ns.x|list }}`, tooManyCalls},
	{namespaced + `{% set ns.x = ns %}{{ ns }}`, holdsItself},
	{namespaced + `{% for a in range(999) %}{% set ns.x = [ns.x] %}{% endfor %}{{ ns.x == ns.x }}`, holdsItself},
	{namespaced + `{% set ns.x = [ns]|map(attribute='x')|map('list') %}{{ ns.x|list }}`, "reads from itself"},
	{`{{ range(99999999999) }}`, "limit of 100000 items"},
	{`{% for a in range(9999) %}{% for b in range(9999) %}{% break %}{% endfor %}{% endfor %}`, tooManySteps},
	{`{% for a in range(99999) %}` + strings.Repeat("text ", 999) + `{% endfor %}`, tooManySteps},
	{`{{ 'a' * 99999999999 }}`, tooManyBytes},
	{`{{ [1] * 99999999999 }}`, tooManyBytes},
	{`{{ 'a'|indent(99999999999) }}`, tooManyBytes},
	{`{{ [1]|tojson(indent=99999999999) }}`, tooManyBytes},
	{`{% set s = 'a' %}` + strings.Repeat(`{% set s = s ~ s %}`, 50), tooManySteps},
	{doubled + `{{ l }}`, tooManySteps},
	{doubled + `{{ l|tojson }}`, tooManySteps},
	{doubled + `{{ l == l }}`, tooManySteps},
	{doubled + `{{ {l: 1}|length }}`, tooManySteps},
	{`{% set s = 'a' * 99999 %}{{ s|replace('a', s) }}`, tooManySteps},
	{`{% set s = '{0}' * 9999 %}{{ s.format(s * 99) }}`, tooManySteps},
	{`{{ range(99999)|join('a' * 999999) }}`, tooManySteps},
	{often + `{{ 'b' in s }}{% endfor %}`, tooManySteps},
	{often + `{{ s[-1] }}{% endfor %}`, tooManySteps},
	{often + `{{ s.strip(s) }}{% endfor %}`, tooManySteps},
	{often + `{{ s|int }}{% endfor %}`, tooManySteps},
	{`{{ ` + strings.Repeat("(", maxTagTokens+1) + ` }}`, "limit of 1024 words and signs"},
	{strings.Repeat(`{% if 1 %}`, maxDepth+1), "blocks nest more than the limit of 64 deep"},
	{strings.Repeat(" ", maxSource+1), "over the limit of 256 KiB"},
}

func TestARunawayTemplateIsStopped(t *testing.T) {
	for _, c := range runaways {
		_, err := render(c[0], nil, now)
		assert.ErrorContains(t, err, c[1], "%.100s", c[0])
	}
	_, err := FromJSON([]byte(strings.Repeat("[", 99)+strings.Repeat("]", 99)), Data)
	assert.ErrorContains(t, err, "limit of 64 deep")
}

func TestALongChatIsAllowedTheStepsThatItNeeds(t *testing.T) {
	const accumulating = `{% set ns = namespace(s='') %}{% for m in messages %}{% set ns.s = ns.s + m.content|trim %}{% endfor %}{{ ns.s }}`
	for turns, size := range map[int]int{1: 4 * baseSteps, 1000: 100} {
		messages := make([]Value, turns)
		for i := range messages {
			messages[i] = Message(plain("user"), NewText(strings.Repeat("a", size), i+1), i+1)
		}
		text, err := render(accumulating, map[string]Value{"messages": List(messages...)}, now)
		require.NoError(t, err)
		assert.Equal(t, turns*size, len(text.s))
	}
}

func TestTheStepsAllowedGrowNoFasterThanTheChat(t *testing.T) {
	allowed := func(turns int) int {
		messages := slices.Repeat([]Value{Message(plain("user"), plain(strings.Repeat("a", 500)), 1)}, turns)
		r := renderer{variables: map[string]Value{"messages": List(messages...)}}
		r.setLimits()
		return r.maxSteps
	}
	assert.Less(t, allowed(1000), 1<<25)
	assert.Less(t, allowed(10_000), 10*allowed(1000))
}

// FuzzTemplate checks that any source gives an error, or a text of bounded size whose spans are in order.
func FuzzTemplate(f *testing.F) {
	r, variables := readReference(f)
	for _, c := range r.Cases[:100] {
		f.Add(c.Source)
	}
	for _, c := range slices.Concat(written, runaways[:8]) {
		f.Add(c[0])
	}
	f.Fuzz(func(t *testing.T, source string) {
		text, _ := render(strings.ToValidUTF8(source, ""), variables, now)
		require.Less(t, len(text.s), 2*bytesPerStep*baseSteps)
		for s := range text.parts {
			require.True(t, utf8.ValidString(s))
		}
	})
}
