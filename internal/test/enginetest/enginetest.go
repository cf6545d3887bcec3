// Package enginetest runs a test on every device and in every mode.
//
// Importing it makes the planner verify its work after every pass and, through
// vktest, turns the default disk cache off.
package enginetest

import (
	"context"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/tensor"
)

func init() { _ = os.Setenv("REPRISE_VERIFY_PLANS", "1") }

// AllModes lists the modes.
var AllModes = []engine.Mode{engine.Eager, engine.Compiled, engine.Captured}

// Open opens an engine that is closed when the test ends. The test fails if
// that reports anything.
func Open(tb testing.TB, spec string, opts ...engine.Option) *engine.Engine {
	tb.Helper()
	e, err := engine.Open(append([]engine.Option{engine.Device(spec)}, opts...)...)
	require.NoError(tb, err)
	tb.Cleanup(func() { assert.NoError(tb, e.Close()) })
	return e
}

func eachDevice(t *testing.T, test func(t *testing.T, spec string)) {
	t.Run("cpu", func(t *testing.T) { test(t, "cpu") })
	t.Run("vulkan", func(t *testing.T) { test(t, vktest.Spec(t)) })
}

// Devices runs the subtests "cpu" and "vulkan". Each call of open gives a new
// engine on that device, as [Open] does.
func Devices(t *testing.T, test func(t *testing.T, open func(...engine.Option) *engine.Engine)) {
	eachDevice(t, func(t *testing.T, spec string) {
		test(t, func(opts ...engine.Option) *engine.Engine { return Open(t, spec, opts...) })
	})
}

// Modes runs a subtest such as "vulkan/eager" for each device in each mode,
// with a new engine and a context that sets the mode.
func Modes(t *testing.T, test func(t *testing.T, e *engine.Engine, ctx context.Context)) {
	eachDevice(t, func(t *testing.T, spec string) {
		for _, mode := range AllModes {
			t.Run(mode.String(), func(t *testing.T) { test(t, Open(t, spec), engine.WithMode(t.Context(), mode)) })
		}
	})
}

// Floats returns a tensor's elements. The test ends if they cannot be read.
func Floats(tb testing.TB, t *tensor.Tensor) []float32 {
	tb.Helper()
	values, err := tensor.Values[float32](t)
	require.NoError(tb, err)
	return values
}
