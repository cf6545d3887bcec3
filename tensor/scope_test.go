package tensor_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/tensor"
)

func TestAScopeKnowsItsModeAndItsOwnTrainingFlag(t *testing.T) {
	e := enginetest.Open(t, "cpu")
	for _, mode := range enginetest.AllModes {
		got, err := engine.Compile(e, func(s *tensor.Scope, _ struct{}) *tensor.Tensor {
			on := s.WithTraining(true)
			return tensor.From([]bool{s.Tracing(), s.Training(), on.WithTraining(false).Training(), on.Training()})
		}).Call(engine.WithMode(t.Context(), mode), struct{}{})
		require.NoError(t, err)
		assert.Equal(t, []bool{mode != engine.Eager, false, false, true}, values[bool](t, got), mode)
	}
}
