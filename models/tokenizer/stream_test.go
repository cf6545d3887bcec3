package tokenizer

import (
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func stream(tok *Tokenizer, ids []int32) []string {
	var parts []string
	s := tok.NewStream(DecodeOptions{})
	for _, id := range ids {
		parts = append(parts, s.Add(id))
	}
	return append(parts, s.Flush())
}

func TestStreamNeverSplitsACharacter(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, family := range families {
		tok := tiny(t, family)
		for range 300 {
			ids := make([]int32, rng.IntN(20))
			for i := range ids {
				ids[i] = rng.Int32N(int32(tok.Size()) + 5)
			}
			parts := stream(tok, ids)
			for _, part := range parts {
				require.True(t, utf8.ValidString(part), "%s: %v gave %q", family, ids, parts)
			}
			require.Equal(t, tok.Decode(ids), strings.Join(parts, ""))
		}
	}
}

func TestStreamHoldsBackOnlyWhatMayChange(t *testing.T) {
	for _, c := range []struct {
		family       string
		tokens, want []string
	}{
		{"gpt2", []string{"a", "Ã", "©", "b"}, []string{"a", "", "é", "b", ""}},
		{"gpt2", []string{"Ã", "a", "â", "Ĥ"}, []string{"", "�a", "", "", "�"}},
		{"llama2", []string{"▁", "a", "<0xC3>", "<0xA9>", "▁"}, []string{"", "a", "", "", "é ", ""}},
		{"bert", []string{"a", "##n", "b"}, []string{"a", "n", " b", ""}},
	} {
		tok := tiny(t, c.family)
		var ids []int32
		for _, token := range c.tokens {
			id, ok := tok.ID(token)
			require.True(t, ok, token)
			ids = append(ids, id)
		}
		assert.Equal(t, c.want, stream(tok, ids), c.tokens)
	}
}

func TestContinuationJoinsItsPrompt(t *testing.T) {
	for _, family := range families {
		tok := tiny(t, family)
		ids, _ := tok.EncodeWith("the ferry left at dawn quickly", EncodeOptions{OmitSpecial: true})
		for cut := 1; cut < len(ids); cut++ {
			got := tok.Decode(ids[:cut]) + tok.DecodeWith(ids[cut:], DecodeOptions{Continuation: true})
			assert.Equal(t, "the ferry left at dawn quickly", got, "%s, cut at %d", family, cut)
		}
	}
}
