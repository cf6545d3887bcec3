package stories_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/finetune"
	"github.com/reprise/reprise/models/lora"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/weights"
	"github.com/reprise/reprise/tensor"
)

// heron is a decoder that is unlike those in package models. Its positions are ALiBi's
// biases, its heads share one key, its attention has a sliding window and a soft cap,
// and that and its MLP run side by side.
type heron struct {
	Tokens *nn.Embedding
	Blocks []*heronBlock
	Norm   *nn.RMSNorm

	config heronConfig
}

type heronConfig struct {
	Vocabulary, Width, Layers, Heads int
}

type heronBlock struct {
	Norm                 *nn.RMSNorm
	Q, KV, Out, Up, Down *models.Projection
	Slopes               *tensor.Variable // [heads]
}

// heronGain is a Go value that the architecture depends on, and that no model shows.
var heronGain = 1.0

func init() {
	models.Register("heron", models.Architecture{Prefix: "body.", Load: func(l *models.Loader) (*models.LM, error) {
		c := heronConfig{Heads: 4}
		if err := l.Config(&c); err != nil {
			return nil, err
		}
		embedding, output := l.Vocabulary("tokens", c.Vocabulary, c.Width, true)
		m := &heron{Tokens: embedding, Norm: l.RMSNorm("norm", c.Width, 1e-5), config: c}
		for i := range c.Layers {
			at := fmt.Sprintf("%d.", i)
			m.Blocks = append(m.Blocks, &heronBlock{
				Norm:   l.RMSNorm(at+"norm", c.Width, 1e-5),
				Q:      l.Linear(at+"q", c.Width, c.Width, false),
				KV:     l.Linear(at+"kv", c.Width, 2*c.Width/c.Heads, false),
				Out:    l.Linear(at+"out", c.Width, c.Width, false),
				Up:     l.Linear(at+"up", c.Width, 2*c.Width, true),
				Down:   l.Linear(at+"down", 2*c.Width, c.Width, false),
				Slopes: l.Variable(at+"slopes", c.Heads),
			})
		}
		return &models.LM{Decoder: m, Output: output}, nil
	}})
}

func (m *heron) Sizes() models.DecoderSizes {
	return models.DecoderSizes{MaxLength: 32, Layers: m.config.Layers, KeyHeads: 1, HeadWidth: m.config.Width / m.config.Heads}
}

func (m *heron) Forward(s *tensor.Scope, ids *tensor.Tensor, p *models.Pass) *tensor.Tensor {
	x := m.Tokens.Forward(s, ids).Scale(heronGain)
	for _, b := range m.Blocks {
		x = p.Block(s, x, b.Forward)
	}
	return m.Norm.Forward(s, x)
}

func (b *heronBlock) Forward(s *tensor.Scope, x *tensor.Tensor, p *models.Pass) *tensor.Tensor {
	batch, length, slopes := x.Dim(0), x.Dim(1), b.Slopes.Get(s).Reshape(-1, 1, 1)
	project := p.Normalize(s, b.Norm, x)
	q := project(b.Q).Reshape(batch, length, slopes.Dim(0), -1).Transpose(1, 2)
	kv := project(b.KV).Unsqueeze(1).Chunk(3, 2)
	distance := p.Positions().Reshape(-1, 1, length, 1).Sub(p.KeyPositions()).Cast(tensor.Float32)
	attended := p.Attend(s, q, kv[0], kv[1], nn.ScoreBias(distance.Mul(slopes).Neg()), nn.SlidingWindow(4), nn.SoftCap(5))
	return x.Add(b.Out.Forward(s, attended.Transpose(1, 2).Flatten(2))).Add(b.Down.Forward(s, project(b.Up).GELU()))
}

// writeHeron saves a model with random weights, whose tokens are the letters from a to h.
func writeHeron(t *testing.T) string {
	rng, dir := rand.New(rand.NewPCG(1, 2)), t.TempDir()
	all := map[string]*tensor.Variable{}
	put := func(name string, value *tensor.Tensor) { all["body."+name] = tensor.NewVariable(value) }
	matrix := func(name string, rows, columns int) {
		put(name+".weight", tensor.Normal(rng, rows, columns).Scale(1/math.Sqrt(float64(columns))))
	}
	matrix("tokens", 8, 32)
	put("norm.weight", tensor.Ones(32))
	for _, at := range []string{"0.", "1."} {
		put(at+"norm.weight", tensor.Normal(rng, 32).Scale(0.1).AddScalar(1))
		matrix(at+"q", 32, 32)
		matrix(at+"kv", 16, 32)
		matrix(at+"out", 32, 32)
		matrix(at+"up", 64, 32)
		matrix(at+"down", 32, 64)
		put(at+"up.bias", tensor.Normal(rng, 64))
		put(at+"slopes", tensor.From([]float32{1, 0.5, 0.25, 0.125}))
	}
	require.NoError(t, weights.Save(filepath.Join(dir, "model.safetensors"), all))
	for name, text := range map[string]string{
		"config.json": `{"model_type": "heron", "vocabulary": 8, "width": 32, "layers": 2}`,
		"tokenizer.json": `{"decoder": {"type": "Fuse"}, "model": {"type": "BPE", "merges": [],
			"vocab": {"a": 0, "b": 1, "c": 2, "d": 3, "e": 4, "f": 5, "g": 6, "h": 7}}}`,
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return dir
}

func loadHeron(t *testing.T, dir string, opts ...models.LoadOption) *models.LM {
	m, err := models.LoadLM(t.Context(), dir, opts...)
	require.NoError(t, err)
	return m
}

func openCPU(t *testing.T) *engine.Engine {
	e, err := engine.Open(engine.Device("cpu"))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, e.Close()) })
	return e
}

// uncachedLogits returns the logits after each token, from one pass with no KV cache.
func uncachedLogits(t *testing.T, e *engine.Engine, m *models.LM, ids []int32) [][]float32 {
	forward := engine.Compile(e, func(s *tensor.Scope, ids *tensor.Tensor) *tensor.Tensor { return m.Forward(s, ids) })
	logits, err := forward.Call(t.Context(), tensor.From(ids, 1, -1))
	require.NoError(t, err)
	values, err := tensor.Values[float32](logits)
	require.NoError(t, err)
	return slices.Collect(slices.Chunk(values, logits.Dim(2)))
}

func TestANewArchitectureGeneratesAsItsForwardPassDoes(t *testing.T) {
	e, dir := openCPU(t), writeHeron(t)
	ids := []int32{3, 1, 4, 1, 5, 2, 6, 5, 3, 5, 0, 7}
	stored := uncachedLogits(t, e, loadHeron(t, dir), ids)
	for _, bits := range []int{0, 8} {
		m := loadHeron(t, dir, models.Quantize(bits), models.Float32Activations()) // and so a float32 KV cache
		require.Len(t, m.Projections(), 10)
		for _, p := range append(m.Projections(), m.Output) {
			assert.Equal(t, bits != 0, p.Quantized != nil, p.Name)
		}
		assert.Equal(t, m.Output.Quantized, m.Decoder.(*heron).Tokens.Quantized)
		want := uncachedLogits(t, e, m, ids)
		assert.InDeltaSlice(t, slices.Concat(stored...), slices.Concat(want...), 0.1)

		conversation, fed := models.NewGenerator(e, m).NewConversation(), 0
		for _, end := range []int{5, 6, 7, 10, 11, 12} { // prefill and decode, in turns
			got, err := conversation.Feed(t.Context(), ids[fed:end])
			require.NoError(t, err)
			assert.InDeltaSlice(t, want[end-1], got, 1e-4, "%d bits, %d tokens", bits, end)
			fed = end
		}
	}
}

var heronExamples = slices.Repeat([]finetune.Example{{Text: "abcdefghabcdefgh"}, {Text: "efghabcdefghabcd"}}, 4)

func TestANewArchitectureLearnsWithALoRAAdapter(t *testing.T) {
	e, dir, out := openCPU(t), writeHeron(t), t.TempDir()
	continued := func(m *models.LM) string {
		var text strings.Builder
		for token, err := range models.NewGenerator(e, m).Generate(t.Context(), "abc", models.GenerateOptions{MaxTokens: 8}) {
			require.NoError(t, err)
			text.WriteString(token.Text)
		}
		return text.String()
	}
	trained := loadHeron(t, dir)
	run, err := finetune.Open(t.Context(), e, trained, heronExamples, out, finetune.Settings{Steps: 30, Batch: 2, Rate: 1e-2})
	require.NoError(t, err)
	require.NoError(t, run.Train(t.Context(), nil))
	require.NoError(t, run.Close())
	assert.Less(t, run.Status().After.HeldOut, run.Status().Before.HeldOut/4)
	assert.Equal(t, "defghabc", continued(trained))

	loaded := loadHeron(t, dir)
	assert.NotEqual(t, "defghabc", continued(loaded))
	adapter, err := lora.Load(loaded, out)
	require.NoError(t, err)
	assert.Contains(t, adapter.Layers, "body.1.kv")
	ids := []int32{7, 0, 3}
	assert.Equal(t, uncachedLogits(t, e, trained, ids), uncachedLogits(t, e, loaded, ids))
}

func TestANewArchitectureIsTracedAgain(t *testing.T) {
	e, dir := openCPU(t), writeHeron(t)
	t.Cleanup(func() { heronGain = 1 })

	conversation := models.NewGenerator(e, loadHeron(t, dir)).NewConversation()
	_, err := conversation.Feed(t.Context(), []int32{1})
	require.NoError(t, err)
	heronGain++
	_, err = conversation.Feed(t.Context(), []int32{2})
	assert.ErrorContains(t, err, "architecture_test.go")

	run, err := finetune.Open(t.Context(), e, loadHeron(t, dir), heronExamples, t.TempDir(), finetune.Settings{Steps: 2, Batch: 2})
	require.NoError(t, err)
	defer run.Close()
	assert.ErrorContains(t, run.Train(t.Context(), func(float64, int) { heronGain++ }), "architecture_test.go")
	assert.Equal(t, 1, run.Status().Steps)
}
