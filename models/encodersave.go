package models

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/reprise/reprise/internal/hub"
	"github.com/reprise/reprise/internal/textfile"
	"github.com/reprise/reprise/models/internal/setting"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// Save writes the encoder to a folder, from which [LoadEncoder], transformers and sentence-transformers
// load it: config.json, model.safetensors, the tokenizer's files and any of sentence-transformers.
// The weights are float32, with any adapter merged in; the model itself stays as it is.
// A pooler or a head of pre-training, which an Encoder does not read, is not among them.
//
// The folder is made if need be. Nothing in it is replaced but the weights that an earlier Save
// of this model wrote, and one with another model's files is refused. However the process ends,
// the folder loads as it did before or as this model.
func (m *Encoder) Save(dir string) error {
	folder, err := m.folder(map[string]any{"architectures": []string{m.config.family.class + "Model"}})
	if err != nil {
		return err
	}
	return folder.save(dir, func() (savedWeights, error) { return m.weights("", m.Projections()) })
}

// Save is as [Encoder.Save], for [LoadClassifier] and transformers. Its config.json has the task and the labels.
func (m *Classifier) Save(dir string) error {
	folder, err := m.folder()
	if err != nil {
		return err
	}
	return folder.save(dir, func() (savedWeights, error) {
		return m.Encoder.weights(m.Encoder.config.family.prefix, m.Projections())
	})
}

// CheckSave returns the error with which Save would refuse the model or the folder, and
// changes nothing there. It is for a caller that has long training to do first.
func (m *Classifier) CheckSave(dir string) error {
	folder, err := m.folder()
	if err != nil {
		return err
	}
	return folder.check(dir)
}

func (m *Classifier) folder() (modelFolder, error) {
	if _, outputs := m.Output.Features(); outputs != len(m.Labels) {
		return nil, fmt.Errorf("the model has %d labels for its %d outputs", len(m.Labels), outputs)
	}
	names, ids := make(map[string]string), make(map[string]int)
	for id, label := range m.Labels {
		names[strconv.Itoa(id)], ids[label] = label, id
	}
	class := m.Encoder.config.family.class
	changes := map[string]any{
		"architectures": []string{class + forTokens}, "problem_type": nil,
		"id2label": names, "label2id": ids, "num_labels": nil, "_num_labels": nil,
	}
	for problem, task := range problemTypes {
		if task == m.Task {
			changes["architectures"], changes["problem_type"] = []string{class + forTexts}, problem
		}
	}
	return m.Encoder.folder(changes)
}

// folder returns the files that the model was loaded from, with changes to config.json, where nil removes a key.
func (m *Encoder) folder(changes map[string]any) (modelFolder, error) {
	if m.Tokens.Quantized != nil || slices.ContainsFunc(m.Projections(), func(p *Projection) bool { return p.Quantized != nil }) {
		return nil, errors.New("a quantised model cannot be saved; load it without quantising it")
	}
	folder, err := tokenizerFolder(m.Tokenizer)
	if err != nil {
		return nil, err
	}
	maps.Copy(folder, m.source)

	var config map[string]json.RawMessage // so that 0.0 stays a float, as transformers demands
	if err := textfile.DecodeJSON(setting.ConfigFile, folder[setting.ConfigFile], &config); err != nil {
		return nil, err
	}
	maps.Copy(changes, map[string]any{"dtype": "float32", "torch_dtype": nil, "transformers_weights": nil, "_name_or_path": nil})
	for key, value := range changes {
		if config[key], _ = json.Marshal(value); value == nil {
			delete(config, key)
		}
	}
	text, err := json.MarshalIndent(config, "", "  ")
	folder[setting.ConfigFile] = append(text, '\n')
	return folder, err
}

// keepSource keeps the text of config.json, and of those files of sentence-transformers that the model has, for saving.
func (m *Encoder) keepSource(ctx context.Context, files *modelFiles) error {
	m.source = modelFolder{setting.ConfigFile: files.config.text}
	for _, name := range m.sentences.files {
		if text, err := files.read(ctx, name); err == nil {
			m.source[name] = text
		} else if !errors.Is(err, hub.ErrAbsent) {
			return err
		}
	}
	return nil
}

// savedWeights has float32 variables by their names in transformers.
type savedWeights map[string]*tensor.Variable

// weights returns the encoder's, whose names get a prefix, with those of some projections.
func (m *Encoder) weights(prefix string, projections []*Projection) (savedWeights, error) {
	w, f := make(savedWeights), m.config.family
	layer := func(name string, weight, bias *tensor.Variable) {
		if w[name+".weight"] = weight; bias != nil {
			w[name+".bias"] = bias
		}
	}
	for name, table := range map[string]*nn.Embedding{
		tokensName: m.Tokens, positionsName: m.Positions, segmentsName: m.Segments, f.relativeBias: m.Blocks[0].RelativeBias,
	} {
		if table != nil {
			layer(prefix+name, table.Weight, nil)
		}
	}
	layer(prefix+normName, m.Norm.Weight, m.Norm.Bias)
	for i, b := range m.Blocks {
		at := fmt.Sprintf("%s%s.%d.", prefix, f.block.list, i)
		layer(at+f.block.attendNorm, b.AttendNorm.Weight, b.AttendNorm.Bias)
		layer(at+f.block.feedNorm, b.FeedNorm.Weight, b.FeedNorm.Bias)
	}
	for _, p := range projections {
		merged := *p
		if err := merged.Merge(); err != nil {
			return nil, err
		}
		if prefix == "" {
			merged.Name = strings.TrimPrefix(p.Name, f.prefix)
		}
		layer(merged.Name, merged.Weight, merged.Bias)
	}
	return w, w.widen()
}

func (w savedWeights) widen() error {
	for name, v := range w {
		if v.DType() == tensor.Float32 {
			continue
		}
		value, err := v.Load()
		if err != nil {
			return err
		}
		w[name] = tensor.NewVariable(value.Cast(tensor.Float32))
	}
	return nil
}
