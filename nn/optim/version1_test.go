package optim_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/nn/weights"
	"github.com/reprise/reprise/tensor"
)

// The first release, commit 866ed52, wrote the file, which must never be written
// again. It ran these six steps from w = [1 2 3], and saved after the third, when
// half of an update had been gathered.
func TestStateOfVersion1ResumesInTheMiddleOfAccumulating(t *testing.T) {
	w := tensor.NewParam(tensor.Zeros(3))
	opt := optim.NewAdamW([]*tensor.Variable{w}, 0.1, optim.Accumulate(2))
	state := struct {
		W         *tensor.Variable
		Optimizer *optim.Optimizer
	}{w, opt}
	var progress struct {
		Random engine.RandomState
		Batch  int
	}
	require.NoError(t, weights.LoadState("testdata/version1.safetensors", state, &progress))
	require.Equal(t, 3, progress.Batch)

	step := engine.Compile(enginetest.Open(t, "cpu"), func(s *tensor.Scope, target *tensor.Tensor) struct{} {
		opt.Minimize(s, w.Get(s).Sub(target).Square().Sum())
		return struct{}{}
	})
	for batch := progress.Batch; batch < 6; batch++ {
		_, err := step.Call(t.Context(), tensor.Scalar(float32(batch)))
		require.NoError(t, err)
	}
	uninterrupted := []float32{1.0228398, 1.9003714, 2.7987463} // as that release ended
	assert.InDeltaSlice(t, uninterrupted, enginetest.Floats(t, load(t, w)), 1e-6)
}
