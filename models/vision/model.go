package vision

import (
	"cmp"
	"context"

	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/internal/setting"
	"github.com/reprise/reprise/tensor"
)

// channels is those of a picture: red, green and blue.
const channels = 3

// Model is an image classifier. Its weights belong to the first engine that uses them.
type Model struct {
	Backbone Backbone
	Head     *models.Projection
	Labels   []string // one for each of the head's outputs

	// MultiLabel says that several labels may hold at once, so that a score is
	// a logit's sigmoid, and not its share of the softmax.
	MultiLabel bool

	preprocessor *preprocessor
}

// Backbone is a model without its head: a [*ResNet] or a [*ViT].
type Backbone interface {
	// Forward maps pixels [batch, 3, height, width] to features [batch, width].
	Forward(s *tensor.Scope, pixels *tensor.Tensor) *tensor.Tensor
}

// Forward maps pixels, as [Model.Preprocess] gives them, to logits [batch, labels].
// For a gradient, [tensor.Scope.WithTraining] must say how batch norm and dropout act.
func (m *Model) Forward(s *tensor.Scope, pixels *tensor.Tensor) *tensor.Tensor {
	return m.Head.Forward(s, m.Backbone.Forward(s, pixels))
}

// architecture is a kind of model.
type architecture struct {
	class     string // in transformers
	processor string // unless preprocessor_config.json names another
	newConfig func() backboneConfig
}

type backboneConfig interface {
	// read decodes and checks config.json.
	read(*models.Loader) error
	makeLayers(l *models.Loader, classes int) (Backbone, *models.Projection)
}

// architectures has them by model_type.
var architectures = map[string]architecture{
	"resnet": {"ResNetForImageClassification", convNextProcessor, func() backboneConfig { return new(resNetConfig) }},
	"vit":    {"ViTForImageClassification", vitProcessor, func() backboneConfig { return new(vitConfig) }},
}

// commonConfig is what every architecture's config.json has.
type commonConfig struct {
	Type    string   `json:"model_type"`
	Classes []string `json:"architectures"`
	Problem string   `json:"problem_type"`
}

// Load loads a classifier whose model_type is resnet or vit, from a folder or by its Hugging Face name.
func Load(ctx context.Context, model string, opts ...models.LoadOption) (*Model, error) {
	return models.Load(ctx, model, build, opts...)
}

func build(l *models.Loader) (*Model, error) {
	var common commonConfig
	a, err := common.read(l)
	if err != nil {
		return nil, err
	}
	config, m := a.newConfig(), new(Model)
	if err := config.read(l); err != nil {
		return nil, err
	}
	if m.Labels, err = l.Labels(); err != nil {
		return nil, err
	}
	m.MultiLabel = common.Problem == "multi_label_classification" || len(m.Labels) == 1
	if m.preprocessor, err = readPreprocessor(l, a.processor); err != nil {
		return nil, err
	}
	if vit, ok := config.(*vitConfig); ok {
		if err := vit.checkPictures(m.preprocessor.size); err != nil {
			return nil, err
		}
	}
	m.Backbone, m.Head = config.makeLayers(l, len(m.Labels))
	return m, nil
}

func (c *commonConfig) read(l *models.Loader) (architecture, error) {
	text, err := l.File(setting.ConfigFile)
	if err = cmp.Or(l.Config(c), err); err != nil {
		return architecture{}, err
	}
	a, ok := architectures[c.Type]
	if !ok {
		return a, setting.Refuse(setting.ConfigFile, "model_type", c.Type, "a model that classifies pictures must be "+setting.Choices(architectures))
	}
	for _, class := range c.Classes {
		if class != a.class {
			return a, setting.Refuse(setting.ConfigFile, "architectures", class, "it must be "+a.class)
		}
	}
	if c.Problem == "regression" {
		return a, setting.Refuse(setting.ConfigFile, "problem_type", c.Problem, "the model must be a classifier")
	}
	return a, setting.CheckFixed(setting.ConfigFile, text, setting.Fixed{"num_channels": float64(channels), "pruned_heads": map[string]any{}, "head_dim": nil})
}
