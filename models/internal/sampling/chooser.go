package sampling

import (
	"errors"
	"math"
	"slices"
)

// A Matcher follows a request's tokens through a grammar.
type Matcher interface {
	Allows(id int32) bool
	Mask(logits []float32)
	Advance(id int32) error
	Done() bool
}

// A Chooser chooses the tokens of one request. It works from the shortlist where that
// gives the same distribution as the whole row would.
type Chooser struct {
	sampler
	matcher   Matcher
	generated []int32
	counts    map[int32]int // of each generated token
}

// NewChooser returns the chooser of a request. The matcher is nil if it has no grammar.
func NewChooser(o Options, m Matcher) *Chooser {
	return &Chooser{sampler: sampler{Options: o}, matcher: m, counts: make(map[int32]int)}
}

// Exhausted reports whether there is a grammar, and it allows no more text.
func (c *Chooser) Exhausted() bool { return c.matcher != nil && c.matcher.Done() }

var errAllBanned = errors.New("no token may come next: EditLogits or the grammar has banned them all")

// Choose returns the token to follow a text.
func (c *Chooser) Choose(p Prediction, text []int32) (int32, error) {
	if !isFinite(p.shortlist.logits[0]) {
		return 0, errNotFinite
	}
	id, err := c.draw(p, text)
	if err != nil {
		return 0, err
	}
	c.counts[id]++
	c.generated = append(c.generated, id)
	if c.matcher != nil {
		err = c.matcher.Advance(id)
	}
	return id, err
}

func (c *Chooser) draw(p Prediction, text []int32) (int32, error) {
	position := len(text)
	if c.EditLogits == nil && (c.PresencePenalty == 0 && c.FrequencyPenalty == 0 || len(c.generated) == 0) {
		whole := func() ([]float32, error) { return c.penalised(p, text) }
		if c.matcher == nil {
			return c.next(p.shortlist, position, whole)
		}
		if allowed, decides := c.narrow(p.shortlist); decides {
			return c.next(allowed, position, nil)
		}
		// If no option cuts the row, a draw that the grammar allows is a draw from what it allows.
		if c.Temperature > 0 && c.TopK == 0 && c.MinP == 0 && (c.TopP == 0 || c.TopP == 1) {
			if id, err := c.next(p.shortlist, position, whole); err != nil || c.matcher.Allows(id) {
				return id, err
			}
			position = ^position // the second draw must not depend on the first
		}
	}
	logits, err := c.edited(p, text)
	if err != nil {
		return 0, err
	}
	list, err := c.shorten(logits)
	if err != nil {
		return 0, err
	}
	return c.next(list, position, func() ([]float32, error) { return logits, nil })
}

// penalised returns the row that a prediction's shortlist is of. It must not be changed.
func (c *Chooser) penalised(p Prediction, text []int32) ([]float32, error) {
	own, err := p.Logits()
	penalty := c.repetitionPenalty()
	if err != nil || penalty == 1 {
		return own, err
	}
	logits := slices.Clone(own)
	for _, id := range text {
		if logits[id] = own[id] * penalty; own[id] > 0 {
			logits[id] = own[id] / penalty
		}
	}
	for id, logit := range logits { // a GPU's quotient may differ in its last bit
		if logit > p.shortlist.logits[0] {
			logits[id] = p.shortlist.logits[0]
		}
	}
	return logits, nil
}

// edited returns the row after all the penalties, the hook and the grammar.
func (c *Chooser) edited(p Prediction, text []int32) ([]float32, error) {
	logits, err := c.penalised(p, text)
	if err != nil {
		return nil, err
	}
	logits = slices.Clone(logits)
	for id, count := range c.counts {
		logits[id] -= float32(c.PresencePenalty + c.FrequencyPenalty*float64(count))
	}
	if c.EditLogits != nil {
		if err := c.EditLogits(slices.Clip(c.generated), logits); err != nil {
			return nil, err
		}
	}
	if c.matcher != nil {
		c.matcher.Mask(logits)
	}
	return logits, nil
}

// shorten returns the shortlist of a row, as a step would.
func (c *Chooser) shorten(logits []float32) (shortlist, error) {
	list := shortlist{vocabulary: len(logits)}
	if slices.ContainsFunc(logits, func(x float32) bool { return !(x <= math.MaxFloat32) }) {
		return list, errors.New("EditLogits or a penalty has made a logit NaN or +Inf; to force a token, give the others −Inf")
	}
	c.candidates = appendLikeliest(c.candidates[:0], logits, min(shortlistLength, len(logits)))
	if len(c.candidates) == 0 {
		return list, errAllBanned
	}
	for _, likely := range c.candidates {
		list.ids, list.logits = append(list.ids, likely.id), append(list.logits, likely.logit)
	}
	if len(list.ids) < shortlistLength {
		list.vocabulary = len(list.ids) // the rest are −Inf
	} else if c.Temperature > 0 && (c.TopK == 0 || c.TopK >= len(logits)) {
		c.tail = c.tail.refill(logits, list.logits[0], c.scale())
		list.normaliser = float32(c.tail.total())
	}
	return list, nil
}

// narrow returns the tokens of a shortlist that the grammar allows, as a vocabulary of their
// own, and whether they alone decide the draw: whatever else the grammar allows is then cut.
func (c *Chooser) narrow(list shortlist) (allowed shortlist, decides bool) {
	for i, id := range list.ids {
		if !isFinite(list.logits[i]) || !c.matcher.Allows(id) {
			continue
		}
		allowed.ids, allowed.logits = append(allowed.ids, id), append(allowed.logits, list.logits[i])
		if allowed.vocabulary++; c.Temperature == 0 || allowed.vocabulary == c.TopK {
			return allowed, true
		}
	}
	if allowed.vocabulary == 0 {
		return allowed, false
	}
	weight := func(logit float32) float64 {
		return math.Exp((float64(logit) - float64(allowed.logits[0])) * float64(c.scale()))
	}
	sum := func(logits []float32) (total float64) {
		for _, logit := range logits {
			total += weight(logit)
		}
		return total
	}
	if c.TopP == 0 || c.TopP == 1 {
		return allowed, weight(list.logits[len(list.logits)-1]) < c.MinP
	}
	// The grammar allows from none to all of the weight beyond the shortlist. That does not
	// matter if the nucleus is the same either way. The margin is for the device's rounding.
	const margin = 1 + 1e-5
	least := sum(allowed.logits)
	most := least + max(float64(list.normaliser)*margin*weight(list.logits[0])-sum(list.logits), 0)
	nucleus := 0.0
	for _, logit := range allowed.logits {
		if nucleus += weight(logit); nucleus >= c.TopP*least {
			break
		}
	}
	return allowed, nucleus >= c.TopP*most
}

func isFinite(x float32) bool { return math.Abs(float64(x)) <= math.MaxFloat32 }
