package serve

import (
	"cmp"
	"fmt"
	"unicode/utf8"

	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/tokenizer"
)

// scored has the tokens whose log-probabilities are yet to be sent.
type scored []models.Token

// add leaves out a stop token, which is no part of the text.
func (s *scored) add(token models.Token) {
	if token.LogProbs != nil && token.End != models.EndStop {
		*s = append(*s, token)
	}
}

// limitLogProbs refuses a request whose log-probabilities could take gigabytes, as they are kept until
// the last choice ends. A stream keeps none, and one choice's are bounded by the context.
func (g *generation) limitLogProbs(o *object) {
	capacity := g.model.generator.Capacity()
	most := len(g.choices) * min(cmp.Or(g.options.MaxTokens, capacity), capacity) * (1 + g.options.TopLogProbs)
	if g.options.LogProbs && !g.stream && len(g.choices) > 1 && most > maxLogProbs {
		o.invalid("logprobs", "could come to %d numbers, and the limit is %d; stream the response, or lower n or max_tokens", most, maxLogProbs)
	}
}

// finite returns OpenAI's number for what is very unlikely, since JSON has no −Inf.
func finite(logProb float64) float64 {
	if logProb >= -9999 {
		return logProb
	}
	return -9999
}

// spell returns a token's text. That of a part of a character is OpenAI's, such as `bytes:\xe2\x80`.
func spell(t *tokenizer.Tokenizer, id int32) string {
	data := t.Bytes(id)
	if len(data) == 0 {
		special, _ := t.Token(id)
		return special
	}
	if utf8.Valid(data) {
		return string(data)
	}
	spelled := []byte("bytes:")
	for _, b := range data {
		spelled = fmt.Appendf(spelled, `\x%02x`, b)
	}
	return string(spelled)
}

type tokenJSON struct {
	Token   string      `json:"token"`
	LogProb float64     `json:"logprob"`
	Bytes   []int       `json:"bytes"`
	Top     []tokenJSON `json:"top_logprobs,omitzero"`
}

type chatLogProbsJSON struct {
	Content []tokenJSON `json:"content"`
	Refusal []tokenJSON `json:"refusal"`
}

// forChat returns the log-probabilities in the form of a chat completion.
func (s scored) forChat(t *tokenizer.Tokenizer) *chatLogProbsJSON {
	describe := func(id int32, logProb float64) tokenJSON {
		d := tokenJSON{Token: spell(t, id), LogProb: finite(logProb)}
		for _, b := range t.Bytes(id) {
			d.Bytes = append(d.Bytes, int(b))
		}
		return d
	}
	result := &chatLogProbsJSON{Content: []tokenJSON{}}
	for _, token := range s {
		d := describe(token.ID, token.LogProbs.Chosen)
		d.Top = []tokenJSON{}
		for _, a := range token.LogProbs.Top {
			d.Top = append(d.Top, describe(a.ID, a.LogProb))
		}
		result.Content = append(result.Content, d)
	}
	return result
}

type textLogProbsJSON struct {
	Tokens   []string             `json:"tokens"`
	LogProbs []float64            `json:"token_logprobs"`
	Top      []map[string]float64 `json:"top_logprobs"`
	Offsets  []int                `json:"text_offset"`
}

// forText returns them in the form of a completion. It advances the offset, which is in characters.
func (s scored) forText(t *tokenizer.Tokenizer, offset *int) *textLogProbsJSON {
	result := &textLogProbsJSON{[]string{}, []float64{}, []map[string]float64{}, []int{}}
	for _, token := range s {
		spelled, chosen := spell(t, token.ID), finite(token.LogProbs.Chosen)
		top := map[string]float64{spelled: chosen}
		for _, a := range token.LogProbs.Top {
			other := spell(t, a.ID)
			if _, taken := top[other]; !taken { // by the chosen token, or a likelier one with the same text
				top[other] = finite(a.LogProb)
			}
		}
		result.Tokens, result.LogProbs = append(result.Tokens, spelled), append(result.LogProbs, chosen)
		result.Top, result.Offsets = append(result.Top, top), append(result.Offsets, *offset)
		for _, b := range t.Bytes(token.ID) {
			if utf8.RuneStart(b) {
				*offset++
			}
		}
	}
	return result
}
