package grammar

import (
	"bytes"
	"encoding/json"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"
)

// In the tests' vocabulary the first ids are the bytes, and the next two are special.
const (
	stopToken    = 256
	specialToken = 257
)

var testVocabulary = func() *Vocabulary {
	tokens := make([][]byte, specialToken+1)
	for b := range 256 {
		tokens[b] = []byte{byte(b)}
	}
	for _, token := range []string{
		`{"`, `":`, `": "`, `",`, `", "`, `"}`, `"]`, `"},`, `""`, `"a"`, `"a":`, `"b": `, `a"`, `"\u0061"`, `":1,"":`, `{}`, `[]`, `]}`, `}}`, `[[`,
		"a", "ab", " the", "true", "null", "fal", "12", "007", "-0", ".5", "1,", "0}", "e+", "\n  ", "  ", ",\n", "\n\n",
		`\n`, `\"`, `\\`, `\u`, `\u00`, `\ud83d`, `\ude00`, `\udc`, "é", "中文", "😀", "\xe4\xb8", "\xad\"", "\xf0\x9f", "\xed\xa0", "\xc0\x80",
		strings.Repeat("é", maxIndexedLength+2),
	} {
		tokens = append(tokens, []byte(token))
	}
	return newVocabulary(tokens)
}()

func compile(t testing.TB, schema string) *Grammar {
	t.Helper()
	g, err := Compile([]byte(schema))
	require.NoError(t, err, schema)
	return g
}

func start(t testing.TB, g *Grammar) *Matcher {
	m, err := g.NewMatcher(testVocabulary, []int32{stopToken})
	require.NoError(t, err)
	return m
}

// accepts reports whether a text may be generated, a byte at a time.
func accepts(t testing.TB, g *Grammar, text string) bool {
	m := start(t, g)
	return !slices.ContainsFunc([]byte(text), func(b byte) bool { return m.Advance(int32(b)) != nil }) && m.CanEnd()
}

// unmasked returns the tokens that Mask leaves, in a row that is longer than the vocabulary.
func unmasked(m *Matcher) (ids []int32) {
	logits := make([]float32, len(m.vocabulary.tokens)+70)
	m.Mask(logits)
	for id, logit := range logits {
		if !math.IsInf(float64(logit), -1) {
			ids = append(ids, int32(id))
		}
	}
	return ids
}

// wander generates at random, and ever more often picks a token that closes something.
func wander(t testing.TB, m *Matcher, rng *rand.Rand, steps int) (text []byte, ended bool) {
	for step := range steps {
		ids := unmasked(m)
		if len(ids) == 0 {
			require.Failf(t, "a dead end", "after %q", text)
		}
		if rng.IntN(16) == 0 {
			for id := range int32(len(m.vocabulary.tokens)) {
				if _, left := slices.BinarySearch(ids, id); left != m.Allows(id) {
					require.Failf(t, "Mask and Allows differ", "on %q after %q", m.text(id), text)
				}
			}
		}
		id := ids[rng.IntN(len(ids))]
		if rng.IntN(40) < min(step+8, 36) {
			closers := slices.DeleteFunc(ids, func(id int32) bool {
				return !slices.Contains(m.stop, id) && (len(m.text(id)) > 1 || !bytes.ContainsAny(m.text(id), `"]}`))
			})
			if len(closers) > 0 {
				id = closers[rng.IntN(len(closers))]
			}
		}
		require.NoError(t, m.Advance(id))
		if slices.Contains(m.stop, id) {
			return text, true
		}
		text = append(text, m.text(id)...)
	}
	return text, false
}

// validator returns an independent check of a document against a schema.
func validator(t testing.TB, schema string) func(document []byte) error {
	parsed, err := jsonschema.UnmarshalJSON(strings.NewReader(schema))
	require.NoError(t, err)
	c := jsonschema.NewCompiler()
	c.AssertFormat()
	require.NoError(t, c.AddResource("mem://test/schema.json", parsed))
	compiled, err := c.Compile("mem://test/schema.json")
	require.NoError(t, err, schema)
	return func(document []byte) error {
		v, err := jsonschema.UnmarshalJSON(bytes.NewReader(document))
		if err != nil {
			return err
		}
		return compiled.Validate(v)
	}
}

// requireWellFormed checks what a validator lets pass: the encoding, and repeated keys.
func requireWellFormed(t testing.TB, text []byte) {
	require.True(t, utf8.Valid(text) && json.Valid(text), "%q", text)
	d := json.NewDecoder(bytes.NewReader(text))
	d.UseNumber()
	var read func() json.Token
	read = func() json.Token {
		token, _ := d.Token()
		if _, opens := token.(json.Delim); opens {
			for seen := map[json.Token]bool{}; d.More(); read() {
				if token == json.Delim('{') {
					key := read()
					require.False(t, seen[key], "%q repeats a key", text)
					seen[key] = true
				}
			}
			_, _ = d.Token() // the bracket
		}
		return token
	}
	read()
	_, err := d.Token()
	require.ErrorIs(t, err, io.EOF)
}

// requireSound walks a grammar at random, and has the validator judge each text.
func requireSound(t *testing.T, schema string, g *Grammar, rng *rand.Rand, walks int) {
	validate := validator(t, schema)
	for range walks {
		text, ended := wander(t, start(t, g), rng, 20_000)
		require.True(t, ended, "%s never ends: %.300q", schema, text)
		requireWellFormed(t, text)
		require.NoError(t, validate(text), "%s gave %q", schema, text)
	}
}
