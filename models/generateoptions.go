package models

import (
	"fmt"
	"math"

	"github.com/reprise/reprise/models/grammar"
	"github.com/reprise/reprise/models/internal/sampling"
	"github.com/reprise/reprise/models/tokenizer"
)

// GenerateOptions say how tokens are chosen, and when that ends. The zero value
// takes the likeliest token each time, until the model stops. They apply in this order:
// the penalties, EditLogits, the Grammar, the temperature, TopK, TopP, MinP.
type GenerateOptions struct {
	// MaxTokens, if positive, is the most tokens to generate.
	MaxTokens int
	// MaxLength, if positive, is the most tokens in the conversation, its prompts
	// included. As in transformers, it applies only if MaxTokens is 0.
	MaxLength int
	// Stop is the tokens that end the text. If it is nil, they are the model's
	// [LM.StopTokens]; if it is empty but not nil, there are none.
	Stop []int32
	// StopStrings end the text where the first of them begins. Text that may be the start
	// of one is held back until a later token settles that, so no part of one is yielded.
	StopStrings []string

	// RepetitionPenalty, if above 1, makes tokens that are already in the text
	// less likely: it divides their positive logits, and multiplies the others.
	RepetitionPenalty float64
	// PresencePenalty is taken from the logit of each token that this request has
	// generated, and FrequencyPenalty once more for each time that it has.
	PresencePenalty, FrequencyPenalty float64
	// EditLogits, unless it is nil, may change the logits before each choice; −Inf bans a
	// token. It is given the tokens that this request has generated, and must keep neither
	// slice. It runs on the caller's goroutine, and its error ends the request.
	EditLogits func(generated []int32, logits []float32) error
	// Grammar, unless it is nil, bans the tokens that would take this request's text out of it.
	// The text is complete if it ends with [EndStop].
	Grammar *grammar.Grammar

	// Temperature divides the logits. At 0 the likeliest token is always taken.
	Temperature float64
	// TopK, if positive, draws from that many of the likeliest tokens.
	TopK int
	// TopP, if positive, draws from the fewest tokens that have so much probability.
	TopP float64
	// MinP leaves out the tokens whose probability is under this share of the greatest.
	MinP float64
	// Seed selects the draws. Those at one position depend on nothing else, so a
	// text that is generated in parts is the same as one generated whole.
	Seed uint64

	// LogProbs fills in [Token.LogProbs]. So does a positive TopLogProbs, which is how
	// many of the likeliest tokens to list there.
	LogProbs    bool
	TopLogProbs int

	// Chat is for the template in [Conversation.Reply], which sets its GenerationPrompt.
	Chat tokenizer.ChatOptions
}

func (o GenerateOptions) check() error {
	finite := func(x float64) bool { return math.Abs(x) <= math.MaxFloat32 }
	switch {
	case o.MaxTokens < 0:
		return fmt.Errorf("the most tokens to generate is %d, and must not be negative", o.MaxTokens)
	case o.MaxLength < 0:
		return fmt.Errorf("the most tokens in all is %d, and must not be negative", o.MaxLength)
	case o.RepetitionPenalty < 0 || !finite(o.RepetitionPenalty):
		return fmt.Errorf("the repetition penalty is %v, and must be finite and not negative", o.RepetitionPenalty)
	case !finite(o.PresencePenalty):
		return fmt.Errorf("the presence penalty is %v, and must be finite", o.PresencePenalty)
	case !finite(o.FrequencyPenalty):
		return fmt.Errorf("the frequency penalty is %v, and must be finite", o.FrequencyPenalty)
	case !(o.Temperature >= 0) || math.IsInf(o.Temperature, 0):
		return fmt.Errorf("the temperature is %v, and must be finite and not negative", o.Temperature)
	case o.TopK < 0:
		return fmt.Errorf("top-k is %d, and must not be negative", o.TopK)
	case !(o.TopP >= 0 && o.TopP <= 1):
		return fmt.Errorf("top-p is %v, and must be from 0 to 1", o.TopP)
	case !(o.MinP >= 0 && o.MinP <= 1):
		return fmt.Errorf("min-p is %v, and must be from 0 to 1", o.MinP)
	case o.TopLogProbs < 0:
		return fmt.Errorf("the number of top log-probabilities is %d, and must not be negative", o.TopLogProbs)
	}
	for i, stop := range o.StopStrings {
		if stop == "" {
			return fmt.Errorf("stop string %d is empty; leave it out", i)
		}
		if err := checkUTF8(stop); err != nil {
			return fmt.Errorf("stop string %d %w", i, err)
		}
	}
	return nil
}

func (o GenerateOptions) sampling() sampling.Options {
	return sampling.Options{
		RepetitionPenalty: o.RepetitionPenalty, PresencePenalty: o.PresencePenalty, FrequencyPenalty: o.FrequencyPenalty, EditLogits: o.EditLogits,
		Temperature: o.Temperature, TopK: o.TopK, TopP: o.TopP, MinP: o.MinP, Seed: o.Seed,
	}
}
