package models_test

import (
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/finetune"
	"github.com/reprise/reprise/models/lora"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// widened returns a tiny model with other sizes, which leave room for blocks, and
// with weights that 4 bits hold exactly: whole steps from −7 to 7, and a −8 in any
// 32 neighbours along a row or a column. Those that get 8 bits have a −127 instead.
func widened(t *testing.T, name string, more ...edit) string {
	wide := map[string]struct {
		config string
		sizes  map[int]int
	}{
		"llama": {`"hidden_size": 64, "intermediate_size": 24, "head_dim": 32`, map[int]int{16: 64, 32: 128}},
		"gpt2":  {`"n_embd": 96`, map[int]int{12: 96, 36: 288, 48: 384}},
		"bert":  {`"hidden_size": 32, "intermediate_size": 64`, map[int]int{16: 32, 24: 64}},
	}[name]
	rng := rand.New(rand.NewPCG(1, 2))
	return edited(t, name, append([]edit{configuring(wide.config), resaving(func(all tensors) {
		for _, name := range slices.Sorted(maps.Keys(all)) {
			v := all[name]
			shape, peak, step := v.Shape(), -8, 1.0/32
			for i, size := range shape {
				if wide.sizes[size] != 0 {
					shape[i] = wide.sizes[size]
				}
			}
			if shape[0] == 260 || shape[0] == 82 || strings.Contains(name, "v_proj") {
				peak, step = -127, 1.0/64
			}
			values, cols := make([]int32, tensor.Zeros(shape...).Len()), shape[len(shape)-1]
			for i := range values {
				if values[i] = rng.Int32N(15) - 7; (i/cols+i%cols)%32 == 0 {
					values[i] = int32(peak)
				}
			}
			value := tensor.From(values, shape...).Cast(v.DType()).Scale(step)
			if len(shape) == 1 && strings.HasSuffix(name, "weight") {
				value = value.AddScalar(1)
			}
			all[name] = tensor.NewVariable(value)
		}
	})}, more...)...)
}

func TestQuantizingChangesNoWeightThatFitsItsBits(t *testing.T) {
	llama, gpt2 := widened(t, "llama"), widened(t, "gpt2")
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		e, dirs := open(), []string{llama, gpt2}
		if e.Device().Software {
			dirs = dirs[:1] // it is slow to compile
		}
		for _, dir := range dirs {
			logits := func(e *engine.Engine, m *models.LM) []float32 {
				forward := engine.Compile(e, func(s *tensor.Scope, ids *tensor.Tensor) *tensor.Tensor { return m.Forward(s, ids) })
				got, err := forward.Call(t.Context(), tensor.From([]int32{3, 259, 0, 70}, 1, 4))
				require.NoError(t, err)
				return enginetest.Floats(t, got)
			}
			assert.InDeltaSlice(t, logits(enginetest.Open(t, "cpu"), loadLM(t, dir)), logits(e, loadLM(t, dir, models.Quantize(4), models.Float32Activations())), 1e-3)
		}
	})
}

func TestQuantizeGivesEachLayerTheBitsThatSuitIt(t *testing.T) {
	m := loadLM(t, widened(t, "llama"), models.Quantize(4))
	for _, p := range m.Projections() {
		in, out := p.Features()
		switch path.Ext(p.Name) {
		case ".down_proj":
			assert.Equal(t, []int{64, 24}, p.Weight.Shape())
			assert.Nil(t, p.Quantized)
		case ".v_proj":
			assert.Equal(t, []int{out, in / 4}, p.Quantized.Words.Shape())
		default:
			assert.Equal(t, []int{out, in / 8}, p.Quantized.Words.Shape())
			assert.Nil(t, p.Weight)
		}
	}
	assert.Equal(t, []int{260, 64 / 4}, m.Output.Quantized.Words.Shape(), "the output layer has 8 bits")
}

func TestQuantizeKeepsTiedWeightsTied(t *testing.T) {
	for dir, want := range map[string][]tensor.DType{
		widened(t, "llama", configuring(`"tie_word_embeddings": true`), storingHead("model.embed_tokens.weight", 1)): {tensor.Int32, tensor.BFloat16},
		widened(t, "gpt2"): {tensor.Float16},
		widened(t, "gpt2", configuring(`"tie_word_embeddings": false`), adding("lm_head.weight", 260, 96)): {tensor.Float16, tensor.Float16},
	} {
		var tables []tensor.DType
		for _, v := range nn.Variables(loadLM(t, dir, models.Quantize(8))) {
			if v.Shape()[0] == 260 {
				tables = append(tables, v.DType())
			}
		}
		assert.Equal(t, want, tables)
	}
}

func TestAQuantizedEncoderEmbedsAlike(t *testing.T) {
	e, dir := enginetest.Open(t, "cpu"), widened(t, "bert")
	var vectors [][]float32
	for _, bits := range []int{0, 8} {
		m, err := models.LoadEncoder(t.Context(), dir, models.Quantize(bits))
		require.NoError(t, err)
		assert.Equal(t, bits != 0, m.Tokens.Quantized != nil && m.Blocks[1].Down.Quantized != nil)
		got, err := models.NewEmbedder(e, m).Embed(t.Context(), []string{"a text"})
		require.NoError(t, err)
		vectors = append(vectors, got[0].Vector)
	}
	assert.InDeltaSlice(t, vectors[0], vectors[1], 0.03)
}

func TestActivationsMayBeRoundedOrKept(t *testing.T) {
	e, dir := enginetest.Open(t, "cpu"), widened(t, "llama")
	for _, tokens := range []int{1, 32} {
		ids := make([]int32, tokens)
		for i := range ids {
			ids[i] = int32(7 * i)
		}
		logits := func(opts ...models.LoadOption) []float32 {
			got, err := models.NewGenerator(e, loadLM(t, dir, opts...)).NewConversation().Feed(t.Context(), ids)
			require.NoError(t, err)
			return got
		}
		stored, rounded := logits(), logits(models.Quantize(4), models.RoundActivations())
		assert.InDeltaSlice(t, stored, logits(models.Quantize(4), models.Float32Activations()), 1e-3)
		assert.NotEqual(t, logits(models.Quantize(4), models.Float32Activations()), rounded)
		for _, got := range [][]float32{rounded, logits(models.Quantize(4)), logits(models.Float16MatMul())} {
			assert.InDeltaSlice(t, stored, got, 0.05*float64(slices.Max(stored)))
		}
	}

	_, err := models.LoadLM(t.Context(), dir, models.RoundActivations())
	assert.ErrorContains(t, err, "needs quantised weights")
	_, err = models.LoadLM(t.Context(), dir, models.Quantize(8), models.RoundActivations(), models.Float32Activations())
	assert.ErrorContains(t, err, "only one of those options")
}

func TestQuantizeSaysWhyItFails(t *testing.T) {
	spoiled := widened(t, "llama", resaving(func(all tensors) {
		all["model.layers.1.self_attn.v_proj.weight"] = tensor.NewVariable(tensor.Full(tensor.BFloat16, math.NaN(), 64, 64))
	}))
	for want, c := range map[string]struct {
		dir  string
		bits int
	}{
		"8 or 4 bits, not 16":                    {tiny("llama"), 16},
		"no layer's inputs are a multiple of 32": {tiny("gpt2"), 8},
		"layers.1.self_attn.v_proj: row 0":       {spoiled, 8},
	} {
		_, err := models.LoadLM(t.Context(), c.dir, models.Quantize(c.bits))
		assert.ErrorContains(t, err, want)
	}
}

func TestAnAdapterTrainsOnQuantizedWeights(t *testing.T) {
	model, dir := widened(t, "gpt2"), t.TempDir()
	var examples []finetune.Example
	for i := range 12 {
		examples = append(examples, finetune.Example{Text: strings.Repeat("ab", 4+i%4)})
	}
	e, settings := enginetest.Open(t, "cpu"), finetune.Settings{Steps: 20, Batch: 2, Rate: 1e-2}
	trained := loadLM(t, model, models.Quantize(4))
	r, err := finetune.Open(t.Context(), e, trained, examples, dir, settings)
	require.NoError(t, err)
	require.NoError(t, r.Train(t.Context(), nil))
	assert.Less(t, r.Status().After.HeldOut, r.Status().Before.HeldOut/2)
	r.Close()

	plain := loadLM(t, model)
	_, err = lora.Load(plain, dir)
	require.NoError(t, err)
	want := collect(models.NewGenerator(e, trained).Generate(t.Context(), "ab", greedy(4)))
	require.NoError(t, want.Err)
	assert.Equal(t, want, collect(models.NewGenerator(e, plain).Generate(t.Context(), "ab", greedy(4))))

	_, err = finetune.Open(t.Context(), e, loadLM(t, model, models.Quantize(8)), examples, dir, settings)
	assert.ErrorContains(t, err, "another model or quantisation")
}

// The text is Newton's Opticks, which comes with Go's source.
func TestRealPerplexitySurvivesQuantizing(t *testing.T) {
	needRealModels(t)
	const rows, length = 4, 512
	root, err := exec.CommandContext(t.Context(), "go", "env", "GOROOT").Output()
	require.NoError(t, err)
	text, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(root)), "src/testdata/Isaac.Newton-Opticks.txt"))
	require.NoError(t, err)
	prose := strings.Join(strings.Fields(string(text[20000:40000])), " ")

	for _, name := range []string{smolLM, gpt2} {
		t.Run(path.Base(name), func(t *testing.T) {
			perplexity := func(opts ...models.LoadOption) float64 {
				e, m := enginetest.Open(t, "cpu"), loadLM(t, name, opts...)
				defer e.Close()
				loss := engine.Compile(e, func(s *tensor.Scope, ids *tensor.Tensor) *tensor.Tensor {
					return nn.CrossEntropy(m.Forward(s, ids.Slice(0, 0, length).Unsqueeze(0)).Select(0, 0), ids.Slice(0, 1, length+1))
				})
				ids, total := m.Tokenizer.Encode(prose), 0.0
				for i := range rows {
					got, err := loss.Call(t.Context(), tensor.From(ids[i*length:][:length+1]))
					require.NoError(t, err)
					total += float64(enginetest.Floats(t, got)[0])
				}
				return math.Exp(total / rows)
			}
			stored := perplexity()
			t.Logf("perplexity %.3f as stored", stored)
			for bits, most := range map[int]float64{8: 1.01, 4: 1.2} { // of the weights' own loss
				exact, rounded := perplexity(models.Quantize(bits), models.Float32Activations()), perplexity(models.Quantize(bits), models.RoundActivations())
				t.Logf("%d bits: %.3f with float32 activations, %.3f (%+.2f%%) with rounded ones", bits, exact, rounded, 100*(rounded/exact-1))
				assert.Less(t, exact, most*stored)
				assert.InEpsilon(t, exact, rounded, 0.003)
			}
		})
	}
}
