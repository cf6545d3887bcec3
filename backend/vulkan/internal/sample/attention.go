package sample

import (
	"math"
	"math/rand/v2"

	"github.com/reprise/reprise/graph/kernel"
)

// attentionDraw returns how to draw the elements of an operand of attention, or nil
// if any will do. They are as in real use, so that timings are too: the queries
// are the last of sequences that nearly fill the KV cache.
func attentionDraw(k *kernel.Kernel, operand int, rng *rand.Rand) func() float64 {
	a := k.Attention
	slack := min(a.Keys/8, 32)
	switch {
	case operand == a.KeyLen.Operand:
		return func() float64 { return float64(a.Keys - rng.IntN(slack+1)) }
	case operand == a.QueryOffset.Operand:
		return func() float64 { return float64(max(a.Keys-a.Queries-rng.IntN(slack+1), 0)) }
	case a.Paged() && operand == a.Pages.Operand:
		return func() float64 { return float64(rng.IntN(a.PoolPages)) }

	// The gradient takes exp(score − LogSumExp), which float16 must hold. So
	// scores are kept near 1 at any scale, and LogSumExp near its real value.
	case operand == a.Q.Operand:
		_, exponent := math.Frexp(math.Abs(float64(a.Scale)) * math.Sqrt(float64(a.Width)) / 2)
		return func() float64 { return math.Ldexp(fraction(rng, false), -max(exponent, 0)) }
	case k.Kind == kernel.AttentionGrad && operand == a.LogSumExp.Operand:
		terms := 1.0
		if a.Biased() {
			terms = 2
		}
		return func() float64 { return (math.Log(float64(a.KeysInSight(1))) + fraction(rng, true)) / terms }
	}
	return nil
}
