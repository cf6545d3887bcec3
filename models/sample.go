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

// scale returns what multiplies the logits. It is a positive, normal float32, so that
// its product with 0 or −Inf is a number on every device.
func (o GenerateOptions) scale() float32 {
	if o.Temperature == 0 {
		return 1
	}
	return float32(min(max(1/o.Temperature, 1e-37), math.MaxFloat32))
}

// sampler chooses tokens. It runs in Go, so that one plan serves all options, and
// a seed gives the same draws on every device.
//
// It lays the tokens' weights end to end, the likeliest first, and draws a point along
// them. So it needs the whole row only if that point falls beyond the shortlist, and
// the token that it chooses does not depend on the shortlist's length.
type sampler struct {
	GenerateOptions

	// These are reused from token to token.
	candidates []candidate
	tail       *histogram
}

// candidate is a token, with its logit and its unnormalised probability.
type candidate struct {
	id     int32
	logit  float32
	weight float64
}

// next returns the token for a position in a text. It calls whole, at most once, if
// it needs the logits that the shortlist was made from.
func (s *sampler) next(list shortlist, position int, whole func() ([]float32, error)) (int32, error) {
	if top := float64(list.logits[0]); math.IsNaN(top) || math.IsInf(top, 0) {
		return 0, errNotFinite
	}
	if s.Temperature == 0 {
		return list.ids[0], nil
	}
	total, complete, err := s.weigh(list, whole)
	if err != nil {
		return 0, err
	}

	// A token may be chosen if it starts before the limit. No weight is over 1, so all
	// such tokens end within reach, and they cover at least half of that.
	limit := total * cmp.Or(s.TopP, 1)
	reach, least := min(total, limit+1), s.candidates[len(s.candidates)-1].weight
	random, fetched := rand.New(rand.NewPCG(s.Seed, uint64(position))), false
	for {
		point := reach * random.Float64()
		id, start, found := locate(s.candidates, point)
		if !found && !complete && start < limit && point < limit+least {
			if !fetched {
				logits, err := whole()
				if err != nil {
					return 0, err
				}
				s.tail, fetched = s.tail.refill(logits, list.logits[0], s.scale()), true
			}
			id, start, found = s.tail.locate(point)
		}
		if found && start < limit {
			return id, nil
		}
	}
}

// weigh sets the candidates, and returns the weight of all the tokens that TopK keeps.
// If complete is set, no others have any.
func (s *sampler) weigh(list shortlist, whole func() ([]float32, error)) (total float64, complete bool, err error) {
	k := min(cmp.Or(s.TopK, list.vocabulary), list.vocabulary)
	s.candidates = s.candidates[:0]
	if k > len(list.ids) && k < list.vocabulary {
		logits, err := whole()
		if err != nil {
			return 0, false, err
		}
		s.candidates = appendLikeliest(s.candidates, logits, k)
	} else {
		for i, id := range list.ids[:min(k, len(list.ids))] {
			s.candidates = append(s.candidates, candidate{id: id, logit: list.logits[i]})
		}
	}
	top, scale := float64(list.logits[0]), float64(s.scale())
	for i, c := range s.candidates {
		s.candidates[i].weight = math.Exp((float64(c.logit) - top) * scale)
		total += s.candidates[i].weight
	}
	if k < list.vocabulary || k == len(s.candidates) {
		return total, true, nil
	}
	return max(total, float64(list.normaliser)), false, nil
}

// locate returns the candidate whose weight covers a point, and where that weight
// starts. If the point is beyond them all, it returns where they end.
func locate(candidates []candidate, point float64) (id int32, start float64, found bool) {
	for _, c := range candidates {
		if point < start+c.weight {
			return c.id, start, true
		}
		start += c.weight
	}
	return 0, start, false
}

// appendLikeliest fills an empty slice with the k likeliest tokens, in order, without
// sorting the vocabulary. It leaves out those whose logit is −Inf.
func appendLikeliest(kept []candidate, logits []float32, k int) []candidate {
	cut := func() {
		slices.SortFunc(kept, func(a, b candidate) int { return cmp.Or(cmp.Compare(b.logit, a.logit), cmp.Compare(a.id, b.id)) })
		kept = kept[:min(k, len(kept))]
	}
	floor := float32(math.Inf(-1))
	for id, logit := range logits {
		if logit > floor {
			if kept = append(kept, candidate{id: int32(id), logit: logit}); len(kept) == 2*k {
				cut()
				floor = kept[k-1].logit
			}
		}
	}
	cut()
	return kept
}
