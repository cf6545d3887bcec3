package models

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/reprise/reprise/internal/hub"
	"github.com/reprise/reprise/models/internal/setting"
	"github.com/reprise/reprise/models/tokenizer"
)

// LoadTokenizer loads a model's tokenizer alone, from a folder, a GGUF file or a name on the
// Hugging Face hub. The model may be of any kind, such as one for package onnx.
// Of the options, only [Progress] applies.
func LoadTokenizer(ctx context.Context, model string, opts ...LoadOption) (t *tokenizer.Tokenizer, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("load the tokenizer of %s: %w", model, err)
		}
	}()
	files := newFiles(opts)
	if path, err := findGGUF(ctx, model, files.progress); err != nil {
		return nil, err
	} else if path != "" {
		return tokenizer.Load(path)
	}
	if files.repo, err = hub.Open(model, files.progress); err != nil {
		return nil, err
	}
	if err := files.repo.Optional(ctx, setting.ConfigFile); err != nil { // which may be all that names the tokenizer's class
		return nil, err
	}
	return files.tokenizer(ctx)
}

const (
	templateFile     = "chat_template.jinja"
	toolTemplateFile = "additional_chat_templates/tool_use.jinja"
)

// fetchVocabulary fetches tokenizer.json, or else the files that an older model has in its place.
func (files *modelFiles) fetchVocabulary(ctx context.Context) error {
	_, absent := files.repo.File(ctx, "tokenizer.json")
	if !errors.Is(absent, hub.ErrAbsent) {
		return absent
	}
	choices := [][]string{{"vocab.txt"}, {"vocab.json", "merges.txt"}}
	if files.repo.Known("vocab.json") { // a cache that another program filled has no record of vocab.txt
		slices.Reverse(choices)
	}
	for _, names := range choices {
		if _, err := files.repo.File(ctx, names[0]); err == nil {
			return files.repo.Optional(ctx, append(names, "added_tokens.json")...)
		} else if !errors.Is(err, hub.ErrAbsent) {
			return err
		}
	}
	return fmt.Errorf("%w, vocab.txt or vocab.json; if it has only SentencePiece's file, "+
		"transformers writes a tokenizer.json with AutoTokenizer.from_pretrained(dir).save_pretrained(dir)", absent)
}

func (files *modelFiles) tokenizer(ctx context.Context) (*tokenizer.Tokenizer, error) {
	if files.gguf != nil {
		t, err := tokenizer.Load(files.gguf.path) // which opens it again
		return t, cmp.Or(files.gguf.file.CheckPath(), err)
	}
	if err := files.fetchVocabulary(ctx); err != nil {
		return nil, err
	}
	optional := []string{"tokenizer_config.json", "special_tokens_map.json"}
	if !files.repo.Known(templateFile) {
		optional = append(optional, "additional_chat_templates/default.jinja", toolTemplateFile)
	}
	if err := files.repo.Optional(ctx, append(optional, templateFile)...); err != nil {
		return nil, err
	}
	t, err := tokenizer.Load(files.repo.Dir())
	if err != nil {
		return nil, err
	}
	// A download cache that another program filled may have the chat template, and no record of
	// whether there is one for tools. It must load offline, so only a chat with tools asks the hub.
	if _, err := files.repo.File(ctx, templateFile); err == nil && !files.repo.Known(toolTemplateFile) {
		t.FetchToolTemplate(func() (string, error) {
			text, err := files.read(context.WithoutCancel(ctx), toolTemplateFile)
			if errors.Is(err, hub.ErrAbsent) {
				return "", nil
			}
			return string(text), err
		})
	}
	return t, nil
}
