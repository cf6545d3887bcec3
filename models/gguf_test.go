package models_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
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
	"github.com/reprise/reprise/models/internal/gguf"
	"github.com/reprise/reprise/models/internal/gguf/gguftest"
	"github.com/reprise/reprise/models/lora"
	"github.com/reprise/reprise/models/tokenizer"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/weights"
	"github.com/reprise/reprise/tensor"
)

// tinyGGUF returns the path of a file that reference/ggufs.py writes.
func tinyGGUF(name string) string { return filepath.Join("testdata", "gguf", name+".gguf") }

// convertedLlama is the tiny Llama, in two parts.
var convertedLlama = tinyGGUF("converted-00001-of-00002")

func lastLogits(t *testing.T, e *engine.Engine, m *models.LM, prompt string) []float32 {
	t.Helper()
	logits, err := engine.Compile(e, func(s *tensor.Scope, ids *tensor.Tensor) *tensor.Tensor {
		return m.Forward(s, ids).Select(1, ids.Dim(1)-1)
	}).Call(t.Context(), tensor.From(m.Tokenizer.Encode(prompt), 1, -1))
	require.NoError(t, err)
	return enginetest.Floats(t, logits)
}

func TestGGUFsTypesDecodeExactly(t *testing.T) {
	all := gguftest.Read(t, tinyGGUF("types"), nil).Tensors
	require.Len(t, all, 2*12)
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		e := open()
		for name, stored := range all {
			if !stored.Type.Quantized() {
				continue
			}
			q, err := nn.ReadQuantized(stored.Type.String(), stored.Shape[0], stored.Shape[1], bytes.NewReader(stored.Data), nil)
			require.NoError(t, err)
			got, err := engine.Compile(e, func(s *tensor.Scope, _ struct{}) *tensor.Tensor { return q.Get(s) }).Call(t.Context(), struct{}{})
			require.NoError(t, err)
			want := make([]float32, got.Len())
			_, err = binary.Decode(all[name+".decoded"].Data, binary.LittleEndian, want)
			require.NoError(t, err)
			assert.Equal(t, want, enginetest.Floats(t, got), name)
			assert.LessOrEqual(t, float64(variableBytes(q)), 1.06*float64(len(stored.Data)), name)
		}
	})
}

func variableBytes(model any) (size int) {
	for _, v := range nn.Variables(model) {
		size += tensor.Zeros(v.Shape()...).Len() * v.DType().Size()
	}
	return size
}

func TestGGUFArchitecturesMatchLlamaCpp(t *testing.T) {
	want := readJSON[struct {
		Models map[string]struct {
			Prompt string
			Logits []float32
		}
	}](t, "testdata/gguf/expected.json").Models
	require.Len(t, want, 8)
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		e := open()
		for _, name := range slices.Sorted(maps.Keys(want)) {
			if e.Device().Spec != "cpu" && name != "llama" && os.Getenv("REPRISE_TEST_LONG") != "1" {
				continue // each costs its shaders
			}
			t.Run(name, func(t *testing.T) {
				tolerance := tinyTolerance
				if strings.HasPrefix(name, "g") {
					tolerance = 5e-3 // llama.cpp looks GELU up in a table of float16
				}
				got := lastLogits(t, e, loadLM(t, tinyGGUF(name), models.Float32Activations()), want[name].Prompt)
				assert.InDeltaSlice(t, want[name].Logits, got, tolerance)
			})
		}
	})
}

func TestAConvertedModelMatchesTransformers(t *testing.T) {
	e := enginetest.Open(t, "cpu")
	for _, opts := range [][]models.LoadOption{nil, {models.Float32()}} {
		m := loadLM(t, convertedLlama, opts...)
		assert.Equal(t, "llama", m.Type())
		for _, c := range casesOf(t, "llama") {
			checkLogits(t, e, m, c, tinyTolerance)
		}
		chat := casesOf(t, "llama")[2]
		require.True(t, chat.Chat)
		ids, err := m.Tokenizer.EncodeChat([]tokenizer.Message{{Role: "user", Content: chat.Prompt}}, tokenizer.ChatOptions{GenerationPrompt: true})
		require.NoError(t, err)
		assert.Equal(t, chat.IDs, ids)
	}
}

func trainAdapter(t *testing.T, e *engine.Engine, m *models.LM) (dir string) {
	var examples []finetune.Example
	for i := range 12 {
		examples = append(examples, finetune.Example{Text: strings.Repeat("ab", 4+i%4)})
	}
	dir = t.TempDir()
	r, err := finetune.Open(t.Context(), e, m, examples, dir, finetune.Settings{Steps: 20, Batch: 2, Rate: 1e-2})
	require.NoError(t, err)
	defer r.Close()
	require.NoError(t, r.Train(t.Context(), nil))
	assert.Less(t, r.Status().After.HeldOut, 0.7*r.Status().Before.HeldOut)
	return dir
}

func TestAnAdapterTrainsOnAQuantizedGGUF(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		e, m := open(), loadLM(t, tinyGGUF("llama"))
		if e.Device().Spec != "cpu" && os.Getenv("REPRISE_TEST_LONG") != "1" {
			t.Skip("set REPRISE_TEST_LONG=1 to compile its shaders")
		}
		assert.Equal(t, "Q4_1", m.Projections()[2].Quantized.Format)
		trainAdapter(t, e, m)
	})
}

func TestAnAdapterIsTheSameForGGUFAndSafetensors(t *testing.T) {
	e, trained, other := enginetest.Open(t, "cpu"), loadLM(t, convertedLlama), loadLM(t, tiny("llama"))
	_, err := lora.Load(other, trainAdapter(t, e, trained))
	require.NoError(t, err)
	assert.InDeltaSlice(t, lastLogits(t, e, trained, "ababa"), lastLogits(t, e, other, "ababa"), tinyTolerance)
}

func TestAGGUFSaysHowToGenerate(t *testing.T) {
	m := loadLM(t, gguftest.Read(t, tinyGGUF("llama"), gguftest.Keys{
		"tokenizer.ggml.eos_token_id": uint32(1), "tokenizer.ggml.eot_token_id": uint32(2), "tokenizer.ggml.eom_token_id": uint32(3),
		"general.sampling.temp": float32(0.6), "general.sampling.top_k": int32(20), "general.sampling.top_p": float32(0.95),
	}).Write(t))
	end, _ := m.Tokenizer.ID("<|end|>")
	assert.Equal(t, []int32{1, 2, 3, end}, m.StopTokens())
	got, err := m.Defaults()
	require.NoError(t, err)
	assert.Equal(t, models.GenerateOptions{Temperature: 0.6, TopK: 20, TopP: 0.95}, got)
}

// The keys are those that llama.cpp reads into its sampler.
func TestSamplingThatIsNotImplementedIsRefusedByName(t *testing.T) {
	for want, advice := range map[string]gguftest.Keys{
		"":                       {"mirostat": int32(0), "mirostat_tau": float32(5), "xtc_threshold": float32(0.1), "penalty_last_n": int32(64)},
		"mirostat is 2":          {"mirostat": int32(2)},
		"xtc_probability is 0.5": {"xtc_probability": float32(0.5)},
		`sequence is "top_k"`:    {"sequence": "top_k"},
		"penalty_last_n is 0":    {"penalty_repeat": float32(1.1), "penalty_last_n": int32(0)},
	} {
		file := gguftest.Read(t, tinyGGUF("llama"), nil)
		for key, value := range advice {
			file.Keys["general.sampling."+key] = value
		}
		if _, err := loadLM(t, file.Write(t)).Defaults(); want == "" {
			assert.NoError(t, err)
		} else {
			assert.ErrorContains(t, err, "general.sampling."+want)
			assert.ErrorIs(t, err, errors.ErrUnsupported)
		}
	}
}

func TestAWindowOfZeroIsNone(t *testing.T) {
	e := enginetest.Open(t, "cpu")
	logits := func(name string, keys gguftest.Keys) []float32 {
		return lastLogits(t, e, loadLM(t, gguftest.Read(t, tinyGGUF(name), keys).Write(t), models.Float32Activations()), "longer than a window")
	}
	for name, none := range map[string]gguftest.Keys{
		"phi3":   {"phi3.attention.sliding_window": uint32(500)},
		"gemma3": {"gemma3.attention.sliding_window_pattern": uint32(1)},
	} {
		got := logits(name, gguftest.Keys{name + ".attention.sliding_window": uint32(0)})
		assert.InDeltaSlice(t, logits(name, none), got, tinyTolerance)
		assert.NotEqual(t, logits(name, gguftest.Keys{name + ".attention.sliding_window": uint32(3)}), got)
	}
}

func TestALongContextTakesAGGUFsLongFactors(t *testing.T) {
	e, swapped := enginetest.Open(t, "cpu"), gguftest.Read(t, tinyGGUF("phi3"), nil)
	swapped.Tensors["rope_factors_short.weight"] = swapped.Tensors["rope_factors_long.weight"]
	short, long := loadLM(t, tinyGGUF("phi3")), loadLM(t, tinyGGUF("phi3"), models.ContextLength(513))
	assert.Equal(t, []int{512, 513}, []int{short.MaxLength(), long.MaxLength()})
	got := lastLogits(t, e, long, "a text")
	assert.Equal(t, lastLogits(t, e, loadLM(t, swapped.Write(t)), "a text"), got)
	assert.NotEqual(t, lastLogits(t, e, short, "a text"), got)
}

func TestKeysThatChangeNothingPass(t *testing.T) {
	keys := gguftest.Keys{"qwen2.rope.scaling.yarn_ext_factor": float32(1), "qwen2.attention.layer_norm_epsilon": float32(1e-5)}
	loadLM(t, gguftest.Read(t, tinyGGUF("qwen2"), keys).Write(t))

	keys["qwen2.rope.scaling.yarn_ext_factor"] = float32(0) // which does not switch this off
	_, err := models.LoadLM(t.Context(), gguftest.Read(t, tinyGGUF("qwen2"), keys).Write(t))
	assert.ErrorContains(t, err, "yarn_ext_factor is 0")
}

func TestAModelFromGGUFIsSavedAndExported(t *testing.T) {
	e, m, dir := enginetest.Open(t, "cpu"), loadLM(t, tinyGGUF("llama")), t.TempDir()
	ids := tensor.From(m.Tokenizer.Encode("ababa"), 1, -1)
	forward := engine.Compile(e, func(s *tensor.Scope, ids *tensor.Tensor) *tensor.Tensor { return m.Forward(s, ids).Select(1, 4) })
	require.NoError(t, weights.Save(filepath.Join(dir, "m.safetensors"), m))
	require.NoError(t, engine.Export(t.Context(), filepath.Join(dir, "m.reprise"), m, forward.Entry("forward", ids)))
	want := lastLogits(t, e, m, "ababa")

	blank := gguftest.Read(t, tinyGGUF("llama"), nil)
	for _, stored := range blank.Tensors {
		clear(stored.Data)
	}
	other := loadLM(t, blank.Write(t))
	require.NoError(t, weights.Load(filepath.Join(dir, "m.safetensors"), other))
	assert.Equal(t, want, lastLogits(t, e, other, "ababa"))

	const q40, iq4NL = 2, 20 // whose blocks have one size
	for name, stored := range blank.Tensors {
		if stored.Type == q40 {
			blank.Tensors[name] = gguftest.Tensor{Type: iq4NL, Shape: stored.Shape, Data: stored.Data}
		}
	}
	assert.ErrorContains(t, weights.Load(filepath.Join(dir, "m.safetensors"), loadLM(t, blank.Write(t))), "is Q4_0 in the file and IQ4_NL in the model")

	archive, err := engine.LoadArchive(filepath.Join(dir, "m.reprise"))
	require.NoError(t, err)
	imported, err := engine.Import[*tensor.Tensor, *tensor.Tensor](e, archive, "forward")
	require.NoError(t, err)
	got, err := imported.Call(t.Context(), ids)
	require.NoError(t, err)
	assert.Equal(t, want, enginetest.Floats(t, got))
}

func TestAGGUFThatChangesBeforeItsFirstUseIsNeverMixed(t *testing.T) {
	e, content := enginetest.Open(t, "cpu"), gguftest.Read(t, tinyGGUF("llama"), nil)
	path := content.Write(t)
	m := loadLM(t, path)
	file, err := gguf.Open(path)
	require.NoError(t, err)
	file.Close()
	require.NoError(t, file.CheckPath())
	require.NoError(t, os.WriteFile(path, content.Bytes()[:20000], 0o600))
	assert.ErrorContains(t, file.CheckPath(), "was changed after it was opened")
	err = collect(models.NewGenerator(e, m).NewConversation().Generate(t.Context(), []int32{1}, greedy(1))).Err
	assert.ErrorContains(t, err, "was changed after it was opened")
}

func TestOnlyAGGUFOfFloatsCanBeQuantized(t *testing.T) {
	_, err := models.LoadLM(t.Context(), tinyGGUF("llama"), models.Quantize(8))
	assert.ErrorContains(t, err, "it is already quantised")

	floats := gguftest.Read(t, tinyGGUF("gpt2"), nil)
	for name, stored := range floats.Tensors {
		if stored.Type.Quantized() {
			const one = "\x00\x00\x80\x3f"
			floats.Tensors[name] = gguftest.Tensor{Shape: stored.Shape, Data: bytes.Repeat([]byte(one), stored.Shape[0]*stored.Shape[1])}
		}
	}
	m := loadLM(t, floats.Write(t), models.Quantize(8))
	assert.NotNil(t, m.Projections()[0].Quantized)
	table, err := m.Output.Weight.Load()
	require.NoError(t, err)
	assert.Equal(t, tensor.Float16, table.DType())
	assert.Equal(t, slices.Repeat([]float32{1}, table.Len()), enginetest.Floats(t, table))
}

func TestAGGUFIsRefusedByName(t *testing.T) {
	key := func(key string, value any) func(gguftest.Model) {
		return func(m gguftest.Model) { m.Keys[key] = value }
	}
	stored := func(name string, kind gguf.Type, shape ...int) func(gguftest.Model) {
		return func(m gguftest.Model) {
			m.Tensors[name] = gguftest.Tensor{Type: kind, Shape: shape, Data: make([]byte, 256)}
		}
	}
	const unsupported, wrong = true, false
	for want, c := range map[string]struct {
		change      func(gguftest.Model)
		unsupported bool
	}{
		`general.architecture is "mamba"`:       {key("general.architecture", "mamba"), unsupported},
		`general.type is "adapter"`:             {key("general.type", "adapter"), unsupported},
		"llama.expert_count is 8":               {key("llama.expert_count", uint32(8)), unsupported},
		"llama.attention.causal is false":       {key("llama.attention.causal", false), unsupported},
		"llama.attention.value_length is 4":     {key("llama.attention.value_length", uint32(4)), unsupported},
		"llama.rope.dimension_count is 4":       {key("llama.rope.dimension_count", uint32(4)), unsupported},
		"llama.rope.scaling.attn_factor is 2":   {key("llama.rope.scaling.attn_factor", float32(2)), unsupported},
		`tokenizer.ggml.pre is "bloom"`:         {key("tokenizer.ggml.pre", "bloom"), unsupported},
		"is of type IQ2_XXS":                    {stored("output.weight", 16, 260, 256), unsupported},
		"is of type number 99":                  {stored("output.weight", 99, 260, 32), unsupported},
		`"blk.0.ssm_in.weight", which is not`:   {stored("blk.0.ssm_in.weight", gguf.F32, 1), unsupported},
		"only in linear layers":                 {stored("output_norm.weight", 8, 32), unsupported},
		"lacks the key llama.block_count":       {key("llama.block_count", nil), wrong},
		"llama.attention.head_count is 0":       {key("llama.attention.head_count", uint32(0)), wrong},
		"head_count_kv is a list of 2":          {key("llama.attention.head_count_kv", []int32{2, 1}), wrong},
		"freq_base is NaN":                      {key("llama.rope.freq_base", math.NaN()), wrong},
		"the keys of its header stand for":      {key("llama.attention.head_count_kv", uint32(3)), wrong},
		"no tensor for model.layers.2.":         {key("llama.block_count", uint32(3)), wrong},
		"for which the model has no place":      {key("llama.block_count", uint32(1)), wrong},
		"is [31] in the file and [32]":          {stored("output_norm.weight", gguf.F32, 31), wrong},
		"not whole heads":                       {stored("blk.0.attn_q.bias", gguf.F32, 31), wrong},
		"a factor that is not positive and fin": {stored("rope_freqs.weight", gguf.F32, 4), wrong},
	} {
		m := gguftest.Read(t, tinyGGUF("llama"), nil)
		c.change(m)
		_, err := models.LoadLM(t.Context(), m.Write(t))
		assert.ErrorContains(t, err, want)
		assert.Equal(t, c.unsupported, errors.Is(err, errors.ErrUnsupported), want)
	}
	_, err := models.LoadLM(t.Context(), filepath.Join(t.TempDir(), "absent.gguf"))
	assert.ErrorIs(t, err, os.ErrNotExist)
	_, err = models.LoadLM(t.Context(), tinyGGUF("llama")+":Q8_0")
	assert.ErrorContains(t, err, "give it without :Q8_0")
	_, err = gguf.Open(t.TempDir())
	assert.ErrorContains(t, err, "not a regular file")
}

func TestAGGUFDownloadsByItsTagAndThenNeedsNoNetwork(t *testing.T) {
	commit, mux := strings.Repeat("c", 40), http.NewServeMux()
	mux.HandleFunc("/api/models/tiny/gguf/revision/{revision}", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"sha": %q, "siblings": [{"rfilename": "llama.gguf"}, {"rfilename": %q}]}`, commit, filepath.Base(convertedLlama))
	})
	mux.HandleFunc("/tiny/gguf/resolve/{revision}/{file}", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Repo-Commit", commit)
		content, err := os.ReadFile(filepath.Join("testdata/gguf", r.PathValue("file")))
		if err != nil {
			w.WriteHeader(http.StatusNotFound)
			return
		}
		w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
		_, _ = w.Write(content)
	})
	server := httptest.NewServer(mux)
	defer server.Close()
	for name, value := range map[string]string{
		"HF_ENDPOINT": server.URL, "HF_HUB_CACHE": t.TempDir(), "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1", "HF_HUB_OFFLINE": "", "TRANSFORMERS_OFFLINE": "",
	} {
		t.Setenv(name, value)
	}
	_, err := models.LoadLM(t.Context(), "tiny/gguf")
	assert.ErrorContains(t, err, "pick one, as in tiny/gguf:Q4_K_M")

	var fetched []string
	loadLM(t, "tiny/gguf:Converted", models.Progress(func(file string, _, _ int64) { fetched = append(fetched, file) }))
	assert.Equal(t, []string{"converted-00001-of-00002.gguf", "converted-00002-of-00002.gguf"}, slices.Compact(fetched))
	server.Close()
	checkLogits(t, enginetest.Open(t, "cpu"), loadLM(t, "tiny/gguf:Converted"), casesOf(t, "llama")[0], tinyTolerance)
}

// A file with a damaged header is refused, or else gives a model.
func FuzzLoadGGUF(f *testing.F) {
	for _, name := range []string{"llama", "gemma2", "phi3", "qwen3moe", "gpt2"} {
		content, err := os.ReadFile(tinyGGUF(name))
		require.NoError(f, err)
		f.Add(content)
	}
	path := filepath.Join(f.TempDir(), "fuzzed.gguf")
	f.Fuzz(func(t *testing.T, content []byte) {
		require.NoError(t, os.WriteFile(path, content, 0o600))
		if m, err := models.LoadLM(t.Context(), path); err == nil {
			m.Tokenizer.Decode(m.Tokenizer.Encode("Hello, 駅"))
			for _, v := range nn.Variables(m) {
				v.Release()
			}
		} else {
			require.NotContains(t, err.Error(), "runtime error")
		}
	})
}

// llama-perplexity scores the second half of each window.
func TestRealGGUFsMatchLlamaCpp(t *testing.T) {
	needRealModels(t)
	dir := os.Getenv("REPRISE_TEST_GGUF")
	if dir == "" && os.Getenv("CI") != "true" {
		t.Skip("set REPRISE_TEST_GGUF to a folder from `python reference/ggufs.py real FOLDER`")
	}
	want := readJSON[struct {
		Text            string
		Window, Windows int
		IDs             map[string][]int32
		Perplexities    map[string]float64
	}](t, dir, "expected.json")
	require.Len(t, want.Perplexities, 2)
	for file, perplexity := range want.Perplexities {
		t.Run(file, func(t *testing.T) {
			e, m := enginetest.Open(t, "cpu"), loadLM(t, filepath.Join(dir, file))
			for text, ids := range want.IDs {
				assert.Equal(t, ids, m.Tokenizer.Encode(text))
			}
			half, n, rows := want.Window/2, want.Window, want.Windows
			loss, err := engine.Compile(e, func(s *tensor.Scope, ids *tensor.Tensor) *tensor.Tensor {
				return nn.CrossEntropy(m.Head(s, m.Hidden(s, ids).Slice(1, half, n-1).Reshape(rows*(half-1), -1)), ids.Slice(1, half+1, n).Reshape(-1))
			}).Call(t.Context(), tensor.From(want.IDs[want.Text][:rows*n], rows, n))
			require.NoError(t, err)
			got := math.Exp(float64(enginetest.Floats(t, loss)[0]))
			t.Logf("the perplexity is %.4f, and llama.cpp's %.4f", got, perplexity)
			assert.InEpsilon(t, perplexity, got, 0.01)
		})
	}
}
