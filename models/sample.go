package models

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
)

// GenerateOptions say how tokens are chosen, and when that ends. The zero value
// takes the likeliest token each time, until the model stops. They apply in the
// order that transformers has: the penalty, the temperature, TopK, TopP.
type GenerateOptions struct {
	// MaxTokens, if positive, is the most tokens to generate.
	MaxTokens int
	// MaxLength, if positive, is the most tokens in the conversation, its prompts
	// included. As in transformers, it applies only if MaxTokens is 0.
	MaxLength int
	// Stop is the tokens that end the text. If it is nil, they are the model's
	// [LM.StopTokens]; if it is empty but not nil, there are none.
	Stop []int32

	// RepetitionPenalty, if above 1, makes tokens that are already in the text
	// less likely: it divides their positive logits, and multiplies the others.
	RepetitionPenalty float64
	// Temperature divides the logits. At 0 the likeliest token is always taken.
	Temperature float64
	// TopK, if positive, draws from that many of the likeliest tokens.
	TopK int
	// TopP, if positive, draws from the fewest tokens that have so much probability.
	TopP float64
	// Seed selects the draws. Those at one position depend on nothing else, so a
	// text that is generated in parts is the same as one generated whole.
	Seed uint64
}

func (o GenerateOptions) check() error {
	switch {
	case o.MaxTokens < 0:
		return fmt.Errorf("the most tokens to generate is %d, and must not be negative", o.MaxTokens)
	case o.MaxLength < 0:
		return fmt.Errorf("the most tokens in all is %d, and must not be negative", o.MaxLength)
	case !(o.RepetitionPenalty >= 0) || math.IsInf(o.RepetitionPenalty, 0):
		return fmt.Errorf("the repetition penalty is %v, and must be finite and not negative", o.RepetitionPenalty)
	case !(o.Temperature >= 0) || math.IsInf(o.Temperature, 0):
		return fmt.Errorf("the temperature is %v, and must be finite and not negative", o.Temperature)
	case o.TopK < 0:
		return fmt.Errorf("top-k is %d, and must not be negative", o.TopK)
	case !(o.TopP >= 0 && o.TopP <= 1):
		return fmt.Errorf("top-p is %v, and must be from 0 to 1", o.TopP)
	}
	return nil
}

var errNotFinite = errors.New("the model's logits are not finite: its weights, or its adapter's, are damaged or have diverged")

// sampler chooses tokens. It runs in Go, so that one plan serves all options, and
// a seed gives the same draws on every device.
type sampler struct {
	GenerateOptions
	candidates []candidate // reused from token to token
}

// candidate is a token with a score: its logit, and later its unnormalised probability.
type candidate struct {
	id    int32
	score float64
}

// next returns the token to follow a text, given its logits, which it may change.
func (s *sampler) next(logits []float32, text []int32) (int32, error) {
	s.penalise(logits, text)
	top := slices.Max(logits)
	if math.IsNaN(float64(top)) || math.IsInf(float64(top), 0) {
		return 0, errNotFinite
	}
	if s.Temperature == 0 {
		return int32(slices.Index(logits, top)), nil
	}

	candidates, total := s.topK(logits), 0.0
	for i, c := range candidates {
		candidates[i].score = math.Exp((c.score - float64(top)) / s.Temperature)
		total += candidates[i].score
	}
	if s.TopP > 0 && s.TopP < 1 {
		candidates, total = nucleus(candidates, total, s.TopP)
	}

	left := total * rand.New(rand.NewPCG(s.Seed, uint64(len(text)))).Float64()
	for _, c := range candidates {
		if left -= c.score; left < 0 {
			return c.id, nil
		}
	}
	return int32(slices.Index(logits, top)), nil // rounding left a little over
}

func (s *sampler) penalise(logits []float32, text []int32) {
	penalty := float32(s.RepetitionPenalty)
	if penalty == 0 || penalty == 1 {
		return
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(text))) {
		if logits[id] > 0 {
			logits[id] /= penalty
		} else {
			logits[id] *= penalty
		}
	}
}

// topK returns the TopK likeliest tokens, or all of them, without sorting the vocabulary.
func (s *sampler) topK(logits []float32) []candidate {
	k := min(cmp.Or(s.TopK, len(logits)), len(logits))
	kept, floor := s.candidates[:0], math.Inf(-1)
	cut := func() {
		sortCandidates(kept)
		kept, floor = kept[:k], kept[k-1].score
	}
	for id, logit := range logits {
		if float64(logit) > floor {
			if kept = append(kept, candidate{int32(id), float64(logit)}); len(kept) == 2*k {
				cut()
			}
		}
	}
	if len(kept) > k {
		cut()
	}
	s.candidates = kept
	return kept
}

// nucleus returns the fewest candidates that have a share of their total weight, and their own total.
func nucleus(candidates []candidate, total, share float64) ([]candidate, float64) {
	// Those below this weigh less, all together, than what is to be left out.
	floor := total * (1 - share) / float64(len(candidates)+1)
	candidates = slices.DeleteFunc(candidates, func(c candidate) bool { return c.score < floor })
	sortCandidates(candidates)
	sum := 0.0
	for i, c := range candidates {
		if sum += c.score; sum >= share*total {
			return candidates[:i+1], sum
		}
	}
	return candidates, sum
}

// sortCandidates puts the likeliest first.
func sortCandidates(candidates []candidate) {
	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.score, a.score), cmp.Compare(a.id, b.id))
	})
}
