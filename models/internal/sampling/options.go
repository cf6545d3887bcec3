// Package sampling chooses each token from a model's logits. The device shortens each row of
// logits to its likeliest tokens, and the host draws from those, or if it must from the whole row.
package sampling

import (
	"cmp"
	"math"
)

// Options are those of models.GenerateOptions that bear on the choice of a token. The zero value is greedy.
type Options struct {
	RepetitionPenalty, PresencePenalty, FrequencyPenalty float64
	EditLogits                                           func(generated []int32, logits []float32) error

	Temperature float64
	TopK        int
	TopP, MinP  float64
	Seed        uint64
}

// repetitionPenalty returns 1 if there is none.
func (o Options) repetitionPenalty() float32 { return cmp.Or(float32(o.RepetitionPenalty), 1) }

// scale returns what multiplies the logits. It is a positive, normal float32, so that
// its product with 0 or −Inf is a number on every device.
func (o Options) scale() float32 {
	if o.Temperature == 0 {
		return 1
	}
	return float32(min(max(1/o.Temperature, 1e-37), math.MaxFloat32))
}
