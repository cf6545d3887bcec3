package finetune

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"time"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/lora"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// A classifier's defaults.
const (
	classifierBatch = 16
	passes          = 3
	fewestSteps     = 100
)

// classifierRate is the default. A model as wide as RoBERTa's base gets the rate that Hu et al.
// gave that one. A narrow one, such as MiniLM, stays stable at a higher rate, and learns sooner.
func classifierRate(m *models.Classifier) float64 {
	if width, _ := m.Output.Features(); width < 512 {
		return 2e-3
	}
	return 5e-4
}

// adapterFolder is within a classifier's run. Beside the model, the adapter would count twice.
const adapterFolder = "adapter"

// OpenClassifier is [Open] for a classifier of whole texts with one label each, such as
// [models.NewClassifier] makes with the examples' [Labels]. It trains the head and an adapter.
// When the run ends or stops, the folder has the whole model as [models.Classifier.Save] writes it.
//
// A fifth of the texts, up to 500, is held out, with each label in proportion. No copy of those is
// trained on, even in other letter case or spacing. The examples' order changes nothing.
func OpenClassifier(ctx context.Context, eng *engine.Engine, m *models.Classifier, examples []Labelled, dir string, s Settings) (*Run, error) {
	if m.Task != models.SingleLabel {
		return nil, errors.New("only a classifier whose task is models.SingleLabel can be trained on labelled texts")
	}
	s.Batch, s.Rate = cmp.Or(s.Batch, classifierBatch), cmp.Or(s.Rate, classifierRate(m))
	steps := s.Steps
	s, err := s.resolved(m.Encoder)
	if err != nil {
		return nil, err
	}
	data, err := newLabelledData(ctx, m, examples, s)
	if err != nil {
		return nil, err
	}
	s.Steps = cmp.Or(steps, max((passes*len(data.training)+s.Batch-1)/s.Batch, fewestSteps))

	r := &Run{task: classification{m, data}, dir: dir, settings: s}
	r.progress = progress{Version: version, Date: time.Now().Format(time.DateOnly), Identity: identity{Settings: describe(s)}}
	r.progress.Identity.Settings["classifier"] = "true"
	adapter, err := lora.New(m, rand.New(rand.NewPCG(s.Seed, streamAdapter)), s.Adapter)
	if err != nil {
		return nil, err
	}
	return r.open(ctx, eng, adapter)
}

// classification is the task of giving each text its label.
type classification struct {
	classifier *models.Classifier
	data       *labelledData
}

func (c classification) model() model { return c.classifier }
func (c classification) blocks() int  { return len(c.classifier.Encoder.Blocks) }

func (c classification) read(_ context.Context, r *Run) error {
	r.data = &dataset{training: c.data.training, heldOut: c.data.heldOut, settings: r.settings}
	r.cut, r.labels, r.progress.Identity.Data = c.data.cut, &c.data.summary, c.data.digest
	return nil
}

// shortestTexts is as shortestBatch. It is less, since a classifier's batches have more rows.
const shortestTexts = 16

func (classification) pad(packed []packedRow, s Settings) (b batch, targets int) {
	texts, length := make([][]int32, len(packed)), shortestTexts
	labels := slices.Repeat([]int32{noLabel}, s.Batch)
	for i, p := range packed {
		texts[i], labels[i] = p.unpackLabelled()
		length = max(length, len(texts[i]))
	}
	length = min(engine.Bucket(length), s.Length)

	ids, lengths := make([]int32, s.Batch*length), slices.Repeat([]int32{1}, s.Batch)
	for i, text := range texts {
		lengths[i] = int32(copy(ids[i*length:], text))
	}
	return batch{IDs: tensor.From(ids, -1, length), Lengths: tensor.From(lengths), Labels: tensor.From(labels)}, len(packed)
}

func (c classification) score(s *tensor.Scope, b batch) score {
	logits := c.classifier.Forward(s, models.TextBatch{IDs: b.IDs, Lengths: b.Lengths}, models.CheckpointedFirst(b.Checkpoints))
	return score{
		Loss:  nn.CrossEntropy(logits, b.Labels, nn.IgnoreLabel(noLabel)),
		Right: logits.ArgMax(1).Equal(b.Labels).Cast(tensor.Float32).Sum(),
	}
}

// export leaves the whole model to the last, since it is a hundred times the size of the rest.
func (c classification) export(r *Run, last bool) error {
	if err := r.state.Adapter.Save(filepath.Join(r.dir, adapterFolder)); err != nil || !last || r.team.rank > 0 {
		return err
	}
	m := *c.classifier
	for _, layer := range []**models.Projection{&m.Dense, &m.Output} {
		var err error
		if *layer, err = localCopy(*layer); err != nil {
			return err
		}
	}
	return m.Save(r.dir)
}

// localCopy returns a layer that one rank can save alone, which it cannot do with those that all ranks train.
func localCopy(p *models.Projection) (*models.Projection, error) {
	weight, errWeight := p.Weight.Load()
	bias, errBias := p.Bias.Load()
	if err := cmp.Or(errWeight, errBias); err != nil {
		return nil, err
	}
	return &models.Projection{Name: p.Name, Weight: tensor.NewVariable(weight), Bias: tensor.NewVariable(bias)}, nil
}

func (c classification) checkFolder(dir string) error {
	return cmp.Or(checkAbsent(dir, "config.json", "model.safetensors", adapterFolder), c.classifier.CheckSave(dir))
}
