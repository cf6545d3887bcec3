// Package vision classifies pictures with pretrained ResNets and Vision Transformers.
package vision

import (
	"context"
	"encoding/json"

	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/tensor"
)

// channels is those of a picture: red, green and blue.
const channels = 3

// Model is an image classifier. Its weights belong to the first engine that uses them.
type Model struct {
	Backbone Backbone
	Head     *models.Projection
}

// Backbone is a model without its head.
type Backbone interface {
	// Forward maps pixels [batch, 3, height, width] to features [batch, width].
	Forward(s *tensor.Scope, pixels *tensor.Tensor) *tensor.Tensor
}

// Forward maps pixels [batch, 3, height, width] to logits [batch, labels].
func (m *Model) Forward(s *tensor.Scope, pixels *tensor.Tensor) *tensor.Tensor {
	return m.Head.Forward(s, m.Backbone.Forward(s, pixels))
}

// Load loads a ResNet from a folder or by its Hugging Face name.
func Load(ctx context.Context, model string, opts ...models.LoadOption) (*Model, error) {
	return models.Load(ctx, model, func(l *models.Loader) (*Model, error) {
		var labels struct {
			Names map[string]json.RawMessage `json:"id2label"`
		}
		if err := l.Config(&labels); err != nil {
			return nil, err
		}
		var c resNetConfig
		if err := c.read(l); err != nil {
			return nil, err
		}
		m := new(Model)
		m.Backbone, m.Head = c.makeLayers(l, len(labels.Names))
		return m, nil
	}, opts...)
}
