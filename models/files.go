package models

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/hub"
	"github.com/reprise/reprise/internal/textfile"
	"github.com/reprise/reprise/models/internal/setting"
	"github.com/reprise/reprise/models/tokenizer"
)

// LoadOption is a setting of [LoadLM] and [LoadEncoder].
type LoadOption func(*loadOptions)

type loadOptions struct {
	arithmetic
	float32       bool
	trainable     bool
	contextLength int
	bits          int
	device        engine.DeviceInfo
	progress      func(hub.Progress)
}

// Float32 converts the weights to float32. That gives the same results as 16-bit
// weights do, from twice the memory, and makes generation slower.
func Float32() LoadOption { return func(o *loadOptions) { o.float32 = true } }

// Progress has report called as each file downloads, with its name and its bytes.
// The total is −1 while it is unknown, and equals done in a file's last call.
func Progress(report func(file string, done, total int64)) LoadOption {
	return func(o *loadOptions) {
		o.progress = func(p hub.Progress) { report(p.File, p.Done, p.Total) }
	}
}

// modelFiles is the folder, the hub repository or the GGUF file of a model that is being loaded.
type modelFiles struct {
	loadOptions
	repo   *hub.Repo // nil if there is a gguf
	gguf   *ggufStore
	config *config
}

// load opens a model's files, and has build make it from them.
func load[M quantizable](ctx context.Context, model string, opts []LoadOption, build func(*modelFiles) (M, error)) (M, error) {
	files, err := openFiles(ctx, model, opts)
	var m, none M
	if err == nil {
		m, err = build(files)
	}
	if files != nil && files.gguf != nil {
		files.gguf.file.Close()
		err = files.gguf.explain(err)
	}
	if err == nil {
		err = checkFit(m, files.bits, files.device)
	}
	if err == nil && files.bits != 0 {
		err = files.quantize(ctx, m.matrices())
	}
	if err == nil {
		err = files.apply(m.matrices())
	}
	if err != nil {
		return none, fmt.Errorf("load %s: %w", model, err)
	}
	return m, nil
}

func openFiles(ctx context.Context, model string, opts []LoadOption) (files *modelFiles, err error) {
	files = new(modelFiles)
	for _, opt := range opts {
		opt(&files.loadOptions)
	}
	if files.bits != 0 && files.bits != 8 && files.bits != 4 {
		return nil, fmt.Errorf("weights can be quantised to 8 or 4 bits, not %d", files.bits)
	}
	if files.bits != 0 && files.trainable {
		return nil, errors.New("quantised weights cannot be trained; leave them as floats, or train an adapter")
	}
	if path, err := findGGUF(ctx, model, files.progress); err != nil {
		return nil, err
	} else if path != "" {
		return files, files.openGGUF(path)
	}
	if files.repo, err = hub.Open(model, files.progress); err != nil {
		return nil, err
	}
	text, err := files.read(ctx, setting.ConfigFile)
	if errors.Is(err, hub.ErrAbsent) {
		return nil, fmt.Errorf("%w; if it has GGUF files, pick one, as in %s:Q4_K_M", err, model)
	} else if err != nil {
		return nil, err
	}
	if files.config, err = parseConfig(text); err != nil {
		return nil, err
	}
	return files, files.checkNoAdapter(ctx)
}

// checkNoAdapter refuses a model that has an adapter among its own files. transformers
// would apply it, but it may as well be left over from a merge, and so count twice.
func (files *modelFiles) checkNoAdapter(ctx context.Context) error {
	const file = "adapter_config.json"
	// We ask the hub for this file before we fetch the tokenizer. So a download cache that has the
	// tokenizer and no record of this file was filled by another program, and must load offline.
	if !files.repo.Known(file) && files.repo.Known("tokenizer.json") {
		return nil
	}
	if _, err := files.repo.File(ctx, file); errors.Is(err, hub.ErrAbsent) {
		return nil
	} else if err != nil {
		return err
	}
	return setting.Refusal("the model has an " + file + " of its own, which is not supported; in a copy of the model, move the adapter_* files " +
		"to another folder, and unless they are merged into its weights, give that to --adapter or lora.Load")
}

// maxJSON limits a file of settings. The largest list a classifier's labels, in a megabyte or two.
const maxJSON = 8 << 20

// read returns the text of a file of settings.
func (files *modelFiles) read(ctx context.Context, name string) ([]byte, error) {
	if files.gguf != nil {
		return nil, hub.ErrAbsent
	}
	path, err := files.repo.File(ctx, name)
	if err != nil {
		return nil, err
	}
	return textfile.Read(path, maxJSON)
}

// decodeOptional decodes a file and checks its fixed settings, if the model has it.
func (files *modelFiles) decodeOptional(ctx context.Context, name string, into any, fixed setting.Fixed) error {
	text, err := files.read(ctx, name)
	if errors.Is(err, hub.ErrAbsent) {
		return nil
	} else if err != nil {
		return err
	}
	if err := textfile.DecodeJSON(name, text, into); err != nil || len(fixed) == 0 {
		return err
	}
	return setting.CheckFixed(name, text, fixed)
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
