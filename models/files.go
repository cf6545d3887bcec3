package models

import (
	"context"
	"errors"
	"fmt"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/hub"
	"github.com/reprise/reprise/internal/textfile"
	"github.com/reprise/reprise/models/internal/setting"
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

func newFiles(opts []LoadOption) *modelFiles {
	files := new(modelFiles)
	for _, opt := range opts {
		opt(&files.loadOptions)
	}
	return files
}

func openFiles(ctx context.Context, model string, opts []LoadOption) (files *modelFiles, err error) {
	files = newFiles(opts)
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
