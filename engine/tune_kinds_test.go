package engine_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
	"github.com/reprise/reprise/vkshaders"
	"github.com/reprise/reprise/vkshaders/shader"
)

// A tunable is a function with one kernel that the tuner should race.
type tunable struct {
	kernel string // its name
	quick  bool   // to compile, and so tested in every run
	mixed  bool
	f      func(s *tensor.Scope, normal func(...int) *tensor.Tensor) *tensor.Tensor
}

func maskedAttention(width int, backward bool) func(*tensor.Scope, func(...int) *tensor.Tensor) *tensor.Tensor {
	return func(_ *tensor.Scope, normal func(...int) *tensor.Tensor) *tensor.Tensor {
		q, mask := normal(2, 4, 96, width), normal(96, 96).Less(tensor.Scalar[float32](1))
		out := nn.Attention(q, normal(2, 2, 96, width), normal(2, 2, 96, width), nn.Causal(), nn.Mask(mask), nn.ScoreScale(1))
		if backward {
			return tensor.Grad(out.Mul(normal(out.Shape()...)).Sum(), q)[0]
		}
		return out
	}
}

var tunables = map[string]tunable{
	"quantised GEMV": {"matmul 2×512×512", true, false, func(s *tensor.Scope, normal func(...int) *tensor.Tensor) *tensor.Tensor {
		words := tensor.NewVariable(tensor.Full(tensor.Int32, 0x12345678, 512, 64))
		layer := nn.Linear{Quantized: &nn.Quantized{Words: words, Scales: tensor.NewVariable(tensor.Full(tensor.BFloat16, 0.5, 512, 16))}}
		return layer.Forward(s, normal(2, 512))
	}},
	"softmax": {"reduce 256×2048", true, false, func(_ *tensor.Scope, normal func(...int) *tensor.Tensor) *tensor.Tensor {
		return normal(256, 2048).Softmax(-1)
	}},
	"convolution": {"matmul 2×32×576×144", false, false, func(_ *tensor.Scope, normal func(...int) *tensor.Tensor) *tensor.Tensor {
		return nn.Conv(normal(2, 16, 24, 24), normal(32, 16, 3, 3), nil, nn.Padding(1))
	}},
	"mixed attention":          {"attention 8×96×96×32", false, true, maskedAttention(32, false)},
	"attention gradient":       {"attention gradient 8×96×96×128", false, false, maskedAttention(128, true)},
	"mixed attention gradient": {"attention gradient 8×96×96×32", false, true, maskedAttention(32, true)},
	"paged decoding": {"attention 16×1×512×128", false, false, func(_ *tensor.Scope, normal func(...int) *tensor.Tensor) *tensor.Tensor {
		pool := func() *tensor.Tensor { return normal(9, 2, 64, 128).Cast(tensor.Float16) }
		pages, lengths := tensor.Full(tensor.Int32, 3, 2, 8), tensor.From([]int32{100, 500})
		return nn.Attention(normal(2, 8, 1, 128), pool(), pool(), nn.Causal(), nn.PageTable(pages), nn.KeyLength(lengths), nn.QueryOffset(lengths))
	}},
}

// tune runs the function on a GPU's kernels, of which sabotage may change the launches
// of the one that is raced. It returns what the tuner said of that one.
func (c tunable) tune(t *testing.T, sabotage func(l *shader.Launch, standard shader.Launch)) (reports []string) {
	vktest.Configure(t, func(config *vktest.Config) {
		var traits shader.Traits
		config.Adjust = func(t *shader.Traits) {
			if t.Software = false; c.mixed {
				t.Force = "cooperative"
			}
			traits = *t
		}
		config.Takes = func(d vktest.Dispatched) time.Duration { return time.Duration(d.Groups) }
		config.Tamper = func(k *kernel.Kernel, l *shader.Launch) {
			if k.Name() == c.kernel && l.Config != shader.PlainConfig {
				sabotage(l, vkshaders.Lower(k, traits, false))
			}
		}
	})
	var mu sync.Mutex
	eng := enginetest.Open(t, vktest.Spec(t), engine.Tune(ample), engine.Observe(func(e engine.Event) {
		mu.Lock()
		defer mu.Unlock()
		if e.Kind == engine.EventTune && e.Name == c.kernel {
			reports = append(reports, e.Detail)
		}
	}))
	var opts []engine.FuncOption
	if c.mixed {
		opts = append(opts, engine.MixedPrecision())
	}
	_, err := engine.Compile(eng, func(s *tensor.Scope, _ none) *tensor.Tensor {
		rng := rand.New(rand.NewPCG(1, 2))
		return c.f(s, func(shape ...int) *tensor.Tensor { return tensor.NewVariable(tensor.Normal(rng, shape...)).Get(s) })
	}, opts...).Call(t.Context(), none{})
	require.NoError(t, err)
	require.NotEmpty(t, reports, "the kernel was not tuned")
	return reports
}

// halved returns a launch under another config's name, whose first dispatch does only half its work.
func halved(l shader.Launch, as shader.KernelConfig) shader.Launch {
	l.Config, l.Dispatches = as, slices.Clone(l.Dispatches)
	l.Dispatches[0].Body = nil
	l.Dispatches[0].Groups[0] /= 2
	return l
}

func TestAWrongConfigOfEachKindIsRejected(t *testing.T) {
	for name, c := range tunables {
		t.Run(name, func(t *testing.T) {
			if !c.quick {
				vktest.SkipUnlessLong(t)
			}
			var standard shader.KernelConfig
			reports := c.tune(t, func(l *shader.Launch, first shader.Launch) {
				if standard = first.Config; l.Config != standard {
					*l = halved(first, l.Config)
				}
			})
			assert.True(t, strings.HasPrefix(reports[0], "rejected "), reports)
			assert.Contains(t, reports[len(reports)-1], "chose "+string(standard)+",")
		})
	}
}

func TestAWrongDefaultOfEachKindIsReplaced(t *testing.T) {
	vktest.SkipUnlessLong(t)
	for name, c := range tunables {
		t.Run(name, func(t *testing.T) {
			var standard shader.KernelConfig
			reports := c.tune(t, func(l *shader.Launch, first shader.Launch) {
				if standard = first.Config; l.Config == standard {
					*l = halved(first, standard)
				}
			})
			require.Len(t, reports, 2, "the best of the others is sound, and must pass")
			assert.Contains(t, reports[0], "rejected "+string(standard)+":")
			assert.NotContains(t, reports[1], "chose "+string(standard)+",")
		})
	}
}
