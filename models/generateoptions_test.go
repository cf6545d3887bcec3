package models_test

import (
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/grammar"
	"github.com/reprise/reprise/models/tokenizer"
)

// dictating returns options whose hook has the model write some tokens.
func dictating(ids []int32) models.GenerateOptions {
	o := greedy(len(ids))
	o.EditLogits = func(generated []int32, logits []float32) error {
		logits[ids[len(generated)]] = 1e9
		return nil
	}
	return o
}

func TestAStopStringEndsTheTextBeforeIt(t *testing.T) {
	m := loadLM(t, tiny("gpt2"))
	g := models.NewGenerator(enginetest.Open(t, "cpu"), m)
	for text, want := range map[string]output{
		"thé thés, thé!x": {Text: "thé thés, t", End: models.EndStopString},
		"thé thé":         {Text: "thé thé", End: models.EndMaxTokens},
	} {
		ids, _ := m.Tokenizer.EncodeWith(text, tokenizer.EncodeOptions{OmitSpecial: true})
		o := dictating(ids)
		o.StopStrings, want.IDs = []string{"never", "hé!"}, ids[:len(ids)-strings.Count(text, "x")]
		assert.Equal(t, want, collect(g.Generate(t.Context(), "a", o)))
	}
}

func TestPenaltiesCountWhatWasGeneratedAndLogProbsAreTheModelsOwn(t *testing.T) {
	const repetition, presence, frequency = 1.2, -3, 0.75
	g, cases := tinyGenerator(t, "llama")
	reference, text, counts := g.NewConversation(), cases[0].IDs, map[int32]float32{}
	logits := feed(t, reference, text...)
	o := greedy(40)
	o.RepetitionPenalty, o.PresencePenalty, o.FrequencyPenalty, o.TopLogProbs = repetition, presence, frequency, 3
	for token, err := range g.NewConversation().Generate(t.Context(), text, o) {
		require.NoError(t, err)
		want := penalised(logits, text, repetition)
		for id, count := range counts {
			want[id] -= presence + frequency*count
		}
		require.InDelta(t, slices.Max(want), want[token.ID], 1e-3)

		total := 0.0
		for _, logit := range logits {
			total += math.Exp(float64(logit))
		}
		assert.InDelta(t, float64(logits[token.ID])-math.Log(total), token.LogProbs.Chosen, 1e-3)
		require.Len(t, token.LogProbs.Top, 3)
		sorted := slices.Sorted(slices.Values(logits))
		for i, a := range token.LogProbs.Top {
			assert.InDelta(t, sorted[len(sorted)-1-i], logits[a.ID], 1e-3)
			assert.InDelta(t, float64(logits[a.ID])-math.Log(total), a.LogProb, 1e-3)
		}
		counts[token.ID]++
		logits, text = feed(t, reference, token.ID), reference.IDs()
	}
	assert.Less(t, len(counts), 30, "tokens must repeat for the test to tell the penalties apart")
}

func TestAHookThatChangesNothingChangesNoDraw(t *testing.T) {
	g, cases := tinyGenerator(t, "llama")
	o := models.GenerateOptions{MaxTokens: 30, Stop: []int32{}, Temperature: 3, TopP: 0.95, RepetitionPenalty: 1.3, Seed: 1}
	want, errEnough := collect(g.Generate(t.Context(), cases[0].Prompt, o)), errors.New("enough")
	o.EditLogits = func(generated []int32, _ []float32) error {
		if len(generated) == 29 {
			return errEnough
		}
		return nil
	}
	got := collect(g.Generate(t.Context(), cases[0].Prompt, o))
	assert.Equal(t, want.IDs[:29], got.IDs)
	assert.ErrorIs(t, got.Err, errEnough)
}

func TestAReplyGivesItsVariablesToTheTemplate(t *testing.T) {
	m := loadLM(t, edited(t, "qwen2", writing("chat_template.jinja", "{{ mood }}{{ messages[0].content }}{{ '>' if add_generation_prompt }}")))
	conversation, o := models.NewGenerator(enginetest.Open(t, "cpu"), m).NewConversation(), greedy(2)
	o.Chat.Variables = map[string]any{"mood": "Calm:"}
	require.NoError(t, collect(conversation.Reply(t.Context(), []tokenizer.Message{{Role: "user", Content: "Hi"}}, o)).Err)
	assert.Equal(t, models.Usage{Prompt: 8, Generated: 2}, conversation.Usage())
	assert.Equal(t, "Calm:Hi>", m.Tokenizer.Decode(conversation.IDs()[:8]))
}

func TestAGrammarGivesJSONThatSatisfiesItsSchema(t *testing.T) {
	schema, err := grammar.Compile([]byte(`{"type": "object", "required": ["hue", "lit"], "additionalProperties": false,
		"properties": {"hue": {"enum": ["red", "écru"]}, "lit": {"type": "boolean"}}}`))
	require.NoError(t, err)
	g, _ := tinyGenerator(t, "qwen2")
	for _, o := range []models.GenerateOptions{{}, {Stop: []int32{}}, {Temperature: 1}, {Temperature: 2, TopP: 0.9, FrequencyPenalty: 1}} {
		o.Grammar = schema
		got := collect(g.Generate(t.Context(), "a", o))
		require.NoError(t, got.Err)
		assert.Equal(t, models.EndStop, got.End)
		var value map[string]any
		require.NoError(t, json.Unmarshal([]byte(got.Text), &value), got.Text)
		assert.Len(t, value, 2)
		assert.Contains(t, []any{"red", "écru"}, value["hue"])
		assert.IsType(t, true, value["lit"])
	}
}
