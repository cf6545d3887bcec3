package watch_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	_ "github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/internal/watch"
	"github.com/reprise/reprise/models/lora"
	"github.com/reprise/reprise/tensor"
)

type layer struct {
	Scale float64
	Next  *layer
	Parts []any

	calls  int
	weight *tensor.Variable
}

func TestASnapshotSeesFieldsThatCanChangeAResult(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*layer)
		seen   bool
	}{
		"nothing":           {func(*layer) {}, false},
		"a private counter": {func(l *layer) { l.calls++ }, false},
		"a number":          {func(l *layer) { l.Next.Scale = 2 }, true},
		"an element":        {func(l *layer) { l.Parts[0] = nil }, true},
		"a length":          {func(l *layer) { l.Parts = l.Parts[:0] }, true},
		"a private weight":  {func(l *layer) { l.weight = tensor.NewVariable(tensor.Ones(1)) }, true},
	} {
		l := &layer{Scale: math.NaN(), Parts: []any{layer{}}}
		l.Next = &layer{Next: l}
		s := watch.Take(l)
		c.change(l)
		assert.Equal(t, c.seen, s.Changed(), name)
	}
}

type closure func(*tensor.Tensor) *tensor.Tensor

func (f closure) Forward(_ *tensor.Scope, x *tensor.Tensor) *tensor.Tensor { return f(x) }

func TestOnlyAUsersLayerIsForeign(t *testing.T) {
	for _, name := range []string{"gpt2", "qwen3"} {
		m, err := models.LoadLM(t.Context(), "../../testdata/"+name)
		require.NoError(t, err)
		_, err = lora.New(m, rand.New(rand.NewPCG(1, 2)), lora.Config{})
		require.NoError(t, err)
		assert.False(t, watch.Take(m).Foreign())
		m.Output.Adapter = closure((*tensor.Tensor).Tanh)
		assert.True(t, watch.Take(m).Foreign())
	}
}
