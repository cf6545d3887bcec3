package models

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/reprise/reprise/models/internal/setting"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// Task is what a [Classifier]'s logits mean.
type Task int

// The tasks. All but the last are of a whole text, or of a pair.
const (
	SingleLabel Task = iota // one label is right; the scores are the softmax of the logits
	MultiLabel              // any number are; each score is the sigmoid of its logit
	Regression              // the scores are the logits themselves
	TokenLabels             // each token has one label
)

// problemTypes has the tasks by the problem_type of a configuration.
var problemTypes = map[string]Task{
	"single_label_classification": SingleLabel, "multi_label_classification": MultiLabel, "regression": Regression,
}

// Classifier is an [Encoder] with a head that gives a logit for each label, to a text,
// to a pair of texts, or to each token. A [Predictor] runs one on strings.
type Classifier struct {
	Encoder *Encoder
	Dense   *Projection // on the first token, before Output; nil for [TokenLabels]
	Output  *Projection

	Task   Task
	Labels []string

	untyped bool // its tokenizer is set to give no type ids, so it was trained on pairs without them
}

// LoadClassifier loads an encoder, as [LoadEncoder] does, that transformers saved with a head
// for sequence classification or token classification. Cross-encoders that rerank are of the first kind.
func LoadClassifier(ctx context.Context, model string, opts ...LoadOption) (*Classifier, error) {
	return load(ctx, model, opts, func(files *modelFiles) (*Classifier, error) {
		c, err := readEncoderConfig(files)
		if err != nil {
			return nil, err
		}
		m := new(Classifier)
		if m.Labels, err = files.config.labels(); err != nil {
			return nil, err
		}
		if m.Task, err = c.task(len(m.Labels)); err != nil {
			return nil, err
		}
		return m, m.load(ctx, files, c, nil)
	})
}

func (c *encoderConfig) task(labels int) (Task, error) {
	advice := fmt.Sprintf("a classifier is a %[1]s%[2]s or a %[1]s%[3]s, and a model with no head needs fine-tuning first", c.family.class, forTexts, forTokens)
	if len(c.Architectures) == 0 {
		return 0, fmt.Errorf("%s has no architectures, which would tell the kind of head; %s", setting.ConfigFile, advice)
	}
	if err := c.checkClasses(advice, forTexts, forTokens); err != nil {
		return 0, err
	}
	task, stated := problemTypes[c.Problem]
	switch {
	case strings.HasSuffix(c.Architectures[0], forTokens):
		return TokenLabels, nil
	case !stated && c.Problem != "":
		return 0, setting.Refuse(setting.ConfigFile, "problem_type", c.Problem, "it must be "+setting.Choices(problemTypes))
	case labels == 1 && task == SingleLabel: // whose softmax would always be 1
		return MultiLabel, nil
	}
	return task, nil
}

// Head describes a head that is yet to be trained.
type Head struct {
	Task   Task
	Labels []string
	Seed   uint64 // of its first weights
}

// NewClassifier loads an encoder and gives it a new output layer, in place of any that it has.
// The Dense layer is new too, unless the model has one. New layers are float32 parameters, drawn
// as transformers draws them. The rest are frozen, unless the model is loaded [Trainable].
func NewClassifier(ctx context.Context, model string, head Head, opts ...LoadOption) (*Classifier, error) {
	if err := head.check(); err != nil {
		return nil, err
	}
	return load(ctx, model, opts, func(files *modelFiles) (*Classifier, error) {
		c, err := readEncoderConfig(files)
		if err != nil {
			return nil, err
		}
		if err := cmp.Or(
			c.checkClasses("a new head goes on a base model, a masked language model or a classifier", slices.Concat(headless, []string{forTexts, forTokens})...),
			setting.CheckPositive("initializer_range", c.InitialRange),
		); err != nil {
			return nil, err
		}
		m := &Classifier{Task: head.Task, Labels: slices.Clone(head.Labels)}
		return m, m.load(ctx, files, c, rand.New(rand.NewPCG(head.Seed, 0)))
	})
}

func (h Head) check() error {
	switch {
	case h.Task < SingleLabel || h.Task > TokenLabels:
		return fmt.Errorf("the head's task is %d, which is none of the constants of models.Task", h.Task)
	case len(h.Labels) == 0 || len(h.Labels) > maxLabels:
		return fmt.Errorf("the head has %d labels, and must have from 1 to %d", len(h.Labels), maxLabels)
	case len(h.Labels) == 1 && (h.Task == SingleLabel || h.Task == TokenLabels):
		return errors.New("the head has one label, and needs at least two to choose from")
	case len(slices.Compact(slices.Sorted(slices.Values(h.Labels)))) < len(h.Labels):
		return errors.New("the head has a label twice; give each once")
	}
	return nil
}

// load makes the layers. With a generator, it draws a new head.
func (m *Classifier) load(ctx context.Context, files *modelFiles, c encoderConfig, fresh *rand.Rand) error {
	t, err := files.tokenizer(ctx)
	if err != nil {
		return err
	}
	m.Encoder = &Encoder{Tokenizer: t, config: c, sentences: plainSentences(c.maxLength(), t.MaxLength())}
	m.Encoder.source = modelFolder{setting.ConfigFile: files.config.text}
	var inputs struct {
		Names []string `json:"model_input_names"`
	}
	if err := files.decodeOptional(ctx, "tokenizer_config.json", &inputs, nil); err != nil {
		return err
	}
	m.untyped = inputs.Names != nil && !slices.Contains(inputs.Names, "token_type_ids")
	l := files.newLoader(ctx, c.family.prefix)
	return l.run(func() error {
		m.Encoder.makeLayers(l)
		m.makeHead(l, fresh)
		return nil
	})
}

func (m *Classifier) makeHead(l *Loader, fresh *rand.Rand) {
	c, names := m.Encoder.config, m.Encoder.config.family.head
	layer := func(name, stored string, out int, keep bool) *Projection {
		if fresh == nil || keep && l.has(stored+".weight") {
			return l.linear(name, stored, c.Width, out, true)
		}
		weight := tensor.Normal(fresh, out, c.Width).Scale(c.InitialRange)
		return &Projection{Name: name, Weight: tensor.NewParam(weight), Bias: tensor.NewParam(tensor.Zeros(out))}
	}
	if fresh != nil {
		l.Skip(names.dense, names.output, tokenHead)
	}
	output := names.output
	switch {
	case m.Task == TokenLabels:
		output = tokenHead
	case names.pooler:
		m.Dense = layer(l.prefix+names.dense, l.stored(names.dense), c.Width, true)
	default:
		m.Dense = layer(names.dense, names.dense, c.Width, true)
	}
	m.Output = layer(output, output, len(m.Labels), false)
}

// Projections returns the linear layers of the encoder and then those of the head, in order.
func (m *Classifier) Projections() []*Projection { return layersIn[Projection](m) }

// Forward returns the logits [batch, labels], or for [TokenLabels] [batch, length, labels].
// For a gradient, the scope must say whether it is training, as for [nn.Dropout].
func (m *Classifier) Forward(s *tensor.Scope, b TextBatch, opts ...ForwardOption) *tensor.Tensor {
	x := m.Encoder.Hidden(s, b, opts...)
	if m.Task != TokenLabels {
		x = x.Select(1, 0)
	}
	return m.head(s, x)
}

// head maps the vectors of the tokens that are classified, [..., width], to [..., labels].
func (m *Classifier) head(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
	rate, layers := m.Encoder.config.headDropout(m.Task), m.Encoder.config.family.head
	if m.Dense != nil {
		if layers.dropsFirst {
			x = nn.Dropout(s, x, rate)
		}
		x = layers.activate(m.Dense.Forward(s, x))
	}
	return m.Output.Forward(s, nn.Dropout(s, x, rate))
}
