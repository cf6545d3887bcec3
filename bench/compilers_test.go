//go:build linux && !novulkan

package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backend/vulkan"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
	"github.com/reprise/reprise/vkshaders/gpus"
	"github.com/reprise/reprise/vkshaders/shader"
)

// assemblyVariable names a folder that is to have each shader's listings.
const assemblyVariable = "REPRISE_TEST_ASSEMBLY"

// With -v these print each shader's statistics.
func TestCompilersSpillNothing(t *testing.T)         { testChips(t, nativeChips) }
func TestEmulatedCompilersSpillNothing(t *testing.T) { testChips(t, emulatedChips) }

func testChips(t *testing.T, chips []chip) {
	for _, c := range chips {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel() // each has a process to itself
			if !c.loaded(t) {
				return
			}
			if c.listed != "" {
				t.Run("traits", c.testTraits)
			}
			if c.architecture == runtime.GOARCH { // under emulation, so much spilling takes many minutes
				t.Run("an overlarge tile does spill", func(t *testing.T) {
					compiler := c.open(t, func(t *shader.Traits) { t.Software = true }) // whose tiles are meant for a CPU
					assert.NotEmpty(t, c.spillsOf(t, compiler.compile(t, attentionTask{Width: 128, Queries: 1000})))
				})
			}
			c.open(t, nil).eachWorkload(t, func(t *testing.T, shaders []vulkan.Compiled) {
				t.Log("the shaders that no workload above has:\n" + tabulate(shaders))
				for _, spill := range c.spillsOf(t, shaders) {
					t.Error(spill)
				}
				for i, s := range shaders {
					keepListings(t, i, s.Name, s.Listings)
				}
			})
		})
	}
}

// testTraits holds package gpus to what the real driver reports.
func (c chip) testTraits(t *testing.T) {
	var reported shader.Traits
	c.open(t, func(t *shader.Traits) { reported = *t })
	listed, err := gpus.Traits(c.listed)
	require.NoError(t, err)
	reported.MaxStorageBuffers, reported.MaxGroups[0] = min(reported.MaxStorageBuffers, 1<<20), min(reported.MaxGroups[0], 1<<31-1)
	assert.Equal(t, listed, reported)
}

// spillsOf describes each use of memory in place of registers.
func (d driver) spillsOf(t *testing.T, shaders []vulkan.Compiled) (found []string) {
	for _, s := range shaders {
		var counts []string
		for _, name := range d.spills {
			require.Contains(t, s.Statistics, name)
			if n := s.Statistics[name]; n != 0 {
				counts = append(counts, fmt.Sprintf("%s is %d", name, n))
			}
		}
		if counts != nil {
			found = append(found, s.Name+": "+strings.Join(counts, ", "))
		}
	}
	return found
}

// A compiler is an engine that runs nothing, and collects its shaders.
type compiler struct {
	eng   *engine.Engine
	fresh []vulkan.Compiled
}

func (c chip) open(t *testing.T, adjust func(*shader.Traits)) *compiler {
	opened := new(compiler)
	vktest.Configure(t, func(config *vktest.Config) {
		config.Adjust = adjust
		config.CompileOnly = &vulkan.CompileOnly{
			Report: func(s vulkan.Compiled) {
				if !s.Repeated {
					opened.fresh = append(opened.fresh, s)
				}
			},
			Listings: os.Getenv(assemblyVariable) != "",
		}
	})
	opened.eng = enginetest.Open(t, "vulkan")
	require.Contains(t, opened.eng.Device().Name, c.device)
	return opened
}

// compile returns the shaders of a task that no earlier task has had.
func (c *compiler) compile(t *testing.T, work task) []vulkan.Compiled {
	c.fresh = nil
	rejected := c.eng.Work().Rejected
	j, err := work.start(t.Context(), c.eng)
	require.NoError(t, err)
	_, err = j.call(t.Context())
	require.NoError(t, err)
	require.Positive(t, c.eng.Work().Shaders)
	assert.Equal(t, rejected, c.eng.Work().Rejected, "the driver refused a shader")
	return c.fresh
}

// extraWorkloads have kernels that are usual, but not in the benchmark.
var extraWorkloads = []workload{
	{name: "prefill", variants: []variant{
		{name: "4-bit", task: prefillTask{Tokens: 256, bits: 4}},
		{name: "4-bit-float32", task: prefillTask{Tokens: 256, bits: 4, unrounded: true}},
	}},
	{name: "attention", variants: attentionVariants()},
}

// eachWorkload checks the new shaders of each variant in a subtest, but for those with
// plain kernels, and then those of each case of bench kernels.
func (c *compiler) eachWorkload(t *testing.T, check func(*testing.T, []vulkan.Compiled)) {
	for _, w := range slices.Concat(workloads, extraWorkloads) {
		for _, v := range w.variants {
			if v.options == nil {
				t.Run(strings.ReplaceAll(w.path(v.name), "/", "-"), func(t *testing.T) { check(t, c.compile(t, shortened(t, v.task))) })
			}
		}
	}
	for _, each := range kernelCases() {
		t.Run("kernels-"+strings.ReplaceAll(each.name, "/", "-"), func(t *testing.T) {
			c.fresh = nil
			require.NoError(t, each.compile(t.Context(), c.eng))
			check(t, c.fresh)
		})
	}
}

// shortened returns a task that has the same kernels, and fewer numbers to fill in.
// Models keep two layers, since the last differs from the rest.
func shortened(t *testing.T, work task) task {
	const layers, vocabulary = 2, 4177 // as odd as GPT-2's
	switch work := work.(type) {
	case gptTask:
		work.Layers, work.Tokens = layers, min(work.Tokens, vocabulary)
		return work
	case ditTask:
		work.Layers, work.budget = layers, 0
		return work
	case memoryTask:
		work.elements = 1 << 20
		return work
	case modelTask:
		config, folder := smolLMConfig, t.TempDir()
		config.Layers, config.Vocabulary = layers, 8192
		require.NoError(t, config.synthesise(folder))
		return work.withModel(folder)
	case resNetTask:
		t.Skip("it has hundreds of shaders, of the families that bench kernels' convolutions have")
	case opTask:
		t.Skip("single ops are for the CPU backend, and bench kernels has the usual ones")
	case whisperTask:
		t.Skip("what it runs depends on its results, which these drivers do not compute")
	case onnxTask:
		if os.Getenv(onnxFolder) == "" {
			t.Skip("set", onnxFolder, "to what reference/onnx_models.py wrote")
		}
	case proseTask:
		t.Skip("it has the shaders of embed, and of attention over pages")
	case embedTask, encoderTask:
		if os.Getenv("REPRISE_TEST_MODELS") != "1" {
			t.Skip("set REPRISE_TEST_MODELS=1 to download the model")
		}
	}
	return work
}

// attentionTask is attention with a mask and grouped heads. With many queries it
// includes the gradient, unless it is over a float16 KV cache.
type attentionTask struct {
	Width, Queries int
	options        bool // a bias, a window, a soft cap and pages
	mixed, cached  bool
}

func attentionVariants() (variants []variant) {
	for _, width := range []int{32, 64, 128, 256} {
		for _, v := range []struct {
			name string
			task attentionTask
		}{
			{"", attentionTask{Queries: 1000}},
			{"-decoding", attentionTask{Queries: 1}},
			{"-options", attentionTask{Queries: 50, options: true}},
			{"-options-mixed", attentionTask{Queries: 1000, options: true, mixed: true}},
			{"-options-prefill", attentionTask{Queries: 1000, options: true, cached: true}},
			{"-options-decoding", attentionTask{Queries: 1, options: true, cached: true}},
		} {
			v.task.Width = width
			variants = append(variants, variant{name: fmt.Sprint(width, v.name), task: v.task})
		}
	}
	return variants
}

func (attentionTask) amount() float64 { return 1 }

func (a attentionTask) start(_ context.Context, eng *engine.Engine) (job, error) {
	const keys, pageSize = 1000, 20
	type input struct{ Q, K, V, Mask, Bias, Pages *tensor.Tensor }
	in := input{Q: tensor.Zeros(2, 16, a.Queries, a.Width), Mask: tensor.Full(tensor.Bool, 1, a.Queries, keys)}
	dtype, shape, opts := tensor.Float32, []int{2, 4, keys, a.Width}, []nn.AttentionOption{nn.Causal()}
	if a.cached {
		dtype, opts = tensor.Float16, append(opts, nn.Float16Products())
	}
	if a.options {
		in.Bias, in.Pages = tensor.Zeros(a.Queries, keys), tensor.Full(tensor.Int32, 0, 2, keys/pageSize)
		shape, opts = []int{7, 4, pageSize, a.Width}, append(opts, nn.SlidingWindow(300), nn.SoftCap(30))
	}
	in.K, in.V = tensor.Full(dtype, 0, shape...), tensor.Full(dtype, 0, shape...)
	var precision []engine.FuncOption
	if a.mixed {
		precision = append(precision, engine.MixedPrecision())
	}
	return cycle(engine.Compile(eng, func(_ *tensor.Scope, in input) *tensor.Tensor {
		out := nn.Attention(in.Q, in.K, in.V, append(opts, nn.Mask(in.Mask), nn.ScoreBias(in.Bias), nn.PageTable(in.Pages))...)
		switch {
		case a.Queries == 1 || a.cached:
			return out
		case a.options:
			grads := tensor.Grad(out.Sum(), in.Q, in.Bias)
			return grads[0].Sum().Add(grads[1].Sum())
		}
		return tensor.Concat(1, tensor.Grad(out.Sum(), in.Q, in.K, in.V)...)
	}, precision...), in), nil
}

func tabulate(shaders []vulkan.Compiled) string {
	if len(shaders) == 0 {
		return ""
	}
	var text strings.Builder
	table, names := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0), slices.Sorted(maps.Keys(shaders[0].Statistics))
	fmt.Fprintf(table, "Kernel\tWorkgroups\t%s\n", strings.Join(names, "\t"))
	for _, s := range shaders {
		fmt.Fprintf(table, "%s\t%d", s.Name, s.Groups)
		for _, name := range names {
			fmt.Fprintf(table, "\t%d", s.Statistics[name])
		}
		fmt.Fprintln(table)
	}
	_ = table.Flush() // into memory
	return text.String()
}

// keepListings saves those of a test's shader number i, if a folder is named for them.
func keepListings(t *testing.T, i int, name string, listings map[string]string) {
	if root := os.Getenv(assemblyVariable); root != "" {
		require.NoError(t, saveListings(filepath.Join(root, t.Name()), fmt.Sprintf("%02d %s", i, name), listings))
	}
}
