package grammar

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const qwenSize = 152_000

// largeVocabulary has tokens of much the same kinds as Qwen's: words, Chinese, and some punctuation.
func largeVocabulary(size int) [][]byte {
	rng := rand.New(rand.NewPCG(1, 7))
	run := func(alphabet string, least, most int) (s string) {
		for range least + rng.IntN(most-least+1) {
			s += string(alphabet[min(rng.IntN(len(alphabet)), rng.IntN(len(alphabet)))])
		}
		return s
	}
	var tokens [][]byte
	for b := range 256 {
		tokens = append(tokens, []byte{byte(b)})
	}
	for seen := map[string]bool{}; len(tokens) < size; {
		token := run(" ", 0, 1) + run("etaoinshrdlucmfwypvbgkqjxz", 2, 9)
		switch kind := rng.IntN(100); {
		case kind < 6:
			token = run(" \"\n),;.:(]}'[{\\\t", 2, 5)
		case kind < 8:
			token = string(rune(0x4E00 + rng.IntN(20_000)))[:2] + run("\xe4\xe5", 0, 1)
		case kind < 30:
			token = string(rune(0x4E00+rng.IntN(3000))) + string(rune(0x4E00+rng.IntN(3000)))
		}
		if !seen[token] {
			tokens, seen[token] = append(tokens, []byte(token)), true
		}
	}
	return tokens
}

// BenchmarkMask masks a row before every fourth byte of a document, with a new matcher each
// time, so that it pays for filling its caches. It reports the mean and the slowest of a document.
func BenchmarkMask(b *testing.B) {
	const sentence = "the quick brown fox jumps over the lazy dog and runs far away"
	person := `{"name": "` + sentence + `", "age": 42, "tags": ["` + sentence + `", "b"], "score": 0.75}`
	record := func(text string) string {
		return strings.ReplaceAll(`{"type": "object", "additionalProperties": false, "required": ["name", "age", "tags", "score"], "properties": {
			"name": {TEXT}, "age": {"type": "integer", "minimum": 0}, "tags": {"items": {TEXT}}, "score": {"minimum": 0, "maximum": 1}}}`, "TEXT", text)
	}
	v, logits := newVocabulary(largeVocabulary(qwenSize)), make([]float32, 152_064)
	for _, c := range [][2]string{
		{"object", `{"type": "object"}`},
		{"record", record(`"type": "string"`)},
		{"lengths", record(`"type": "string", "maxLength": 70`)},
		{"pattern", record(`"type": "string", "pattern": "^[a-z ]+$"`)},
		{"pattern_and_lengths", record(`"type": "string", "pattern": "^[a-z ]+$", "maxLength": 70`)},
	} {
		b.Run(c[0], func(b *testing.B) {
			g := compile(b, c[1])
			var (
				masks          int
				total, slowest time.Duration
			)
			for b.Loop() {
				m, err := g.NewMatcher(v, nil)
				require.NoError(b, err)
				var worst time.Duration
				for i, next := range []byte(person) {
					if i%4 == 0 {
						began := time.Now()
						m.Mask(logits)
						took := time.Since(began)
						masks, total, worst = masks+1, total+took, max(worst, took)
					}
					require.NoError(b, m.Advance(int32(next)))
				}
				slowest += worst
			}
			b.ReportMetric(total.Seconds()*1e6/float64(masks), "µs/mask")
			b.ReportMetric(slowest.Seconds()*1e6/float64(b.N), "µs/slowest")
		})
	}
}

func BenchmarkNewVocabulary(b *testing.B) {
	tokens := largeVocabulary(qwenSize)
	for b.Loop() {
		newVocabulary(tokens)
	}
}

func BenchmarkRefusal(b *testing.B) {
	for schema := range oversized {
		b.Run(strings.TrimSpace(schema[:min(len(schema), 30)]), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				_, err := Compile([]byte(schema))
				require.Error(b, err)
			}
		})
	}
}
