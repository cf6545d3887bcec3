package speech

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/internal/seq2seq"
	"github.com/reprise/reprise/models/tokenizer"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// Model is a Whisper model. Its weights belong to the first engine that uses them.
type Model struct {
	layers     *whisper
	tokenizer  *tokenizer.Tokenizer
	config     config
	generation generationConfig
}

// Load loads a model whose model_type is whisper, from a folder or by a name on the
// Hugging Face hub such as "openai/whisper-tiny". The options are those of [models.LoadLM].
func Load(ctx context.Context, model string, opts ...models.LoadOption) (*Model, error) {
	m := new(Model)
	var err error
	m.layers, err = models.Load(ctx, model, func(l *models.Loader) (_ *whisper, err error) {
		if m.config, err = readConfig(l); err != nil {
			return nil, err
		}
		if m.generation, err = readGenerationConfig(l, m.config); err != nil {
			return nil, err
		}
		if m.tokenizer, err = l.Tokenizer(); err != nil {
			return nil, err
		}
		return newWhisper(l, m.config), nil
	}, opts...)
	if err != nil {
		return nil, err
	}
	// Weights that were stored in 16 bits are float32 only if that was asked for.
	if stored := cmp.Or(m.config.DType, m.config.FormerDType); stored != "float16" && stored != "bfloat16" {
		if err := m.layers.narrow(ctx); err != nil {
			return nil, fmt.Errorf("load %s: %w", model, err)
		}
	}
	return m, nil
}

// whisper is the model of Radford et al., "Robust Speech Recognition via Large-Scale Weak Supervision" (2022).
type whisper struct {
	Convolutions     [2]*nn.Conv1D
	SoundPositions   *tensor.Variable
	Encoder, Decoder *seq2seq.Stack

	Tokens, TextPositions *nn.Embedding
	Output                *models.Projection
}

// framesPerPosition is the second convolution's stride. A timestamp counts the encoder's positions.
const framesPerPosition = 2

// encoderInput has the arguments of [features], and the decoder's KV cache.
type encoderInput struct {
	LogMel, Peak, Frames *tensor.Tensor
	Source               []seq2seq.KV
}

// encode gives the decoder a window of sound to attend to.
func (w *whisper) encode(s *tensor.Scope, in encoderInput) (_ struct{}) {
	x := features(in.LogMel, in.Peak, in.Frames).Unsqueeze(0)
	for _, conv := range w.Convolutions {
		x = conv.Forward(s, x).GELU()
	}
	x = x.Transpose(1, 2).Add(w.SoundPositions.Get(s).Cast(x.DType()))
	w.Decoder.Remember(s, w.Encoder.Encode(s, x), in.Source)
	return
}

// decode returns the logits of the token after a step's last.
func (w *whisper) decode(s *tensor.Scope, step seq2seq.Step) *tensor.Tensor {
	x := w.Tokens.Forward(s, step.IDs).Add(w.TextPositions.Forward(s, step.Positions()))
	return w.Output.Forward(s, w.Decoder.Decode(s, x, step).Select(1, -1))
}

func newWhisper(l *models.Loader, c config) *whisper {
	const epsilon, kernel = 1e-5, 3
	encoder, decoder := "model.encoder.", "model.decoder."
	if l.Has("encoder.conv1.weight") { // it was saved as a WhisperModel
		encoder, decoder = "encoder.", "decoder."
	}
	convolution := func(name string, in, stride int) *nn.Conv1D {
		return &nn.Conv1D{
			Weight: l.Variable(name+".weight", c.Width, in, kernel), Bias: l.Variable(name+".bias", c.Width),
			Stride: stride, Padding: kernel / 2,
		}
	}
	attention := func(name string, heads int) *seq2seq.Attention {
		linear := func(part string) *models.Projection {
			return l.Linear(name+"."+part, c.Width, c.Width, part != "k_proj")
		}
		return &seq2seq.Attention{
			Norm:  l.LayerNorm(name+"_layer_norm", c.Width, epsilon),
			Query: linear("q_proj"), Key: linear("k_proj"), Value: linear("v_proj"), Out: linear("out_proj"),
			Heads: heads, HeadWidth: c.Width / heads, Scale: 1 / math.Sqrt(float64(c.Width/heads)),
		}
	}
	stack := func(name string, layers, heads, feedWidth int) *seq2seq.Stack {
		st := &seq2seq.Stack{Norm: l.LayerNorm(name+"layer_norm", c.Width, epsilon)}
		for i := range layers {
			at := fmt.Sprintf("%slayers.%d.", name, i)
			b := &seq2seq.Block{Self: attention(at+"self_attn", heads), Feed: &seq2seq.FeedForward{
				Norm: l.LayerNorm(at+"final_layer_norm", c.Width, epsilon), Activate: c.activation(),
				Up: l.Linear(at+"fc1", c.Width, feedWidth, true), Down: l.Linear(at+"fc2", feedWidth, c.Width, true),
			}}
			if name == decoder {
				b.Cross = attention(at+"encoder_attn", heads)
			}
			st.Blocks = append(st.Blocks, b)
		}
		return st
	}
	w := &whisper{
		Convolutions:   [2]*nn.Conv1D{convolution(encoder+"conv1", c.Bins, 1), convolution(encoder+"conv2", c.Width, framesPerPosition)},
		SoundPositions: l.Variable(encoder+"embed_positions.weight", c.SoundPositions, c.Width),
		Encoder:        stack(encoder, c.EncoderLayers, c.EncoderHeads, c.EncoderFeedWidth),
		Decoder:        stack(decoder, c.DecoderLayers, c.DecoderHeads, c.DecoderFeedWidth),
		TextPositions:  l.Embedding(decoder+"embed_positions", c.TextPositions, c.Width),
	}
	// Weights that are tied may be stored under either name.
	var table, output string
	if !c.Tied || l.Has(decoder+"embed_tokens.weight") {
		table = decoder + "embed_tokens"
	}
	if !c.Tied || l.Has("proj_out.weight") {
		output = "proj_out"
	}
	w.Tokens = l.Embedding(cmp.Or(table, output, decoder+"embed_tokens"), c.Vocabulary, c.Width)
	w.Output = l.Linear(cmp.Or(output, decoder+"embed_tokens"), c.Width, c.Vocabulary, false)
	return w
}
