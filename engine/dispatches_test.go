package engine_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/backend/vulkan"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/internal/gpt"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/nn/weights"
	"github.com/reprise/reprise/tensor"
	"github.com/reprise/reprise/vkshaders"
	"github.com/reprise/reprise/vkshaders/shader"
)

// countedDevices has the traits of the devices whose dispatches are counted.
var countedDevices = map[string]func(*shader.Traits){
	"lavapipe": func(t *shader.Traits) {
		t.VendorID, t.Software, t.MaxStorageRange, t.Int64 = 0x10005, true, 128<<20, true
		t.SubgroupSize, t.MinSubgroup, t.MaxSubgroup, t.Matrices = 8, 8, 8, []shader.MatrixShape{{M: 8, N: 8, K: 8}}
	},
	"AMD": func(t *shader.Traits) {
		t.VendorID, t.MaxSharedBytes, t.FastIntegerDot = 0x1002, 64<<10, true
		t.SubgroupSize, t.MinSubgroup, t.MaxSubgroup, t.Matrices = 64, 32, 64, []shader.MatrixShape{{M: 16, N: 16, K: 16}}
	},
	"NVIDIA": func(t *shader.Traits) {
		t.VendorID, t.MaxSharedBytes, t.FastIntegerDot = 0x10de, 48<<10, true
		t.MinSubgroup, t.MaxSubgroup, t.Matrices = 32, 32, []shader.MatrixShape{{M: 16, N: 16, K: 16}}
	},
	"Intel": func(t *shader.Traits) { t.VendorID, t.Integrated, t.MinSubgroup, t.MaxSubgroup = 0x8086, true, 8, 32 },
	"Apple": func(t *shader.Traits) { t.VendorID, t.Integrated, t.MaxStorageBuffers = 0x106b, true, 31 },
}

// dispatchCounter is a device that plans as a Vulkan one does, and runs nothing.
type dispatchCounter struct {
	backend.Device
	traits     shader.Traits
	dispatches []shader.Dispatch // of the last plan
}

func (c *dispatchCounter) Target() plan.Target { return vkshaders.Target(c.traits) }

func (c *dispatchCounter) Load(p *plan.Plan) (backend.Program, error) {
	levels, err := vulkan.Dispatches(p, c.traits)
	c.dispatches = slices.Concat(levels...)
	return idleProgram{}, err
}

type idleProgram struct{}

func (idleProgram) Run(_ context.Context, _, _ []backend.Arg) error     { return nil }
func (idleProgram) Replay(_ context.Context, _, _ []backend.Arg) error  { return nil }
func (idleProgram) Capture([]backend.Buffer) (backend.Recording, error) { return idleProgram{}, nil }
func (idleProgram) Release()                                            {}

// runner returns the dispatches of the last plan that use has a new engine run.
type runner func(use func(*engine.Engine)) []shader.Dispatch

// onCountedDevices runs a subtest for each device.
func onCountedDevices(t *testing.T, test func(t *testing.T, run runner)) {
	for name, adjust := range countedDevices {
		traits := shader.Traits{
			MaxStorageRange: 1 << 30, MaxStorageBuffers: 1 << 20, StorageAlign: 16, MaxInvocations: 1024, MaxSharedBytes: 32 << 10,
			MaxGroups: [3]int{65535, 65535, 65535}, Subgroups: true, SubgroupSize: 32, PreserveSpecials: true, IntegerDot: true,
		}
		adjust(&traits)
		t.Run(name, func(t *testing.T) {
			test(t, func(use func(*engine.Engine)) []shader.Dispatch {
				e, counter := enginetest.Open(t, "cpu"), &dispatchCounter{traits: traits}
				engine.WrapDevice(e, func(d backend.Device) backend.Device {
					counter.Device = d
					return counter
				})
				use(e)
				require.NotEmpty(t, counter.dispatches)
				return counter.dispatches
			})
		})
	}
}

// callOf returns a use of an engine: one call of a compiled function.
func callOf[In, Out any](t *testing.T, in In, fn func(*tensor.Scope, In) Out) func(*engine.Engine) {
	return func(e *engine.Engine) {
		_, err := engine.Compile(e, fn).Call(engine.WithMode(t.Context(), engine.Captured), in)
		require.NoError(t, err)
	}
}

func TestAStepOfTheSmallGPTIsAtMost130Dispatches(t *testing.T) {
	t.Parallel()
	onCountedDevices(t, func(t *testing.T, run runner) {
		model := gpt.New(rand.New(rand.NewPCG(1, 1)), gpt.Config{Tokens: 256, Length: 64, Width: 128, Layers: 4, Heads: 4})
		optimizer := optim.NewAdamW(nn.Params(model), 1e-3)
		all := run(callOf(t, tensor.From(make([]int32, 16*65), 16, 65), func(s *tensor.Scope, text *tensor.Tensor) *tensor.Tensor {
			loss := model.Loss(s, text)
			optimizer.Minimize(s, loss)
			return loss
		}))
		t.Log(len(all))
		assert.LessOrEqual(t, len(all), 130)
	})
}

// smolLM2Like writes a model whose layers have the sizes of SmolLM2-135M's.
func smolLM2Like(t *testing.T, layers int) string {
	const width, keys, feed, vocabulary = 576, 192, 1536, 260
	all := map[string]*tensor.Variable{}
	put := func(name string, dims ...int) {
		all["model."+name+".weight"] = tensor.NewVariable(tensor.Full(tensor.BFloat16, 0, dims...))
	}
	put("embed_tokens", vocabulary, width)
	put("norm", width)
	for i := range layers {
		for name, dims := range map[string][]int{
			"input_layernorm": {width}, "post_attention_layernorm": {width},
			"self_attn.q_proj": {width, width}, "self_attn.k_proj": {keys, width},
			"self_attn.v_proj": {keys, width}, "self_attn.o_proj": {width, width},
			"mlp.gate_proj": {feed, width}, "mlp.up_proj": {feed, width}, "mlp.down_proj": {width, feed},
		} {
			put(fmt.Sprintf("layers.%d.%s", i, name), dims...)
		}
	}
	config, err := json.Marshal(map[string]any{
		"model_type": "llama", "vocab_size": vocabulary, "hidden_size": width, "intermediate_size": feed, "num_hidden_layers": layers,
		"num_attention_heads": 9, "num_key_value_heads": 3, "max_position_embeddings": 4096, "tie_word_embeddings": true,
	})
	require.NoError(t, err)
	tokenizer, err := os.ReadFile("../models/testdata/llama/tokenizer.json")
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "config.json"), config, 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "tokenizer.json"), tokenizer, 0o600))
	require.NoError(t, weights.Save(filepath.Join(dir, "model.safetensors"), all))
	return dir
}

// The count for SmolLM2's 30 layers follows from those for two and for three.
func TestDecodingIsAtMost10DispatchesALayer(t *testing.T) {
	t.Parallel()
	two, three := smolLM2Like(t, 2), smolLM2Like(t, 3)
	onCountedDevices(t, func(t *testing.T, run runner) {
		for name, opts := range map[string][]models.LoadOption{"as stored": nil, "8 bits": {models.Quantize(8)}, "4 bits": {models.Quantize(4)}} {
			token := func(dir string) int {
				return len(run(func(e *engine.Engine) {
					m, err := models.LoadLM(t.Context(), dir, opts...)
					require.NoError(t, err)
					_, err = models.NewGenerator(e, m).NewConversation().Feed(engine.WithMode(t.Context(), engine.Captured), []int32{1})
					require.NoError(t, err)
				}))
			}
			base := token(two)
			perLayer := token(three) - base
			t.Logf("%s: %d a layer, and %d besides", name, perLayer, base-2*perLayer)
			assert.LessOrEqual(t, base+28*perLayer, 30*10, name)
		}
	})
}

func TestUpdatesOfManySmallTensorsAreFewDispatches(t *testing.T) {
	t.Parallel()
	onCountedDevices(t, func(t *testing.T, run runner) {
		for _, c := range []struct {
			name string
			clip bool
			most int
		}{
			{"unclipped", false, 18},
			{"clipped", true, 35},
		} {
			var params []*tensor.Variable
			var grads []*tensor.Tensor
			for i := range 100 {
				params, grads = append(params, tensor.NewParam(tensor.Zeros(64+8*i))), append(grads, tensor.From(make([]float32, 64+8*i), 64+8*i))
			}
			optimizer := optim.NewAdamW(params, 1e-3)
			all := run(callOf(t, grads, func(s *tensor.Scope, grads []*tensor.Tensor) struct{} {
				if c.clip {
					grads, _ = optim.ClipNorm(grads, 1)
				}
				optimizer.Step(s, grads)
				return struct{}{}
			}))
			t.Log(c.name, len(all))
			assert.LessOrEqual(t, len(all), c.most, c.name)
		}
	})
}

func TestRowOpsAreOneDispatchEachWay(t *testing.T) {
	t.Parallel()
	const rows = 8
	type input struct{ X, Upstream, Labels *tensor.Tensor }
	ops := map[string]func(width int) func(*tensor.Scope, input) *tensor.Tensor{
		"LayerNorm": func(width int) func(*tensor.Scope, input) *tensor.Tensor {
			l := nn.NewLayerNorm(width)
			return func(s *tensor.Scope, in input) *tensor.Tensor { return l.Forward(s, in.X) }
		},
		"RMSNorm": func(width int) func(*tensor.Scope, input) *tensor.Tensor {
			l := nn.NewRMSNorm(width)
			return func(s *tensor.Scope, in input) *tensor.Tensor { return l.Forward(s, in.X) }
		},
		"softmax": func(int) func(*tensor.Scope, input) *tensor.Tensor {
			return func(_ *tensor.Scope, in input) *tensor.Tensor { return in.X.Softmax(1) }
		},
		"cross-entropy": func(int) func(*tensor.Scope, input) *tensor.Tensor {
			return func(_ *tensor.Scope, in input) *tensor.Tensor {
				return nn.CrossEntropy(in.X, in.Labels, nn.Unreduced())
			}
		},
	}
	onCountedDevices(t, func(t *testing.T, run runner) {
		for name, newOp := range ops {
			for _, width := range []int{10, 768, 50257} {
				x := tensor.From(make([]float32, rows*width), rows, width)
				in := input{x, x, tensor.From(make([]int32, rows), rows)}
				// Checking that the labels are in range is a kernel of its own, on them alone.
				checksLabels, most := func(shader.Dispatch) bool { return false }, [2]int{1, 1}
				if name == "cross-entropy" {
					in.Upstream = tensor.From(make([]float32, rows), rows)
					checksLabels = func(d shader.Dispatch) bool { return len(d.Bindings) == 2 && d.Bindings[0].Bytes == 4*rows }
					if width > 4096 { // To read a long row once, its blocks and its tail are summed apart, and then combined.
						most = [2]int{3, 4}
					}
				}
				forward := run(callOf(t, in, newOp(width)))
				assert.LessOrEqual(t, len(slices.DeleteFunc(forward, checksLabels)), most[0], "%s of %d", name, width)

				op, param := newOp(width), tensor.NewParam(x)
				backward := run(callOf(t, in, func(s *tensor.Scope, in input) []*tensor.Tensor {
					in.X = param.Get(s)
					return s.Grad(op(s, in).Mul(in.Upstream).Sum(), param)
				}))
				assert.LessOrEqual(t, len(slices.DeleteFunc(backward, checksLabels)), most[1], "the gradient of %s of %d", name, width)
			}
		}
	})
}
