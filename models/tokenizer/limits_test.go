package tokenizer

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFilesPastALimitAreRefused(t *testing.T) {
	repeated := func(part, members, step string, n int) string {
		return fmt.Sprintf(`%q: {"type": "Sequence", %q: [%s]}`, part, members, strings.Repeat(step+",", n-1)+step)
	}
	const doubling = `{"type": "Replace", "pattern": {"String": "a"}, "content": "aa"}`
	long := strings.Repeat("a", maxSought+1)
	added := make([]string, maxAddedBytes/maxSought+1)
	for i := range added {
		added[i] = fmt.Sprintf(`{"content": "%0*d"}`, maxSought, i)
	}
	for i, c := range [][2]string{
		{repeated("normalizer", "normalizers", `{"type": "NFC"}`, 64), "normalizer: it has more than the limit of 64 steps"},
		{`"decoder": ` + strings.Repeat(`{"type": "Sequence", "decoders": [`, 200) + strings.Repeat("]}", 200), "decoder: it has more than the limit of 64 steps"},
		{repeated("normalizer", "normalizers", doubling, 9), "256 times as long"},
		{repeated("decoder", "decoders", doubling, 9), "256 times as long"},
		{repeated("normalizer", "normalizers", `{"type": "Replace", "pattern": {"Regex": "x?"}, "content": "a"}`, 9), "256 times as long"},
		{repeated("pre_tokenizer", "pretokenizers", `{"type": "ByteLevel"}`, 40), "256 times as long"},
		{`"normalizer": {"type": "Prepend", "prepend": "` + strings.Repeat("a", maxComponentSize) + `"}`, "limit of 1 MiB"},
		{`"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "` + strings.Repeat("a", maxRegexSize+1) + `"}}`, "limit of 16 KiB"},
		{`"added_tokens": [{"content": "` + long + `"}]`, "limit of 1024 bytes"},
		{`"added_tokens": [` + strings.Join(added, ",") + `]`, "together over the limit of 4 MiB"},
		{`"model": {"type": "WordPiece", "unk_token": "a", "continuing_subword_prefix": "##", "max_input_chars_per_word": 9,
			"vocab": {"a": 0, "` + long + `": 1}}`, "limit of 1024 bytes"},
		{`"model": {"vocab": {"a": 262145}}`, "outside 0 to 262144"},
		{`"post_processor": {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "X"}}],
			"special_tokens": {"X": {"ids": [` + strings.Repeat("0,", maxAround) + `0]}}}`, "limit of 64 tokens"},
		{`"decoder": {"type": "Strip", "content": "", "start": 65535}`, "not one character"},
	} {
		assert.ErrorContains(t, loadPatched(t, c[0]), c[1], "case %d", i)
	}
	assert.NoError(t, loadPatched(t, repeated("normalizer", "normalizers", `{"type": "Replace", "pattern": {"Regex": " +"}, "content": " "}`, 63)))

	for _, name := range []string{"tokenizer_config.json", "chat_template.jinja"} {
		dir := variant(t, "gpt2", nil, nil)
		writeFile(t, dir, name, "")
		require.NoError(t, os.Truncate(filepath.Join(dir, name), maxConfigSize+1))
		_, err := Load(dir)
		assert.ErrorContains(t, err, name+" is over the limit of 64 MiB")
	}
}

func TestAPatternThatCouldBacktrackForLongIsRefused(t *testing.T) {
	for _, expr := range []string{
		`(a+)+b`, `(a|aa)*b`, `(?:\s*,)*x`, `.*a.*b.*c`, `\s*\S*\s*x`, `(?=(a+)+b)`, `(a*)\1b`, `(?:a?b?){40}c`,
		strings.Repeat(`[ab]?[bc]?`, 20) + "d",
	} {
		_, err := findRegex(expr)
		assert.ErrorIs(t, err, errors.ErrUnsupported, expr)
		assert.ErrorContains(t, err, "backtrack", expr)
	}
	// These have the constructs that vocabularies are split by.
	const upper, lower, suffix = `[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]`, `[\p{Ll}\p{Lm}\p{Lo}\p{M}]`, `(?i:'s|'t|'re|'ve|'m|'ll|'d)?`
	for _, expr := range []string{
		gpt2Words, ` {2,}`, `\s+$`, `(?:\r?\n)+`, `\p{N}{1,3}(?=(?:\p{N}{3})+(?!\p{N}))`, `(?:\p{L}\p{M}*(?: \p{L}\p{M}*)*)+`,
		`[^\r\n\p{L}\p{N}]?` + upper + `*` + lower + `+` + suffix + `|[^\r\n\p{L}\p{N}]?` + upper + `+` + lower + `*` + suffix +
			`|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+`,
	} {
		_, err := findRegex(expr)
		assert.NoError(t, err, expr)
	}
}

func render(source string, messages ...Message) (string, error) {
	return (&Tokenizer{chat: newChatTemplate(source)}).RenderChat(messages, ChatOptions{})
}

const (
	tooManySteps = "steps for a chat of this size"
	tooManyCalls = "call one another more than the limit of 64 deep"
	holdsItself  = "a value holds itself"
)

// runaways would each end or hang the process, if the library ran them as they are.
var runaways = [][2]string{
	{`{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}`, tooManyCalls},
	{`{% macro f(a=f()) %}{% endmacro %}{{ f() }}`, tooManyCalls},
	{`{% macro f() %}{{ caller() }}{% endmacro %}{% macro g() %}{% call f() %}{{ g() }}{% endcall %}{% endmacro %}{{ g() }}`, tooManyCalls},
	{`{% macro f() %}{{ 'ab'[f():] }}{% endmacro %}{{ f() }}`, tooManyCalls},
	{`{% macro f(x) %}{{ x|f }}{% endmacro %}{{ 1|f }}`, "the filter f is not supported"},
	{`{% set l = [] %}{{ l ~ l.append(l) }}`, holdsItself},
	{`{% set ns = namespace() %}{% macro f() %}{% set ns.x = ns %}{% endmacro %}{{ ns ~ f() }}`, holdsItself},
	{`{% set r = range %}{{ r(99999999999) }}`, tooManySteps},
	{`{% for a in range(9999) %}{% for b in range(9999) %}{% for c in range(9999) %}{% break %}{% endfor %}{% endfor %}{% endfor %}`, tooManySteps},
	{`{% for a in range(999999) %}` + strings.Repeat("text ", 999) + `{% endfor %}`, tooManySteps},
	{`{% for a in range(999999) %}{% raw %}` + strings.Repeat("text ", 999) + `{% endraw %}{% endfor %}`, tooManySteps},
	{`{{ 'a' * 99999999999 }}`, tooManySteps},
	{`{{ 'a' * 9999 * 9999 * 9999 }}`, tooManySteps},
	{`{% set s = 'a' %}` + strings.Repeat(`{% set s = s ~ s %}`, 50), tooManySteps},
	{`{% set l = ['a' * 9999] %}` + strings.Repeat(`{% set l = [l, l] %}`, 50) + `{{ l }}`, tooManySteps},
	{`{% set s = 'a' * 999999 %}{{ s|replace('a', s) }}`, tooManySteps},
	{`{% set s = 'a' * 999999 %}{% set f = s.replace %}{{ f('', s) }}`, tooManySteps},
	{`{% set s = '{0}' * 9999 %}{{ s.format(s * 99) }}`, tooManySteps},
	{`{{ range(99999)|join('a' * 999999) }}`, tooManySteps},
	{`{{ 'a'|indent(99999999999) }}`, tooManySteps},
	{`{{ [1]|tojson(indent=99999999999) }}`, tooManySteps},
	{`{{ [1][0:99999 * 999999:2] }}`, tooManySteps},
	{strings.Repeat(`{% filter tojson %}`, 50) + strings.Repeat(`{% endfilter %}`, 50), "this form of filter is not supported"},
	{`{% set __use = dict %}`, "two underscores"},
	{`{{ 'a' $ * 99999999999 }}`, `"$" has no meaning`},
	{`{{ ` + strings.Repeat("(", maxTagTokens+1) + ` }}`, "limit of 1024 words and signs"},
	{strings.Repeat(`{% if 1 %}`, maxTemplateDepth+1), "blocks nest more than the limit of 64 deep"},
	{strings.Repeat(`{{ {##}`, 3000), "unclosed"},
	{strings.Repeat(" ", maxTemplateSize+1), "over the limit of 256 KiB"},
}

func TestARunawayTemplateIsStopped(t *testing.T) {
	for _, c := range runaways {
		_, err := render(c[0])
		assert.ErrorContains(t, err, c[1], "%.100s", c[0])
	}
}

// What each gives is Python's Jinja's.
var metered = [][2]string{
	{`{{ '=' * 3 ~ 2 * 3 * 4 ~ ' ' ~ (7 // 2 * 2 - -1) }}`, "===24 7"},
	{`{{ 'abcdef'[::-2] ~ 'abc'[1:] ~ [1, 2, 3][2:0:-1]|join('+') }}`, "fdbbc3+2"},
	{`{{ 1 not in [2] and not x is defined and 3 is not eq(4) }}`, "True"},
	{`{{ {'a': {'in': 1} }.a['in'] if true else 2 }}{{ '{}-{}'.format(1, 'b') }}`, "11-b"},
	{`{% macro f(n, s='x') %}{{ s }}{% if n %}{{ f(n - 1) }}{% endif %}{% endmacro %}{{ f(50, s='y')|length }}`, "51"},
	{`{% macro f() %}<{{ caller(2) }}>{% endmacro %}{% call(n) f() %}{{ n }}{% endcall %}`, "<2>"},
	{`{% for k, v in {'a': 1}.items() %}{{ k }}{{ v }}{% endfor %}{% for n in range(4) if n is odd %}{{ n }}{% endfor %}`, "a113"},
	{`{% set s %}a{% endset %}{% filter upper %}{{ s }}{% endfilter %}{% raw %} {{ a__b * }} {% endraw %}`, "A {{ a__b * }} "},
}

func TestMeteringChangesNoResult(t *testing.T) {
	for _, c := range metered {
		text, err := render(c[0])
		require.NoError(t, err, c[0])
		assert.Equal(t, c[1], text, c[0])
	}
}

func TestALongChatIsAllowedTheStepsThatItNeeds(t *testing.T) {
	const accumulating = `{% set ns = namespace(s='') %}{% for m in messages %}{% set ns.s = ns.s + m.content|trim %}{% endfor %}{{ ns.s }}`
	for turns, size := range map[int]int{1: 4 * baseSteps, 1000: 100} {
		messages := make([]Message, turns)
		for i := range messages {
			messages[i] = Message{Role: "user", Content: strings.Repeat("a", size)}
		}
		text, err := render(accumulating, messages...)
		require.NoError(t, err)
		assert.Equal(t, turns*size, len(text))
	}
}
