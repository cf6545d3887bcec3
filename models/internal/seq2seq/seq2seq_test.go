package seq2seq

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	_ "github.com/reprise/reprise/internal/test/enginetest" // which keeps engines out of the user's cache
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// The blocks are held to transformers by the models that use them. Here the cache is held to a single pass.

const width = 8

type toy struct {
	pool   Pool
	stack  *Stack
	encode *engine.Func[toySource, struct{}]
	decode *engine.Func[Step, *tensor.Tensor]
}

type toySource struct {
	Encoded *tensor.Tensor
	Into    []KV
}

func newToy(t *testing.T) *toy {
	e, err := engine.Open(engine.Device("cpu"))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, e.Close()) })
	rng := rand.New(rand.NewPCG(1, 2))
	linear := func() Layer { return nn.NewLinear(rng, width, width) }
	attention := func() *Attention {
		return &Attention{nn.NewRMSNorm(width), linear(), linear(), linear(), linear(), 2, width / 2, 1}
	}
	feed := &FeedForward{nn.NewRMSNorm(width), linear(), linear(), linear(), (*tensor.Tensor).GELU}
	stack, tokens := &Stack{[]*Block{{attention(), attention(), feed}}, nn.NewRMSNorm(width)}, nn.NewEmbedding(rng, 7, width)
	return &toy{
		stack: stack,
		encode: engine.Compile(e, func(s *tensor.Scope, in toySource) (_ struct{}) {
			stack.Remember(s, in.Encoded, in.Into)
			return
		}),
		decode: engine.Compile(e, func(s *tensor.Scope, step Step) *tensor.Tensor {
			return stack.Decode(s, tokens.Forward(s, step.IDs), step).Select(1, -1)
		}),
	}
}

// last returns the decoder's result for the last of some tokens, which are fed so many at first and then singly.
func (m *toy) last(t *testing.T, source *tensor.Tensor, length, tokens, first int) (result []float32) {
	cache := m.pool.Get(m.stack, length, source.Dim(1))
	defer m.pool.Put(cache)
	_, err := m.encode.Call(t.Context(), toySource{source, cache.Source()})
	require.NoError(t, err)
	ids := make([]int32, tokens)
	for i := range ids {
		ids[i] = int32(i * i % 7)
	}
	for start, end := 0, first; end <= tokens; start, end = end, end+1 {
		step, err := cache.Step(start, ids[start:end]...)
		require.NoError(t, err)
		out, err := m.decode.Call(t.Context(), step)
		require.NoError(t, err)
		result, err = tensor.Values[float32](out)
		require.NoError(t, err)
	}
	return result
}

func randomSource(seed uint64, length int) *tensor.Tensor {
	return tensor.Normal(rand.New(rand.NewPCG(seed, 0)), 1, length, width)
}

func TestStepsThatOutgrowTheCacheGiveWhatOnePassDoes(t *testing.T) {
	const tokens = leastSlots + 3
	source := randomSource(1, 5)
	assert.InDeltaSlice(t, newToy(t).last(t, source, 5, tokens, tokens), newToy(t).last(t, source, 5, tokens, tokens-6), 1e-5)
}

func TestNeitherPaddingNorAnEarlierSourceIsSeenAndOnePlanServes(t *testing.T) {
	source, used := randomSource(1, 12), newToy(t)
	used.last(t, randomSource(2, 40), 40, 9, 1)
	assert.InDeltaSlice(t, newToy(t).last(t, source.Slice(1, 0, 9), 9, 4, 1), used.last(t, source, 9, 4, 1), 1e-6)
	assert.Len(t, used.decode.Plans(), 1)
}
