//go:build linux && !novulkan

package vulkan_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/gpt"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/tensor"
)

var (
	smallGPT = gpt.Config{Tokens: 256, Length: 64, Width: 128, Layers: 4, Heads: 4}

	// largeGPT has one layer of GPT-2's twelve, and a vocabulary that is as odd but quicker to fill.
	largeGPT = gpt.Config{Tokens: 4177, Length: 512, Width: 768, Layers: 1, Heads: 12}
)

// workloads are the benchmark's, and attention at the other usual widths of a head.
var workloads = []struct {
	name    string
	compile func(*testing.T, *engine.Engine)
}{
	{"gpt", training(smallGPT, 16)},
	{"gpt-mixed", training(smallGPT, 16, engine.MixedPrecision())},
	{"gpt-large", training(largeGPT, 8)},
	{"gpt-large-mixed", training(largeGPT, 8, engine.MixedPrecision())},
	{"decode-bf16", feeding(1)},
	{"decode-float32", feeding(1, models.Float32())},
	{"decode-8-bit", feeding(1, models.Quantize(8))},
	{"decode-4-bit", feeding(1, models.Quantize(4))},
	{"prefill", feeding(256)},
	{"prefill-4-bit", feeding(256, models.Quantize(4))},
	{"prefill-integer", feeding(256, models.Quantize(4), models.RoundActivations())}, // some layers have 8 bits
	{"attention-32", attending(32)},
	{"attention-64", attending(64)},
	{"attention-128", attending(128)},
	{"attention-256", attending(256)},
}

// training compiles a step of AdamW.
func training(c gpt.Config, batch int, opts ...engine.FuncOption) func(*testing.T, *engine.Engine) {
	return func(t *testing.T, eng *engine.Engine) {
		model := gpt.New(rand.New(rand.NewPCG(0, 0)), c)
		optimizer := optim.NewAdamW(nn.Params(model), 1e-3)
		step := engine.Compile(eng, func(s *tensor.Scope, text *tensor.Tensor) *tensor.Tensor {
			loss := model.Loss(s, text)
			optimizer.Minimize(s, loss)
			return loss
		}, opts...)
		_, err := step.Prepare(t.Context(), tensor.Full(tensor.Int32, 0, batch, c.Length+1))
		require.NoError(t, err)
	}
}

// attending compiles attention with a mask and grouped heads, and its gradient:
// for many queries, and for one.
func attending(width int) func(*testing.T, *engine.Engine) {
	return func(t *testing.T, eng *engine.Engine) {
		type input struct{ Q, K, V, Mask *tensor.Tensor }
		attend := func(in input) *tensor.Tensor { return nn.Attention(in.Q, in.K, in.V, nn.Causal(), nn.Mask(in.Mask)) }
		shaped := func(queries int) input {
			keys := tensor.Zeros(2, 4, 1000, width)
			return input{tensor.Zeros(2, 16, queries, width), keys, tensor.Zeros(keys.Shape()...), tensor.Full(tensor.Bool, 1, queries, 1000)}
		}
		_, err := engine.Compile(eng, func(_ *tensor.Scope, in input) []*tensor.Tensor {
			return tensor.Grad(attend(in).Sum(), in.Q, in.K, in.V)
		}).Prepare(t.Context(), shaped(1000))
		require.NoError(t, err)
		_, err = engine.Compile(eng, func(_ *tensor.Scope, in input) *tensor.Tensor { return attend(in) }).Prepare(t.Context(), shaped(1))
		require.NoError(t, err)
	}
}

// feeding compiles the step in which SmolLM2 reads so many tokens.
func feeding(tokens int, opts ...models.LoadOption) func(*testing.T, *engine.Engine) {
	return func(t *testing.T, eng *engine.Engine) {
		model, err := models.LoadLM(t.Context(), blankSmolLM(t), opts...)
		require.NoError(t, err)
		_, err = models.NewGenerator(eng, model).NewConversation().Feed(t.Context(), make([]int32, tokens))
		require.NoError(t, err)
	}
}

// blankSmolLM returns a folder with SmolLM2-135M's shapes and weights of zero. It
// has two layers, since the last differs from the rest.
func blankSmolLM(t *testing.T) string {
	const layers, vocabulary, width, keyWidth, feedWidth = 2, 49152, 576, 192, 1536
	dir := t.TempDir()
	write := func(name string, data []byte) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, 0o666))
	}
	write("config.json", fmt.Appendf(nil, `{"model_type": "llama", "num_hidden_layers": %d, "vocab_size": %d,
		"hidden_size": %d, "intermediate_size": %d, "num_attention_heads": 9, "num_key_value_heads": 3,
		"max_position_embeddings": 8192, "rms_norm_eps": 1e-5, "rope_theta": 100000, "tie_word_embeddings": true}`,
		layers, vocabulary, width, feedWidth))
	tokenizer, err := os.ReadFile("../../models/testdata/llama/tokenizer.json")
	require.NoError(t, err)
	write("tokenizer.json", tokenizer)

	entries, end := map[string]any{}, 0
	add := func(name string, shape ...int) {
		start, bytes := end, 2
		for _, size := range shape {
			bytes *= size
		}
		end += bytes
		entries["model."+name+".weight"] = map[string]any{"dtype": "BF16", "shape": shape, "data_offsets": []int{start, end}}
	}
	add("embed_tokens", vocabulary, width)
	add("norm", width)
	for i := range layers {
		at := fmt.Sprintf("layers.%d.", i)
		add(at+"input_layernorm", width)
		add(at+"self_attn.q_proj", width, width)
		add(at+"self_attn.k_proj", keyWidth, width)
		add(at+"self_attn.v_proj", keyWidth, width)
		add(at+"self_attn.o_proj", width, width)
		add(at+"post_attention_layernorm", width)
		add(at+"mlp.gate_proj", feedWidth, width)
		add(at+"mlp.up_proj", feedWidth, width)
		add(at+"mlp.down_proj", width, feedWidth)
	}
	header, err := json.Marshal(entries)
	require.NoError(t, err)
	write("model.safetensors", append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...))
	require.NoError(t, os.Truncate(filepath.Join(dir, "model.safetensors"), int64(8+len(header)+end)))
	return dir
}
