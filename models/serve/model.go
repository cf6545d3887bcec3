package serve

import (
	"net/http"
	"slices"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/tokenizer"
)

// Model is a model with the name by which requests ask for it. [LM] and [Encoder] make one.
type Model struct {
	name      string
	language  *languageModel
	embedding *embeddingModel
}

type languageModel struct {
	tokenizer  *tokenizer.Tokenizer
	generator  *models.Generator
	defaults   models.GenerateOptions
	vocabulary int // the number of logits
	tokenBytes int // of the longest token
}

// LM is a language model that serves chat completions and completions, through a
// [models.Generator] with the options. Where a request is silent, it samples as the
// model's [models.LM.Defaults] say, or at a temperature of 1 if those fail or do not sample.
func LM(name string, e *engine.Engine, m *models.LM, opts ...models.GeneratorOption) Model {
	l := &languageModel{tokenizer: m.Tokenizer, generator: models.NewGenerator(e, m, opts...), defaults: models.GenerateOptions{Temperature: 1}}
	if advice, err := m.Defaults(); err == nil && advice.Temperature > 0 {
		l.defaults = advice
		l.defaults.MaxTokens, l.defaults.MaxLength = 0, 0
	}
	_, l.vocabulary = m.Output.Features()
	for id := range int32(m.Tokenizer.Size()) {
		token, _ := m.Tokenizer.Token(id)
		l.tokenBytes = max(l.tokenBytes, len(token))
	}
	return Model{name: name, language: l}
}

// mayFit reports whether so many bytes could be a prompt. It spares tokenizing megabytes to find that they cannot.
func (l *languageModel) mayFit(bytes int) bool { return bytes/l.tokenBytes <= l.generator.Capacity() }

type embeddingModel struct {
	*models.Encoder
	embedder *models.Embedder
}

// Encoder is a model that serves embeddings.
func Encoder(name string, e *engine.Engine, m *models.Encoder) Model {
	return Model{name: name, embedding: &embeddingModel{m, models.NewEmbedder(e, m)}}
}

// takeModel returns the model that a request names, or if it names none, the first of the right kind.
func (h *handler) takeModel(o *object, embeds bool) Model {
	var name string
	o.take("model", &name)
	suits := func(m Model) bool { return (m.embedding != nil) == embeds }
	i := slices.IndexFunc(h.models, func(m Model) bool { return m.name == name || name == "" && suits(m) })
	switch {
	case i >= 0 && suits(h.models[i]):
		return h.models[i]
	case i < 0 && name != "":
		o.reject(h.noModel(name))
	case embeds:
		o.invalid("model", "must be an embedding model; GET /v1/models lists those that are served")
	default:
		o.invalid("model", "must be a language model; GET /v1/models lists those that are served")
	}
	return Model{}
}

func (h *handler) noModel(name string) *apiError {
	var names []string
	for _, m := range h.models {
		names = append(names, m.name)
	}
	e := refuse(http.StatusNotFound, "model_not_found", "the model %.80q does not exist here; this server has %q", name, names)
	e.param = "model"
	return e
}

type modelJSON struct {
	ID        string `json:"id"`
	Object    string `json:"object"`
	Created   int64  `json:"created"`
	OwnedBy   string `json:"owned_by"`
	MaxLength int    `json:"max_model_len"`
}

func (h *handler) describeModel(m Model) modelJSON {
	d := modelJSON{ID: m.name, Object: "model", Created: h.created, OwnedBy: "reprise"}
	if m.language != nil {
		d.MaxLength = m.language.generator.Capacity()
	} else {
		d.MaxLength = m.embedding.MaxLength()
	}
	return d
}

func (h *handler) listModels(out *response) error {
	var list []modelJSON
	for _, m := range h.models {
		list = append(list, h.describeModel(m))
	}
	return out.send(http.StatusOK, map[string]any{"object": "list", "data": list})
}

func (h *handler) showModel(out *response, name string) error {
	i := slices.IndexFunc(h.models, func(m Model) bool { return m.name == name })
	if i < 0 {
		return h.noModel(name)
	}
	return out.send(http.StatusOK, h.describeModel(h.models[i]))
}
