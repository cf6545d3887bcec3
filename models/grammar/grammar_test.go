package grammar

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTextsAtTheEdges(t *testing.T) {
	type texts = []string
	for schema, c := range map[string]struct{ allowed, refused texts }{
		`{}`: {
			texts{`-0.5E+10`, ` "\/\u00E9\ud83d\ude00"`, "{\n\t\"a\" : [ ],\"b\":{\"a\":1}\n}", `[{"a":1},{"a":1}]`, "\"\U0010FFFF\""},
			texts{
				``, `01`, `1.`, `.5`, `+1`, `1e`, `1e999`, strings.Repeat("1", 31), `[1,]`, `[,1]`, `{"a"}`, `{"a":1,}`, `{1:1}`, `[1 1]`, `[}`, `1 `, `1,`, `tru`,
				`[  1]`, "[\n\n1]", "[\n" + strings.Repeat(" ", maxIndentation+1) + "]",
				`{"a":1,"a":2}`, `{"a":{},"\u0061":2}`, `{"":[1],"":2}`,
				"\"\n\"", `"\x"`, `"\ud83d"`, `"\ude00"`, `"\ud83d\u0041"`, "\"\xe4\xb8\"", "\"\xed\xa0\x80\"", "\"\xe0\x80\x80\"", "\"\xf4\x90\x80\x80\"",
			},
		},
		`{"properties": {"b": {"type": "null"}, "a": {}}, "required": ["a"]}`: {
			texts{`{"a":1}`, `{"b":null,"a":1,"ab":1,"":2}`},
			texts{`{}`, `{"a":1,"b":null}`, `{"c":1,"a":1}`, `{"a":1,"\u0062":1}`},
		},
		`{"minLength": 2, "maxLength": 2}`:                 {texts{`"😀é"`, `"\ud83d\ude00\n"`}, texts{`"😀"`, `"\ud83d\ude00"`, `"abc"`}},
		`{"pattern": "^\\S.\\s[\\s-]$"}`:                   {texts{"\"ab\u00a0-\""}, texts{"\"\u00a0b  \"", `"a\r  "`, `"ab !"`}},
		`{"pattern": "^[Aa]\\u00e9[[.]$"}`:                 {texts{`"aé["`, `"A\u00e9."`}, texts{`"bé."`, `"aéx"`}},
		`{"format": "date"}`:                               {texts{`"2000-02-29"`, `"2024-02-29"`}, texts{`"1900-02-29"`, `"2023-02-29"`, `"2024-04-31"`, `"0000-01-01"`}},
		`{"exclusiveMinimum": 0, "exclusiveMaximum": 1}`:   {texts{`0.0001`, `0.999999999999999`}, texts{`0`, `0.0`, `1`, `-0`, `0.99999999999999999`}},
		`{"type": "integer", "format": "int64"}`:           {texts{`9223372036854775807`, `-9223372036854775808`}, texts{`9223372036854775808`, `1.0`}},
		`{"multipleOf": 0.01, "maximum": 1.5e300}`:         {texts{`19.99`, `-0.10`, "1" + strings.Repeat("0", 300)}, texts{`0.001`, "2" + strings.Repeat("0", 300)}},
		`{"enum": [1.0, 12, 1e2, "<é>", [1], {"a": 0.5}]}`: {texts{`1`, `12`, `100`, `"<é>"`, `[ 1 ]`, `{"a": 0.5}`}, texts{`10`, `[]`, `[1,1]`, `{}`}},
		`{"$ref": "#/$defs/a~1b%20c", "$defs": {"a/b c": {"type": "array", "items": {"$ref": "#"}}}, "title": "x", "default": 1}`: {
			texts{`[[],[[]]]`}, texts{`[1]`},
		},
	} {
		g := compile(t, schema)
		for _, text := range slices.Concat(c.allowed, c.refused) {
			assert.Equal(t, slices.Contains(c.allowed, text), accepts(t, g, text), "%s with %q", schema, text)
		}
	}
}

// numbered joins so many copies of a format, which takes each one's number and the next.
func numbered(count int, format string) string {
	parts := make([]string, count)
	for i := range parts {
		parts[i] = strings.NewReplacer("<i>", fmt.Sprint(i), "<next>", fmt.Sprint(i+1)).Replace(format)
	}
	return strings.Join(parts, ",")
}

func TestWhatCannotBeEnforcedIsRefusedWithItsPlace(t *testing.T) {
	for schema, want := range map[string]string{
		`{"properties": {"a/b": {"not": {}}}}`:       `at #/properties/a~1b/not: the keyword "not" is not supported`,
		`{"$defs": {"unused": {"if": {}}}}`:          `at #/$defs/unused/if:`,
		`{"items": {"uniqueItems": true}}`:           `"uniqueItems"`,
		`{"propertyNames": {"maxLength": 1}}`:        `"propertyNames"`,
		`{"anyOf": [{"$id": "other"}]}`:              `at #/anyOf/0/$id:`,
		`{"items": [{}]}`:                            `use "prefixItems"`,
		`{"format": "regex"}`:                        `the "format" "regex"`,
		`{"pattern": "(?=a)"}`:                       `at #/pattern:`,
		`{"pattern": "(?<=a)"}`:                      `at #/pattern:`,
		`{"pattern": "\\ba"}`:                        `it has \b`,
		`{"$ref": "other.json"}`:                     `a reference must be`,
		`{"oneOf": [{"type": "integer"}, {}]}`:       `0 and 1 may overlap`,
		`{"oneOf": [{"const": 1}, {"minimum": 0}]}`:  `0 and 1 may overlap`,
		`{"oneOf": [{"type": "object"}, {}, false]}`: `0 and 1 may overlap`,
	} {
		_, err := Compile([]byte(schema))
		assert.ErrorContains(t, err, want)
		assert.ErrorIs(t, err, errors.ErrUnsupported, schema)
	}
}

var oversized = map[string]string{
	strings.Repeat(" ", maxSchemaBytes) + "{}":                                                                "over the limit of 1024 KiB",
	strings.Repeat(`{"items":`, maxSchemaDepth) + "{}" + strings.Repeat("}", maxSchemaDepth):                  "nests deeper",
	`{"$defs": {` + numbered(200, `"<i>": {"$ref": "#/$defs/<next>"}`) + `, "200": {}}}`:                      "a chain past the limit",
	`{"anyOf": [` + numbered(maxAlternatives+1, `{"const": <i>}`) + `]}`:                                      "more alternatives",
	`{"allOf": [` + numbered(40, `{"anyOf": [{"type": "null"}, {"type": "null"}]}`) + `], "type": "boolean"}`: "expands past the limit",
	`{"anyOf": [` + numbered(maxRules+1, `{"type": "string", "pattern": "<i>"}`) + `]}`:                       "alternative patterns",
	`{"pattern": "a.{30}$"}`:                                     "limit",
	`{"pattern": "a", "minLength": 1e9}`:                         "expands past the limit",
	`{"maximum": 1e999999999999999999999}`:                       "past the limits",
	`{"prefixItems": [` + numbered(maxNodes, `true`) + `]}`:      "more parts",
	`{"allOf": [` + numbered(900, `{"multipleOf": 1<i>}`) + `]}`: "expands past the limit",
}

func TestBadAndOversizedSchemasAreRefused(t *testing.T) {
	bad := map[string]string{
		``:                                   "not JSON",
		"\"\xff\"":                           "not UTF-8",
		`[]`:                                 "must be an object, true or false",
		`{"type": "int"}`:                    `at #/type: "int" is not`,
		`{"type": "null", "type": "null"}`:   "repeated",
		`{"minItems": -1}`:                   "whole number",
		`{"exclusiveMinimum": true}`:         "must be a number",
		`{"multipleOf": 0}`:                  "greater than 0",
		`{"$ref": "#/$defs/a"}`:              "leads to nothing",
		`{"anyOf": [{"$ref": "#"}, {}]}`:     "cycle",
		`{"type": "string", "enum": [1, 2]}`: "no value satisfies",
		`{"type": "object", "required": ["a"], "properties": {"a": {"$ref": "#"}}}`: "no value satisfies",
		`{"type": "integer", "minimum": 1, "maximum": 6, "multipleOf": 7}`:          "no value satisfies",
		`{"type": "string", "pattern": "^(aa)*$", "minLength": 3, "maxLength": 3}`:  "no value satisfies",
	}
	for _, schemas := range []map[string]string{bad, oversized} {
		for schema, want := range schemas {
			_, err := Compile([]byte(schema))
			assert.ErrorContains(t, err, want, "%.80s", schema)
		}
	}
}

func TestLargestStrictSchemaOfOpenAICompiles(t *testing.T) {
	g := compile(t, `{"type": "object", "additionalProperties": false, "properties": {`+
		numbered(5000, `"property_number_<i>": {"$ref": "#/$defs/e", "description": "One of many"}`)+
		`}, "$defs": {"e": {"enum": [`+numbered(1000, `"value <i>"`)+`]}}}`)
	assert.True(t, accepts(t, g, `{"property_number_4999": "value 999"}`))
}

func TestAmbiguityAndLongTextsTakeBoundedMemory(t *testing.T) {
	branch := `{"type": "array", "items": {"$ref": "#"}, "maxItems": 100<i>}`
	m := start(t, compile(t, `{"anyOf": [`+numbered(3, branch)+`, {"type": "string", "maxLength": 5000}]}`))
	const depth = 100
	for _, b := range []byte(strings.Repeat("[", depth) + `"` + strings.Repeat("a", 5000) + `"` + strings.Repeat("]", depth)) {
		require.NoError(t, m.Advance(int32(b)))
		require.LessOrEqual(t, len(m.state.frames), 3)
		require.Less(t, m.automaton.size, maxCacheBytes+1<<16)
	}
	assert.True(t, m.Done())
}

func TestAlternativesThatBeginAlikeAllStayOpen(t *testing.T) {
	g := compile(t, `{"oneOf": [`+numbered(100, `{"type": "object", "required": ["id", "n", "kind"],
		"properties": {"id": {"type": "string"}, "n": {"minimum": 0}, "kind": {"const": <i>}}}`)+`]}`)
	assert.True(t, accepts(t, g, `{"id": "a", "n": 1, "kind": 99}`))
}

func TestAMaskWithAStateForEveryTokenTakesBoundedMemory(t *testing.T) {
	var patterns []string
	for letter := 'a'; letter <= 'z'; letter++ {
		patterns = append(patterns, fmt.Sprintf(`{"type": "string", "pattern": "%c"}`, letter))
	}
	v := newVocabulary(largeVocabulary(8000))
	m, err := compile(t, `{"anyOf": [`+strings.Join(patterns, ",")+`]}`).NewMatcher(v, nil)
	require.NoError(t, err)
	require.NoError(t, m.Advance('"'))
	left := unmasked(m)
	assert.Greater(t, m.automaton.made, uint64(len(m.automaton.states)), "the cache was never emptied")
	assert.Less(t, m.automaton.size, maxCacheBytes+1<<16)
	for id := int32(0); int(id) < len(v.tokens); id += 7 {
		require.Equal(t, m.Allows(id), slices.Contains(left, id))
	}
}

func TestStopTokensComeOnlyAtTheEndAndSpecialOnesNever(t *testing.T) {
	m := start(t, compile(t, `{"type": "integer", "minimum": 1, "maximum": 10}`))
	assert.Equal(t, []int32("\n 123456789"), unmasked(m)[:11])
	require.Error(t, m.Advance(stopToken))
	require.NoError(t, m.Advance('1'))
	assert.Equal(t, []int32{'0', stopToken}, unmasked(m))
	assert.False(t, m.Done())
	require.NoError(t, m.Advance('0'))
	assert.True(t, m.Done())

	m = start(t, compile(t, `{}`))
	require.NoError(t, m.Advance('"'))
	for _, id := range []int32{stopToken, specialToken, -1, 1 << 20} {
		assert.False(t, m.Allows(id), id)
	}
	_, err := m.grammar.NewMatcher(testVocabulary, []int32{'}'})
	require.ErrorContains(t, err, "is the stop token")
	_, err = m.grammar.NewMatcher(newVocabulary([][]byte{{'a'}}), nil)
	assert.ErrorContains(t, err, "has no token for the byte")
}
