package speech

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
)

// This file chooses the next token from the logits, by Whisper's rules.

var banned = float32(math.Inf(-1))

func ban(logits []float32) {
	for i := range logits {
		logits[i] = banned
	}
}

// restrict bans the tokens that may not follow some. A window's text is segments that each
// have a timestamp at both ends, and time never goes back.
func (g *generationConfig) restrict(logits []float32, tokens []int32) {
	for _, id := range g.Suppress {
		logits[id] = banned
	}
	logits[g.NoTimestamps] = banned
	first := g.firstTimestamp()
	others, timestamps := logits[:first], logits[first:]
	if len(tokens) == 0 {
		for _, id := range g.SuppressFirst {
			logits[id] = banned
		}
		ban(others)
		ban(timestamps[min(g.LatestStart, len(timestamps)-1)+1:])
		return
	}
	last := len(tokens) - 1
	latest := max(slices.Max(tokens)-first, 0)
	switch {
	case tokens[last] < first: // in a segment, which must have a length
		ban(timestamps[:latest+1])
	case last == 0 || tokens[last-1] >= first: // a segment has begun
		ban(timestamps)
	default: // a segment has ended
		ban(logits[:g.End])
		ban(timestamps[:latest])
	}
	// The probability that a segment ends is spread over many timestamps, so they count together.
	if logSumExp(timestamps) > float64(others[argMax(others)]) {
		ban(others)
	}
}

// choose draws a token. At a temperature of 0 it is the likeliest.
func choose(logits []float32, temperature float64, random *rand.Rand) (int32, error) {
	best := argMax(logits)
	if logits[best] == banned {
		return 0, errors.New("no token may come next: the model's " + generationFile + " suppresses all that could")
	}
	if temperature > 0 {
		// With Gumbel noise on each logit, the greatest is a draw from their softmax.
		floor, greatest := float64(logits[best])-negligible*temperature, math.Inf(-1)
		for i, logit := range logits {
			if float64(logit) < floor {
				continue
			}
			if noisy := float64(logit)/temperature - math.Log(random.ExpFloat64()); noisy > greatest {
				best, greatest = i, noisy
			}
		}
	}
	return int32(best), nil
}

// negligible is how far below the greatest a logit is of no account, even in a whole vocabulary of such.
const negligible = 24

func argMax(logits []float32) (best int) {
	greatest := logits[0]
	for i, logit := range logits {
		if logit > greatest {
			best, greatest = i, logit
		}
	}
	return best
}

func logSumExp(logits []float32) float64 {
	greatest, sum := logits[argMax(logits)], 0.0
	for _, logit := range logits {
		if logit > banned && logit >= greatest-negligible {
			sum += math.Exp(float64(logit - greatest))
		}
	}
	return float64(greatest) + math.Log(sum)
}
