package models

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/reprise/reprise/internal/textfile"
	"github.com/reprise/reprise/models/internal/setting"
)

// sentenceConfig is what sentence-transformers does before and after an encoder.
type sentenceConfig struct {
	MaxLength int  `json:"max_seq_length"`
	LowerCase bool `json:"do_lower_case"`

	prompt    string // before every text
	poolers   []pooler
	normalize bool
	files     []string // that it was sought in
}

const (
	modulesFile   = "modules.json"
	sentencesFile = "sentence_bert_config.json"
	promptsFile   = "config_sentence_transformers.json"
)

var fixedSentenceSettings = setting.Fixed{
	"transformer_task":  "feature-extraction",
	"modality_config":   map[string]any{"text": map[string]any{"method": "forward", "method_output_name": "last_hidden_state"}},
	"processing_kwargs": map[string]any{}, "tokenizer_name_or_path": nil,
	"query_length": nil, "document_length": nil, "query_expansion": nil,
	"config_args": map[string]any{}, "tokenizer_args": map[string]any{},
	"config_kwargs": map[string]any{}, "processor_kwargs": map[string]any{},
	"model_args": map[string]any{}, "model_kwargs": map[string]any{}, "module_output_name": "token_embeddings",
}

// readSentenceConfig is given the limits on a text of the encoder and of its tokenizer, which may be 0.
func readSentenceConfig(ctx context.Context, files *modelFiles, positions, tokenizerLimit int) (c sentenceConfig, err error) {
	if err := files.decodeOptional(ctx, sentencesFile, &c, fixedSentenceSettings); err != nil {
		return c, err
	}
	if c.MaxLength < 0 {
		return c, fmt.Errorf("%s: max_seq_length is %d, and must be positive", sentencesFile, c.MaxLength)
	}
	c.MaxLength = min(cmp.Or(c.MaxLength, tokenizerLimit, positions), positions)
	if c.prompt, err = readDefaultPrompt(ctx, files); err != nil {
		return c, err
	}

	var modules []module
	if err := files.decodeOptional(ctx, modulesFile, &modules, nil); err != nil {
		return c, err
	}
	if err := checkModules(modules); err != nil {
		return c, err
	}
	c.normalize, c.files = len(modules) > 2, []string{modulesFile, sentencesFile, promptsFile}
	var poolingFile string
	var settings map[string]any
	if len(modules) > 1 {
		poolingFile = path.Join(modules[1].Path, setting.ConfigFile)
		c.files = append(c.files, poolingFile)
		text, err := files.read(ctx, poolingFile)
		if err != nil {
			return c, err
		}
		if err := textfile.DecodeJSON(poolingFile, text, &settings); err != nil {
			return c, err
		}
	}
	if settings["include_prompt"] == false && c.prompt != "" {
		return c, setting.Refuse(poolingFile, "include_prompt", false, "")
	}
	c.poolers, err = choosePoolers(poolingFile, settings)
	return c, err
}

// plainSentences is the configuration of a model that has no files of sentence-transformers.
func plainSentences(positions, tokenizerLimit int) sentenceConfig {
	mean, _ := choosePoolers("", nil) // the default is valid
	return sentenceConfig{MaxLength: min(cmp.Or(tokenizerLimit, positions), positions), poolers: mean}
}

// A module is one stage of a model, with the folder of its files and its Python class.
type module struct{ Path, Type string }

func checkModules(modules []module) error {
	order := []string{"Transformer", "Pooling", "Normalize"}
	for i, m := range modules {
		if i >= len(order) || !strings.HasPrefix(m.Type, "sentence_transformers.") || !strings.HasSuffix(m.Type, "."+order[i]) {
			return setting.Refuse(modulesFile, "a module", m.Type, "they must be Transformer, Pooling and perhaps Normalize")
		}
	}
	if len(modules) > 0 && modules[0].Path != "" {
		return setting.Refuse(modulesFile, "the transformer's path", modules[0].Path, "save the model again with sentence-transformers")
	}
	return nil
}

func readDefaultPrompt(ctx context.Context, files *modelFiles) (string, error) {
	var c struct {
		Prompts map[string]string `json:"prompts"`
		Default string            `json:"default_prompt_name"`
	}
	fixed := setting.Fixed{"model_type": "SentenceTransformer", "truncate_dim": nil}
	if err := files.decodeOptional(ctx, promptsFile, &c, fixed); err != nil {
		return "", err
	}
	prompt, ok := c.Prompts[c.Default]
	if !ok && c.Default != "" {
		return "", fmt.Errorf("%s: default_prompt_name is %q, which is not among the prompts", promptsFile, c.Default)
	}
	return prompt, nil
}

// choosePoolers reads a Pooling module's settings. They name one mode or a list of
// them, or else have a flag for each, of which only the mean's is on by default.
func choosePoolers(file string, settings map[string]any) ([]pooler, error) {
	byMode := make(map[string]pooler)
	var flagged []any
	for _, p := range poolings {
		byMode[p.mode] = p.pool
		if on, stated := settings["pooling_mode_"+p.flag].(bool); on || !stated && p.mode == "mean" {
			flagged = append(flagged, p.mode)
		}
	}
	var modes []any
	switch mode := settings["pooling_mode"].(type) {
	case nil:
		modes = flagged
	case []any:
		modes = mode
	default:
		modes = []any{mode}
	}
	if len(modes) == 0 {
		return nil, fmt.Errorf("%s selects no pooling mode", file)
	}
	if len(modes) > len(poolings) {
		return nil, fmt.Errorf("%s selects %d pooling modes, and there are only %d; name each once", file, len(modes), len(poolings))
	}
	var chosen []pooler
	for _, mode := range modes {
		name, _ := mode.(string)
		if byMode[name] == nil {
			return nil, setting.Refuse(file, "pooling_mode", mode, "it must be "+setting.Choices(byMode))
		}
		chosen = append(chosen, byMode[name])
	}
	return chosen, nil
}
