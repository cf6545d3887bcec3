package serve

import (
	"math"
	"math/rand/v2"
	"strconv"
)

// takeGeneration takes the parameters that chat completions and completions share.
// It returns nil if the request has failed.
func (h *handler) takeGeneration(o *object) *generation {
	m := h.takeModel(o, false)
	if o.failed() {
		return nil
	}
	g := &generation{slots: h.slots, name: m.name, model: m.language, options: m.language.defaults, n: 1}
	s := &g.options
	takeWithin(o, "n", &g.n, 1, maxChoices)
	takeWithin(o, "max_tokens", &s.MaxTokens, 1, math.MaxInt32)
	takeWithin(o, "temperature", &s.Temperature, 0, 2)
	if takeWithin(o, "top_k", &s.TopK, -1, math.MaxInt32) {
		s.TopK = max(s.TopK, 0) // other servers write −1 for all
	}
	if takeWithin(o, "top_p", &s.TopP, 0, 1) && s.TopP == 0 {
		s.TopK = 1 // the option would keep every token
	}
	takeWithin(o, "min_p", &s.MinP, 0, 1)
	takeWithin(o, "presence_penalty", &s.PresencePenalty, -2, 2)
	takeWithin(o, "frequency_penalty", &s.FrequencyPenalty, -2, 2)
	takeWithin(o, "repetition_penalty", &s.RepetitionPenalty, 0.01, 100)
	seed := rand.Int64()
	o.take("seed", &seed)
	s.Seed, s.StopStrings, s.EditLogits = uint64(seed), takeStops(o), takeLogitBias(o, g.model.vocabulary)

	o.take("stream", &g.stream)
	streamOptions := o.child("stream_options")
	streamOptions.take("include_usage", &g.streamUsage)
	streamOptions.ignore("include_obfuscation")
	o.ignore("user")
	if !streamOptions.end() {
		return nil
	}
	return g
}

func takeStops(o *object) (stops []string) {
	switch value := o.raw("stop"); {
	case value == nil:
	case value[0] == '"':
		stops = make([]string, 1)
		o.decode("stop", value, &stops[0])
	default:
		o.decode("stop", value, &stops)
	}
	if len(stops) > maxStops {
		o.invalid("stop", "has %d strings, and the limit is %d", len(stops), maxStops)
		return nil
	}
	for _, stop := range stops {
		if stop == "" || len(stop) > maxStopBytes {
			o.invalid("stop", "has a string of %d bytes; each must have from 1 to %d", len(stop), maxStopBytes)
		}
	}
	return stops
}

// takeLogitBias returns a hook that adds the biases, or nil if there are none.
func takeLogitBias(o *object, vocabulary int) func([]int32, []float32) error {
	var given map[string]float64
	if !o.take("logit_bias", &given) || len(given) == 0 {
		return nil
	}
	biases := make(map[int]float32)
	for key, bias := range given {
		id, err := strconv.Atoi(key)
		if err != nil || id < 0 || id >= vocabulary || key != strconv.Itoa(id) {
			o.invalid("logit_bias", "has the key %.40q; each must be a token, from 0 to %d", key, vocabulary-1)
			return nil
		}
		if math.Abs(bias) > 100 {
			o.invalid("logit_bias", "has the value %v; each must be from -100 to 100", bias)
			return nil
		}
		biases[id] = float32(bias)
	}
	return func(_ []int32, logits []float32) error {
		for id, bias := range biases {
			logits[id] += bias
		}
		return nil
	}
}
