package models

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/reprise/reprise/models/internal/setting"
	"github.com/reprise/reprise/nn"
)

// rope is the settings of a rotary position encoding.
type rope struct {
	Type    string  `json:"rope_type"`
	OldType string  `json:"type"`
	Base    float64 `json:"rope_theta"`
	Share   float64 `json:"partial_rotary_factor"` // of each head that is rotated
	ByLayer any     `json:"full_attention"`        // settings for one type of layer

	// The types that extend a model's context slow some pairs by up to Factor.
	Factor          *float64 `json:"factor"`
	OriginalLength  float64  `json:"original_max_position_embeddings"`
	AttentionFactor *float64 `json:"attention_factor"` // in "yarn" and "longrope"

	// These are for "llama3".
	Low  float64 `json:"low_freq_factor"`
	High float64 `json:"high_freq_factor"`

	// These are for "yarn".
	Fast       float64 `json:"beta_fast"`
	Slow       float64 `json:"beta_slow"`
	Truncate   bool    `json:"truncate"`
	MScale     float64 `json:"mscale"`
	MScaleBase float64 `json:"mscale_all_dim"`

	// These are for "longrope": what each pair is slowed by, in a short text and in a long one.
	Short []float64 `json:"short_factor"`
	Long  []float64 `json:"long_factor"`

	positions int  // the configuration's max_position_embeddings
	wanted    int  // what [ContextLength] gives, or 0
	partial   bool // the architecture heeds Share
}

// ContextLength says how many tokens a model must see at once; 0 leaves that to the model. One of
// Llama's family then has no greater [LM.MaxLength], which saves the rest of its rotary table.
//
// LongRoPE, as in Phi's 128k models, has one set of factors for the original context, which is the
// default, and another for longer ones. This chooses one. As in llama.cpp, it serves texts of any length.
func ContextLength(tokens int) LoadOption { return func(o *loadOptions) { o.contextLength = tokens } }

var ropeTypes = []string{"default", "dynamic", "linear", "llama3", "longrope", "yarn"}

// newRope returns transformers' defaults.
func newRope(base float64, positions int) rope {
	return rope{Base: base, Share: 1, OriginalLength: float64(positions), Truncate: true, positions: positions}
}

// readRope reads the settings from wherever they are: transformers 4 has some at
// the top level and the rest in rope_scaling, and 5 has all in rope_parameters.
// Where a file has several, they outrank each other as they do in 5.
func (l *Loader) readRope(positions int) (rope, error) {
	c, r := l.config, newRope(10000, positions)
	r.wanted = l.contextLength
	top := struct {
		Base           *float64       `json:"rope_theta"`
		Share          *float64       `json:"partial_rotary_factor"`
		OriginalLength *float64       `json:"original_max_position_embeddings"`
		Scaling        map[string]any `json:"rope_scaling"`
	}{Base: &r.Base, Share: &r.Share}
	err := cmp.Or(c.decode(&top), c.checkFixed(setting.Fixed{"rope_interleaved": false}))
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
	return r, err
}

func (r *rope) kind() string { return cmp.Or(r.Type, r.OldType, "default") }

// factor returns how many times the context has been extended.
func (r *rope) factor() float64 {
	if r.Factor != nil {
		return *r.Factor
	}
	return float64(r.positions) / r.OriginalLength
}

// pairFactors returns LongRoPE's factors for the context that is wanted, and their key.
func (r *rope) pairFactors() (factors []float64, key string) {
	if float64(r.wanted) > r.OriginalLength && float64(r.positions) > r.OriginalLength {
		return r.Long, "long_factor"
	}
	return r.Short, "short_factor"
}

// width returns how much of a head is rotated.
func (r *rope) width(headWidth int) int { return int(float64(headWidth) * r.Share) }

// mostPositions is the limit on a table's length.
func mostPositions(headWidth int) int {
	return setting.MaxRotaryTable / max(headWidth, setting.MaxRotaryTable/setting.MaxPositions)
}

// maxLength returns the most tokens that a model with these settings can see.
func (r *rope) maxLength(headWidth int) int {
	factors, _ := r.pairFactors()
	switch length := float64(r.positions); {
	case r.kind() == "yarn" && r.OriginalLength == length: // Qwen's instructions leave the length as it was
		return int(max(length, min(length*r.factor(), float64(mostPositions(headWidth)))))
	case r.kind() == "longrope" && !slices.Equal(factors, r.Long):
		// One token more would change the rotation of all those before it, and so every layer of the KV cache.
		return int(min(length, r.OriginalLength))
	}
	return r.positions
}

func (r *rope) check(headWidth int) error {
	kind := r.kind()
	switch {
	case r.ByLayer != nil:
		return setting.Refuse(setting.ConfigFile, "rope_parameters.full_attention", r.ByLayer, "put those settings in rope_parameters itself")
	case r.Share != 1 && !r.partial:
		return setting.Refuse(setting.ConfigFile, "partial_rotary_factor", r.Share, "it must be 1")
	case !(r.Share > 0 && r.Share <= 1):
		return fmt.Errorf("%s: partial_rotary_factor is %v, and must be above 0 and at most 1", setting.ConfigFile, r.Share)
	case !slices.Contains(ropeTypes, kind):
		return setting.Refuse(setting.ConfigFile, "rope_type", kind, "it must be "+setting.OneOf(ropeTypes))
	}
	return cmp.Or(
		setting.CheckPositive("rope_theta", r.Base),
		setting.CheckSize("head_dim", headWidth, setting.MaxHeadWidth),
		setting.CheckSize("the rotated part of head_dim", r.width(headWidth), setting.MaxHeadWidth),
		setting.CheckDivides("the size of a rotated pair", 2, "head_dim", r.width(headWidth)),
		setting.CheckSize("max_position_embeddings", r.positions, mostPositions(headWidth)),
		r.checkScaling(r.width(headWidth)/2),
	)
}

func (r *rope) checkScaling(pairs int) error {
	factors, key := r.pairFactors()
	switch kind := r.kind(); {
	case kind == "default" || kind == "dynamic":
		return nil
	case kind == "llama3" && !(r.High > r.Low):
		return fmt.Errorf("%s: high_freq_factor is %v, and must be above low_freq_factor, %v", setting.ConfigFile, r.High, r.Low)
	case kind == "llama3" && !(r.Low > 0):
		return setting.CheckPositive("low_freq_factor", r.Low)
	case (kind == "llama3" || kind == "linear") && r.Factor == nil:
		return fmt.Errorf("%s: the rope_type %s needs a factor", setting.ConfigFile, kind)
	case kind == "longrope" && (len(factors) != pairs || !(slices.Min(factors) > 0)):
		return fmt.Errorf("%s: %s must be %d positive numbers, one for each rotated pair", setting.ConfigFile, key, pairs)
	case kind == "yarn" && !(r.Fast >= 0 && r.Slow >= 0 && r.Base > 1):
		return fmt.Errorf("%s: beta_fast is %v and beta_slow %v, which must be positive, and rope_theta %v, which must be above 1",
			setting.ConfigFile, r.Fast, r.Slow, r.Base)
	}
	return cmp.Or(
		setting.CheckPositive("original_max_position_embeddings", r.OriginalLength),
		setting.CheckPositive("factor", r.factor()),
		setting.CheckPositive("attention_factor", r.scale()),
	)
}

// frequencies returns the radians a position that each rotated pair turns by. The type
// "dynamic" changes them only past max_position_embeddings, which no text reaches.
func (r *rope) frequencies(width int) []float64 {
	frequencies := nn.RotaryFrequencies(width, r.Base)
	factors, _ := r.pairFactors()
	for i, f := range frequencies {
		kept := 1.0 // the share of the pair that is not slowed
		switch r.kind() {
		case "longrope":
			f /= factors[i]
		case "linear":
			kept = 0
		case "llama3": // by the turns that the pair made in the original context
			kept = ramp(f*r.OriginalLength/(2*math.Pi), r.Low, r.High)
		case "yarn":
			first, last := r.blendedPairs(width)
			kept = 1 - ramp(float64(i), first, last)
		}
		if frequencies[i] = f; kept < 1 {
			frequencies[i] = kept*f + (1-kept)*f/r.factor()
		}
	}
	return frequencies
}

// ramp goes in a straight line from 0 at low to 1 at high, and is level beyond them.
func ramp(x, low, high float64) float64 { return min(max((x-low)/(high-low), 0), 1) }

// blendedPairs returns the pairs that made Fast and Slow turns in the original context. YaRN
// (Peng et al., 2023) keeps those before the first, and fully slows those after the last.
func (r *rope) blendedPairs(width int) (first, last float64) {
	pair := func(turns float64) float64 {
		return float64(width) / 2 * math.Log(r.OriginalLength/(2*math.Pi*turns)) / math.Log(r.Base)
	}
	first, last = pair(cmp.Or(r.Fast, 32)), pair(cmp.Or(r.Slow, 1))
	if r.Truncate {
		first, last = math.Floor(first), math.Ceil(last)
	}
	if first, last = max(first, 0), min(last, float64(width-1)); first == last {
		last += 0.001
	}
	return first, last
}

// scale returns what rotated queries and keys are multiplied by, which keeps
// attention as sharp over a longer context.
func (r *rope) scale() float64 {
	growth := math.Log(max(r.factor(), 1))
	switch kind := r.kind(); {
	case kind != "yarn" && kind != "longrope":
		return 1
	case r.AttentionFactor != nil:
		return *r.AttentionFactor
	case kind == "longrope":
		return math.Sqrt(1 + growth/math.Log(r.OriginalLength))
	case r.MScale != 0 && r.MScaleBase != 0:
		return (1 + 0.1*r.MScale*growth) / (1 + 0.1*r.MScaleBase*growth)
	}
	return 1 + 0.1*growth
}

// Rotary returns the rotary position encoding (RoPE) that the configuration
// describes in rope_theta, rope_scaling or rope_parameters. It needs no weights.
// Make one for all the layers.
func (l *Loader) Rotary(headWidth, maxLength int) *nn.Rotary {
	r, err := l.readRope(maxLength)
	l.must(cmp.Or(err, r.check(headWidth)))
	if r.maxLength(headWidth) < maxLength {
		l.must(setting.Refuse(setting.ConfigFile, "rope_type", r.kind(), "this architecture needs a models.ContextLength over original_max_position_embeddings"))
	}
	return l.rotary(&r, headWidth, maxLength)
}

// rotary returns the encoding for settings that have been checked.
func (l *Loader) rotary(r *rope, headWidth, maxLength int) *nn.Rotary {
	rotary := new(nn.Rotary)
	l.afterFill = append(l.afterFill, func() error {
		*rotary = *nn.NewRotary(r.frequencies(r.width(headWidth)), maxLength)
		rotary.Scale, rotary.Partial = r.scale(), r.Share < 1
		return nil
	})
	return rotary
}
