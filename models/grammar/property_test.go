package grammar

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// effort is how many times their usual cases the property tests try.
func effort() int {
	if os.Getenv("REPRISE_TEST_LONG") != "" {
		return 30
	}
	return 1
}

// An author writes random schemas and documents from so few parts that they often match.
// Keys are always in alphabetical order, which is then the schema's too.
type author struct{ *rand.Rand }

func (a author) pick(options ...string) string { return options[a.IntN(len(options))] }

func (a author) some(least, most int, write func(i int) string) string {
	var parts []string
	for i := range least + a.IntN(most-least+1) {
		parts = append(parts, write(i))
	}
	return strings.Join(parts, ", ")
}

func (a author) number() string {
	return a.pick("0", "1", "2", "3", "6", "10", "12", "99", "100", "-1", "-7", "-20", "0.5", "0.25", "-1.5", "2.75", "10.01")
}

func (a author) document(depth int) string {
	switch kind := a.IntN(7); {
	case kind == 0 && depth > 0:
		return "[" + a.some(0, 3, func(int) string { return a.document(depth - 1) }) + "]"
	case kind < 3 && depth > 0:
		first := a.IntN(2)
		return "{" + a.some(0, 3, func(i int) string { return fmt.Sprintf(`"%c": %s`, 'a'+first+i, a.document(depth-1)) }) + "}"
	case kind%3 == 0:
		return a.number()
	case kind%3 == 1:
		return a.pick(`""`, `"a"`, `"ab"`, `"abab"`, `"a1"`, `"12"`, `"é"`, `"😀中"`, `"\n\""`)
	}
	return a.pick("null", "true", "false", a.number())
}

func (a author) schema(depth int, nested bool) string {
	if depth == 0 {
		return a.pick("true", "{}", "false", `{"type": "integer"}`, `{"type": "string"}`, `{"type": ["boolean", "null"]}`)
	}
	inner := func(int) string { return a.schema(depth-1, true) }
	same := func(int) string { return a.schema(depth-1, nested) }
	var keywords []string
	maybe := func(oneIn int, name string, value func() string) {
		if a.IntN(oneIn) == 0 {
			keywords = append(keywords, fmt.Sprintf("%q: %s", name, value()))
		}
	}
	count := func() string { return a.pick("0", "1", "2", "3") }
	maybe(2, "type", func() string {
		return a.pick(`"object"`, `"object"`, `"array"`, `"string"`, `"number"`, `"integer"`, `["string", "null"]`, `["integer", "array"]`)
	})
	maybe(12, "enum", func() string { return "[" + a.some(1, 6, func(int) string { return a.document(2) }) + "]" })
	maybe(30, "const", func() string { return a.document(2) })
	for _, name := range []string{"anyOf", "allOf", "oneOf"} {
		maybe(9, name, func() string { return "[" + a.some(1, 3, same) + "]" })
	}
	maybe(2, "properties", func() string {
		return "{" + a.some(1, 2, func(i int) string { return fmt.Sprintf(`"%c": %s`, 'a'+i, inner(i)) }) + "}"
	})
	maybe(4, "required", func() string { return a.pick(`["a"]`, `["a", "b"]`) })
	maybe(4, "additionalProperties", func() string { return a.pick("false", inner(0)) })
	maybe(5, "prefixItems", func() string { return "[" + a.some(1, 2, inner) + "]" })
	maybe(3, "items", func() string { return inner(0) })
	for _, name := range []string{"minItems", "maxItems", "minLength", "maxLength"} {
		maybe(5, name, count)
	}
	maybe(5, "pattern", func() string { return a.pick(`"^(ab)*$"`, `"\\d"`, `"^[^a]+$"`, `"^a|2$"`, `"^[é😀中]{1,2}$"`) })
	for _, name := range []string{"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"} {
		maybe(6, name, a.number)
	}
	maybe(7, "multipleOf", func() string { return a.pick("2", "3", "0.25", "1.5") })
	if nested {
		maybe(10, "$ref", func() string { return `"#"` })
	}
	return "{" + strings.Join(keywords, ", ") + "}"
}

func TestRandomSchemasAllowWhatAValidatorDoesAndNoMore(t *testing.T) {
	var compiled, valid, invalid int
	for seed := range uint64(200 * effort()) {
		a := author{rand.New(rand.NewPCG(seed, 1))}
		schema := a.schema(1+a.IntN(3), false)
		g, err := Compile([]byte(schema))
		switch {
		case err == nil:
			compiled++
			requireSound(t, schema, g, a.Rand, 3)
		case errors.Is(err, errors.ErrUnsupported) && strings.Contains(err.Error(), `"oneOf"`), strings.Contains(err.Error(), "limit"):
			continue
		default:
			require.ErrorContains(t, err, "no value satisfies", schema)
		}
		validate := validator(t, schema)
		for range 20 {
			document := a.document(2)
			want := validate([]byte(document)) == nil
			require.Equal(t, want, g != nil && accepts(t, g, document), "%s with %s", schema, document)
			if invalid++; want {
				valid, invalid = valid+1, invalid-1
			}
		}
	}
	t.Logf("%d schemas; %d valid documents and %d invalid", compiled, valid, invalid)
	assert.Greater(t, compiled, 100)
	assert.Greater(t, min(valid, invalid), 500)
}

func TestPydanticsSchemasWork(t *testing.T) {
	data, err := os.ReadFile("testdata/pydantic.json") // from reference/schemas.py
	require.NoError(t, err)
	var cases []struct{ Schema, Document json.RawMessage }
	require.NoError(t, json.Unmarshal(data, &cases))
	require.Len(t, cases, 3)
	for _, c := range cases {
		g := compile(t, string(c.Schema))
		var compact, indented bytes.Buffer
		require.NoError(t, errors.Join(json.Compact(&compact, c.Document), json.Indent(&indented, c.Document, "", "    ")))
		for _, document := range []string{string(c.Document), compact.String(), indented.String()} {
			assert.True(t, accepts(t, g, document), document)
		}
		requireSound(t, string(c.Schema), g, rand.New(rand.NewPCG(1, 2)), 2*effort())
	}
}

func TestFormatsGiveOnlyValidStrings(t *testing.T) {
	for name, f := range formats {
		if f.patterns != nil {
			schema := fmt.Sprintf(`{"type": "string", "format": %q, "maxLength": 70}`, name)
			requireSound(t, schema, compile(t, schema), rand.New(rand.NewPCG(1, 3)), 4*effort())
		}
	}
}

func FuzzCompile(f *testing.F) {
	for seed := range uint64(8) {
		f.Add(author{rand.New(rand.NewPCG(seed, 4))}.schema(2, false), seed)
	}
	f.Add(`{"type": "string", "pattern": "^(\\S[\\s\\w-]|\\u00e9){2,}.$", "format": "date"}`, uint64(0))
	f.Add(`{"$defs": {"a": {"items": {"$ref": "#/$defs/a"}}}, "$ref": "#/$defs/a", "maximum": 1e300, "multipleOf": 7e-9}`, uint64(0))
	f.Fuzz(func(t *testing.T, schema string, seed uint64) {
		g, err := Compile([]byte(schema))
		if err != nil {
			return
		}
		if text, ended := wander(t, start(t, g), rand.New(rand.NewPCG(seed, 5)), 100); ended {
			requireWellFormed(t, text)
		}
	})
}
