package weights_test

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/nn/weights"
	"github.com/reprise/reprise/tensor"
)

func TestProgressThatWouldNotComeBackIsRefusedByName(t *testing.T) {
	type hidden struct{ batch int }
	type (
		first  struct{ Step int }
		second struct{ Step int }
		ring   struct{ Next *ring }
	)
	cycle := new(ring)
	cycle.Next = cycle
	for want, progress := range map[string]any{
		"progress.batch is not exported":            hidden{3},
		"progress.Data[].batch is not exported":     &struct{ Data []*hidden }{},
		"progress.Order.src is not exported":        struct{ Order *rand.Rand }{},
		"progress.Next is a func() int":             struct{ Next func() int }{},
		`progress["step"] holds a int`:              map[string]any{"step": 7},
		"progress.Extra[1] holds a weights_test.":   struct{ Extra []any }{[]any{"a", hidden{3}}},
		"progress.File would not come back":         struct{ File string }{"caf\xe9"},
		`progress["\xe9"] would load under another`: map[string]int{"\xe9": 1},
		"progress: it contains itself":              cycle,
		"progress.first.Step would not come back": struct {
			first
			second
		}{first{1}, second{2}},
		"progress.Batch would not come back": struct {
			time.Time
			Batch int
		}{Batch: 3},
	} {
		path := filepath.Join(t.TempDir(), "state")
		assert.ErrorContains(t, weights.SaveState(path, named{"w": filled(tensor.Float32, 1)}, progress), want)
		assert.NoFileExists(t, path)
	}
}

func TestProgressComesBackAsItWasSaved(t *testing.T) {
	type losses struct{ Last float32 }
	type record struct {
		losses
		Best    float64 `json:"best,omitempty"`
		Worst   *float64
		History []float64
		ByName  map[string]any
		Note    string
		Near    [2]float64
		Started time.Time
		Tokens  big.Int
		scratch int `json:"-"`
	}
	worst := math.Inf(-1)
	want := record{
		losses: losses{float32(math.NaN())}, Best: math.Inf(1), Worst: &worst, History: []float64{1, math.NaN()},
		ByName: map[string]any{"a": math.Inf(1)}, Note: `"NaN, Infinity\`, Near: [2]float64{1<<20 + 0.5, 1<<20 + 1.5},
		Started: time.Now(), Tokens: *big.NewInt(1 << 40), scratch: 1,
	}
	path, model := filepath.Join(t.TempDir(), "state"), named{"w": filled(tensor.Float32, 1)}
	require.NoError(t, weights.SaveState(path, model, want))
	assert.Contains(t, opened(t, path).Metadata()["reprise.progress"], `{"Last":NaN,"best":Infinity,"Worst":-Infinity,"History":[1,NaN]`)

	var got record
	require.NoError(t, weights.LoadState(path, model, &got))
	for _, r := range []*record{&want, &got} { // saving has not changed the original either
		assert.Equal(t, `NaN +Inf -Inf [1 NaN] map[a:+Inf] "NaN, Infinity\ [1.0485765e+06 1.0485775e+06] 1099511627776`+"\n",
			fmt.Sprintln(r.Last, r.Best, *r.Worst, r.History, r.ByName, r.Note, r.Near, &r.Tokens))
	}
	assert.True(t, want.Started.Equal(got.Started))

	require.NoError(t, weights.SaveState(path, model, math.Inf(1)))
	assert.ErrorContains(t, weights.LoadState(path, model, new(int)), "number Infinity into Go value of type int")
	assert.ErrorContains(t, weights.LoadState[int](path, model, nil), "is nil")
}

func TestMetadataThatIsNotUTF8IsNotSaved(t *testing.T) {
	path, w := filepath.Join(t.TempDir(), "weights"), filled(tensor.Float32, 1)
	assert.ErrorContains(t, weights.Save(path, named{"w": w}, weights.Metadata("by", "Ren\xe9")), `"Ren\xe9" is not UTF-8`)
}
