package sampling

import (
	"cmp"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
)

var errNotFinite = errors.New("the model's logits are not finite: its weights, or its adapter's, are damaged or have diverged")

// sampler chooses tokens. It runs in Go, so that one plan serves all options, and
// a seed gives the same draws on every device.
//
// It lays the tokens' weights end to end, the likeliest first, and draws a point along
// them. So it needs the whole row only if that point falls beyond the shortlist, and
// the token that it chooses does not depend on the shortlist's length.
type sampler struct {
	Options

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
	if !isFinite(list.logits[0]) {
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
	if s.MinP > 0 {
		if total, err = s.keepLikely(list, complete, whole); err != nil {
			return 0, err
		}
		complete = true
	}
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
	total = s.setWeights(list.logits[0])
	if k < list.vocabulary || k == len(s.candidates) {
		return total, true, nil
	}
	return max(total, float64(list.normaliser)), false, nil
}

// setWeights weighs the candidates against the greatest logit, and returns the sum.
func (s *sampler) setWeights(top float32) (total float64) {
	scale := float64(s.scale())
	for i, c := range s.candidates {
		s.candidates[i].weight = math.Exp((float64(c.logit) - float64(top)) * scale)
		total += s.candidates[i].weight
	}
	return total
}

// keepLikely makes the candidates all the tokens that MinP keeps, and returns their weight.
func (s *sampler) keepLikely(list shortlist, complete bool, whole func() ([]float32, error)) (float64, error) {
	top := list.logits[0]
	floor := float64(top) + math.Log(s.MinP)/float64(s.scale())
	if !complete && float64(s.candidates[len(s.candidates)-1].logit) >= floor {
		logits, err := whole()
		if err != nil {
			return 0, err
		}
		count := 1
		for _, logit := range logits {
			if float64(logit) >= floor {
				count++
			}
		}
		s.candidates = appendLikeliest(s.candidates[:0], logits, count)
	}
	likeliest := s.candidates[0].logit
	s.candidates = slices.DeleteFunc(s.candidates, func(c candidate) bool { return float64(c.logit) < floor && c.logit < likeliest })
	return s.setWeights(top), nil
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

// Likeliest returns the k likeliest tokens of a row of logits, in order, and the logarithm of the sum of the row's exponentials.
func Likeliest(logits []float32, k int) (ids []int32, logTotal float64) {
	likeliest := appendLikeliest(nil, logits, min(max(k, 1), len(logits)))
	for _, c := range likeliest[:min(k, len(likeliest))] {
		ids = append(ids, c.id)
	}
	greatest := likeliest[0].logit
	return ids, float64(greatest) + math.Log(new(histogram).refill(logits, greatest, 1).total())
}
