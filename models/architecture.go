package models

import (
	"cmp"
	"errors"
	"fmt"
	"sync"

	"github.com/reprise/reprise/models/internal/setting"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// Architecture is a kind of language model that [LoadLM] can load, once it has
// been given to [Register].
type Architecture struct {
	// Load reads the configuration and makes the layers. It returns an [LM] with its
	// Decoder and its Output; LoadLM adds the rest.
	Load func(*Loader) (*LM, error)

	// Prefix is what transformers puts before the names of the decoder's tensors,
	// such as "model.". A file may have them with or without it.
	Prefix string

	// Classes, unless it is empty, has all that config.json may list as its
	// "architectures". That refuses a model with another head, such as a classifier.
	Classes []string

	// Float16Vocabulary makes [Quantize] give the token embedding and the output
	// layer 16 bits, for a model that 8 bits there would harm.
	Float16Vocabulary bool
}

// Decoder is the layers of a language model, from the token embedding to the last
// norm. Its layers must be in exported fields, where [nn.Variables], [Quantize]
// and [LM.Projections] find them. To run one, use [LM.Hidden].
type Decoder interface {
	// Forward maps ids [batch, length] to [batch, length, width]. It takes the
	// tokens' positions from the pass, and mixes tokens only by [Pass.Attend].
	Forward(s *tensor.Scope, ids *tensor.Tensor, p *Pass) *tensor.Tensor

	// Sizes returns what is needed to make its KV cache.
	Sizes() DecoderSizes
}

// DecoderSizes is the shape of a [Decoder]'s KV cache.
type DecoderSizes struct {
	MaxLength int // the most tokens that it can see at once
	Layers    int // how many times Forward calls [Pass.Attend]
	KeyHeads  int // the heads of keys, and of values, in each call
	HeadWidth int // of a key, and of a value
}

var registry = struct {
	sync.Mutex
	byType map[string]Architecture
}{byType: make(map[string]Architecture)}

// Register makes [LoadLM] use an architecture for the models whose config.json has
// a model_type. Call it from an init function. It panics if the type is taken, or
// if the architecture has no Load.
func Register(modelType string, a Architecture) {
	registry.Lock()
	defer registry.Unlock()
	if _, taken := registry.byType[modelType]; taken {
		panic(fmt.Sprintf("models.Register: the model_type %q is already registered", modelType))
	}
	if modelType == "" || a.Load == nil {
		panic(fmt.Sprintf("models.Register(%q): an architecture needs a model_type and a Load", modelType))
	}
	registry.byType[modelType] = a
}

func architectureOf(modelType string) (Architecture, error) {
	registry.Lock()
	defer registry.Unlock()
	a, ok := registry.byType[modelType]
	if !ok && modelType == t5Type {
		return a, ErrSeq2Seq
	} else if !ok {
		return a, setting.Refuse(setting.ConfigFile, "model_type", modelType, "a language model must be "+setting.Choices(registry.byType))
	}
	return a, nil
}

// load calls Load, and checks what it returns.
func (a Architecture) load(l *Loader) (*LM, error) {
	m, err := a.Load(l)
	if err != nil {
		return nil, err
	}
	if m == nil || m.Decoder == nil || m.Output == nil {
		return nil, errors.New("the architecture's Load must return an LM with a Decoder and an Output")
	}
	nn.Variables(m) // panics at a layer in a field that is not exported
	sizes := m.Decoder.Sizes()
	return m, cmp.Or(
		setting.CheckSize("the decoder's MaxLength", sizes.MaxLength, setting.MaxPositions),
		setting.CheckSize("the decoder's Layers", sizes.Layers, setting.MaxLayers),
		setting.CheckSize("the decoder's KeyHeads", sizes.KeyHeads, setting.MaxWidth),
		setting.CheckSize("the decoder's HeadWidth", sizes.HeadWidth, setting.MaxWidth),
	)
}
