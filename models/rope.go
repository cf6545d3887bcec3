package models

import (
	"cmp"
	"fmt"
	"math"

	"github.com/reprise/reprise/nn"
)

// rope is the settings of a rotary position encoding.
type rope struct {
	Type    string  `json:"rope_type"`
	OldType string  `json:"type"`
	Base    float64 `json:"rope_theta"`
	Share   float64 `json:"partial_rotary_factor"` // of each head that is rotated
	ByLayer any     `json:"full_attention"`        // settings for one type of layer

	// These are for the type "llama3".
	Factor         float64 `json:"factor"`
	Low            float64 `json:"low_freq_factor"`
	High           float64 `json:"high_freq_factor"`
	OriginalLength float64 `json:"original_max_position_embeddings"`
}

// readRope reads the settings from wherever they are: transformers 4 has some at
// the top level and the rest in rope_scaling, and 5 has all in rope_parameters.
// Where a file has several, they outrank each other as they do in 5.
func readRope(c *config, positions int) (rope, error) {
	r := rope{Base: 10000, Share: 1, OriginalLength: float64(positions)}
	top := struct {
		Base           *float64       `json:"rope_theta"`
		Share          *float64       `json:"partial_rotary_factor"`
		OriginalLength *float64       `json:"original_max_position_embeddings"`
		Scaling        map[string]any `json:"rope_scaling"`
	}{Base: &r.Base, Share: &r.Share}
	err := cmp.Or(c.decode(&top), c.checkFixed(fixedSetting{"rope_interleaved", false}))
	if len(top.Scaling) > 0 {
		err = cmp.Or(err, c.decode(&struct {
			Scaling *rope `json:"rope_scaling"`
		}{&r}))
	} else {
		err = cmp.Or(err, c.decode(&struct {
			Parameters *rope `json:"rope_parameters"`
		}{&r}))
	}
	if top.OriginalLength != nil {
		r.OriginalLength = *top.OriginalLength
	}
	r.Type = cmp.Or(r.Type, r.OldType, "default")
	switch {
	case err != nil:
		return r, err
	case r.ByLayer != nil:
		return r, refuse(configFile, "rope_parameters.full_attention", r.ByLayer, "put those settings in rope_parameters itself")
	case r.Share != 1:
		return r, refuse(configFile, "partial_rotary_factor", r.Share, "it must be 1")
	case r.Type == "default":
		return r, checkPositive("rope_theta", r.Base)
	case r.Type != "llama3":
		return r, refuse(configFile, "rope_type", r.Type, "it must be default or llama3")
	case !(r.High > r.Low):
		return r, fmt.Errorf("%s: high_freq_factor is %v, and must be above low_freq_factor, %v", configFile, r.High, r.Low)
	}
	return r, cmp.Or(
		checkPositive("rope_theta", r.Base),
		checkPositive("factor", r.Factor),
		checkPositive("low_freq_factor", r.Low),
		checkPositive("original_max_position_embeddings", r.OriginalLength),
	)
}

// frequencies returns the radians a position that each pair of a head turns by.
func (r rope) frequencies(headWidth int) []float64 {
	frequencies := nn.RotaryFrequencies(headWidth, r.Base)
	if r.Type != "llama3" {
		return frequencies
	}
	// Llama 3.1 slows the pairs that made fewer than Low turns in its original
	// context, keeps those that made more than High, and blends the ones between.
	for i, f := range frequencies {
		turns := f * r.OriginalLength / (2 * math.Pi)
		kept := min(max((turns-r.Low)/(r.High-r.Low), 0), 1)
		frequencies[i] = kept*f + (1-kept)*f/r.Factor
	}
	return frequencies
}
