package lora

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/reprise/reprise/internal/atomicfile"
	"github.com/reprise/reprise/internal/tree"
	"github.com/reprise/reprise/nn/weights"
	"github.com/reprise/reprise/tensor"
)

const (
	configFile  = "adapter_config.json"
	weightsFile = "adapter_model.safetensors"
)

// Save writes adapter_config.json and adapter_model.safetensors, each atomically,
// in a folder that it makes if need be. If several ranks train the adapter, all must
// call it; rank 0 writes, and all get the same outcome.
func (a *Adapter) Save(dir string) error {
	text, err := json.MarshalIndent(a.config, "", "  ")
	if err != nil {
		return err
	}
	job := tree.JobOf(a)
	onFirstRank := func(write func() error) (err error) {
		if job == nil || job.Rank == 0 {
			err = write()
		}
		return job.Conclude("a save of an adapter that all ranks train, which each must call", err)
	}
	if err := onFirstRank(func() error { return os.MkdirAll(dir, 0o777) }); err != nil {
		return err
	}
	if err := weights.Save(filepath.Join(dir, weightsFile), a); err != nil {
		return err
	}
	return onFirstRank(func() error { return atomicfile.WriteFile(filepath.Join(dir, configFile), append(text, '\n')) })
}

// Load adds the adapter in a folder, as [Adapter.Save] or PEFT wrote it, to a
// model that has none. If it fails, the model is as it was. A classifier gets the adapter's
// head, so make it with [models.NewClassifier] and the labels that it was trained on, in their order.
//
// A setting that is not implemented, such as use_dora, is refused by name with
// an error that matches [errors.ErrUnsupported].
func Load(m Model, dir string) (*Adapter, error) {
	config, err := readConfig(filepath.Join(dir, configFile), taskOf(m))
	if err != nil {
		return nil, fmt.Errorf("%s is not a folder with an adapter that can be used: %w", dir, err)
	}
	f, err := weights.Open(filepath.Join(dir, weightsFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w; if the adapter is a .bin file, save it again with PEFT's safe_serialization=True", err)
	} else if err != nil {
		return nil, err
	}
	defer f.Close()

	adaptable, whole := config.split(m)
	var names []string
	for _, t := range adaptable {
		names = append(names, t.name)
	}
	adapted, err := config.adapted(names)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", filepath.Join(dir, configFile), err)
	}
	a := &Adapter{Layers: make(map[string]*Layer), config: config}
	for _, t := range adaptable {
		if adapted[t.name] {
			in, out := t.Features()
			a.Layers[t.name] = config.layer(tensor.NewParam(tensor.Zeros(config.Rank, in)), out)
		}
	}
	if err := a.copyHead(whole); err != nil {
		return nil, err
	}
	unreached := func(name string) bool {
		return forImages(name) || taskOf(m) == taskFeatures && strings.Contains(name, "."+poolerLayer+".")
	}
	hint := fmt.Sprintf("the adapter in %s must be for this model (it names %q), and only for the linear layers of its blocks, without any experts", dir, config.Base)
	if len(a.Layers) == 0 {
		return nil, fmt.Errorf("%s: its target_modules match none of them", hint)
	}
	if err := f.Load(a, weights.Convert(), weights.Ignore(unreached)); err != nil {
		return nil, fmt.Errorf("%s: %w", hint, err)
	}
	if err := a.attach(m); err != nil {
		return nil, err
	}
	return a, nil
}

// forImages reports whether a tensor adapts a multimodal model's vision encoder, which no text reaches.
func forImages(name string) bool { return strings.Contains(name, ".vision_tower.") }
