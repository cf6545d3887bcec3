package speech

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/reprise/reprise/internal/textfile"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/hub"
	"github.com/reprise/reprise/models/internal/setting"
)

const generationFile = "generation_config.json"

// generationConfig has Whisper's special tokens, and how a model's authors would have it decode.
type generationConfig struct {
	Start        int32            `json:"decoder_start_token_id"`
	Ends         setting.IDs      `json:"eos_token_id"`
	End          int32            `json:"-"` // the only one of them
	NoTimestamps int32            `json:"no_timestamps_token_id"`
	Languages    map[string]int32 `json:"lang_to_id"` // by tokens such as "<|en|>"
	Tasks        map[string]int32 `json:"task_to_id"`
	Multilingual bool             `json:"is_multilingual"`

	Suppress      []int32 `json:"suppress_tokens"`
	SuppressFirst []int32 `json:"begin_suppress_tokens"`
	LatestStart   int     `json:"max_initial_timestamp_index"`
	MaxTokens     int     `json:"max_new_tokens"`
	MaxLength     int     `json:"max_length"`

	// The defaults of the options. Older files have them as the prompt's tokens, each with its position.
	Language string      `json:"language"`
	Task     string      `json:"task"`
	Forced   [][2]*int32 `json:"forced_decoder_ids"`

	NoSpeechThreshold float64 `json:"no_speech_threshold"`
	LogProbThreshold  float64 `json:"logprob_threshold"`
}

// noSpeech and firstTimestamp stand on each side of NoTimestamps. All later tokens are timestamps.
func (g *generationConfig) noSpeech() int32       { return g.NoTimestamps - 1 }
func (g *generationConfig) firstTimestamp() int32 { return g.NoTimestamps + 1 }

// longestPrompt is the start, a language and a task.
const longestPrompt = 3

func readGenerationConfig(l *models.Loader, c config) (generationConfig, error) {
	const advice = "copy that file from the Whisper model that this one was made from"
	g := generationConfig{
		Start: -1, End: -1, NoTimestamps: -1, Multilingual: true, LatestStart: math.MaxInt32,
		NoSpeechThreshold: 0.6, LogProbThreshold: -1, // the paper's
	}
	text, err := l.File(generationFile)
	if errors.Is(err, hub.ErrAbsent) {
		return g, fmt.Errorf("%w; %s", err, advice)
	} else if err != nil {
		return g, err
	}
	fixed := setting.Fixed{
		"do_sample": false, "repetition_penalty": 1.0, "condition_on_prev_tokens": false, "compression_ratio_threshold": nil,
		"force_unique_generate_call": false, "_detect_timestamp_from_logprob": true,
	}
	maps.Copy(fixed, setting.Generation)
	delete(fixed, "suppress_tokens")
	delete(fixed, "begin_suppress_tokens")
	if err := errors.Join(setting.CheckFixed(generationFile, text, fixed), textfile.DecodeJSON(generationFile, text, &g)); err != nil {
		return g, err
	}

	if len(g.Ends) > 1 {
		return g, setting.Refuse(generationFile, "eos_token_id", g.Ends, "it must be one token")
	} else if len(g.Ends) == 1 {
		g.End = g.Ends[0]
	}
	needed := map[string]int32{"decoder_start_token_id": g.Start, "eos_token_id": g.End, "no_timestamps_token_id": g.NoTimestamps}
	if !g.Multilingual {
		g.Languages, g.Tasks = nil, nil
	} else if _, ok := g.Tasks["transcribe"]; !ok || len(g.Languages) == 0 {
		return g, fmt.Errorf("%s lacks lang_to_id or task_to_id, and is_multilingual is not false; %s", generationFile, advice)
	}
	maps.Copy(needed, g.Languages)
	maps.Copy(needed, g.Tasks)
	for _, key := range slices.Sorted(maps.Keys(needed)) {
		if id := needed[key]; id < 0 || int(id) >= c.Vocabulary {
			return g, fmt.Errorf("%s lacks %.40q, or it is not among the model's %d tokens; %s", generationFile, key, c.Vocabulary, advice)
		}
	}
	switch {
	case g.End >= g.NoTimestamps || int(g.firstTimestamp()) >= c.Vocabulary:
		return g, fmt.Errorf("%s: no_timestamps_token_id must come after eos_token_id, and before the timestamps; %s", generationFile, advice)
	case min(g.LatestStart, g.MaxTokens, g.MaxLength) < 0:
		return g, fmt.Errorf("%s: max_initial_timestamp_index, max_new_tokens and max_length must not be negative", generationFile)
	case c.TextPositions <= longestPrompt:
		return g, fmt.Errorf("%s: max_target_positions is %d, which leaves no room after the prompt", setting.ConfigFile, c.TextPositions)
	}
	// A vocabulary that was cut may have lost some, and transformers passes over those too.
	unknown := func(id int32) bool { return id < 0 || int(id) >= c.Vocabulary }
	g.Suppress, g.SuppressFirst = slices.DeleteFunc(g.Suppress, unknown), slices.DeleteFunc(g.SuppressFirst, unknown)
	if g.Forced == nil {
		g.Forced = c.Forced
	}
	err = g.readDefaults()
	return g, err
}

// readDefaults leaves the language's code in Language, or nothing if it is to be detected, and the task in Task.
func (g *generationConfig) readDefaults() (err error) {
	if g.Language != "" || g.Task != "" || !g.Multilingual {
		g.Forced = nil
	}
	for _, forced := range g.Forced {
		switch id := forced[1]; {
		case id == nil || *id == g.NoTimestamps:
		case keyOf(g.Languages, *id) != "":
			g.Language = keyOf(g.Languages, *id)
		case keyOf(g.Tasks, *id) != "":
			g.Task = keyOf(g.Tasks, *id)
		default:
			return setting.Refuse(generationFile, "forced_decoder_ids", g.Forced, "it may force only a language and a task")
		}
	}
	if g.Task == "" {
		g.Task = "transcribe"
	} else if _, ok := g.Tasks[g.Task]; !ok && g.Task != "transcribe" {
		return setting.Refuse(generationFile, "task", g.Task, "it must be in task_to_id")
	}
	if g.Language, err = g.languageCode(g.Language); err != nil {
		return fmt.Errorf("%s: %w", generationFile, err)
	}
	return nil
}

// keyOf returns the name of a token, or nothing.
func keyOf(tokens map[string]int32, id int32) string {
	for _, name := range slices.Sorted(maps.Keys(tokens)) {
		if tokens[name] == id {
			return strings.Trim(name, "<|>")
		}
	}
	return ""
}

// room returns how many tokens may follow a prompt. Whisper's max_length does not count the prompt.
func (g *generationConfig) room(c config, prompt int) int {
	room := c.TextPositions - prompt
	if g.MaxTokens > 0 {
		return min(room, g.MaxTokens)
	} else if g.MaxLength > 0 {
		return min(room, g.MaxLength)
	}
	return room
}
