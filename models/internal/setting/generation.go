package setting

import (
	"encoding/json"
	"slices"
)

// Generation has the settings of generation_config.json that are not implemented for language models.
var Generation = Fixed{
	"num_beams": 1.0, "num_return_sequences": 1.0, "penalty_alpha": 0.0, "dola_layers": nil, "guidance_scale": 1.0,
	"top_h": nil, "typical_p": 1.0, "epsilon_cutoff": 0.0, "eta_cutoff": 0.0,
	"min_length": 0.0, "min_new_tokens": 0.0, "no_repeat_ngram_size": 0.0, "exponential_decay_length_penalty": nil,
	"bad_words_ids": []any{}, "force_words_ids": []any{}, "suppress_tokens": []any{}, "begin_suppress_tokens": []any{},
	"sequence_bias": nil, "forced_bos_token_id": nil, "forced_eos_token_id": nil, "stop_strings": []any{},
	"watermarking_config": nil, "token_healing": false, "constraints": []any{}, "max_time": nil,
	"encoder_repetition_penalty": 1.0, "encoder_no_repeat_ngram_size": 0.0,
}

// IDs is one token id, or several.
type IDs []int32

// UnmarshalJSON takes a number, a list or null.
func (l *IDs) UnmarshalJSON(text []byte) error {
	if string(text) == "null" {
		return nil
	}
	if text[0] != '[' {
		text = slices.Concat([]byte("["), text, []byte("]"))
	}
	return json.Unmarshal(text, (*[]int32)(l))
}
