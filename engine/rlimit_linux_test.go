package engine_test

import (
	"os"
	"os/exec"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/tensor"
)

// The test runs again in a process of its own, which may map 600 MB more than it
// has at its start.
func TestWhatExceedsAnRlimitIsOutOfMemory(t *testing.T) {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector's own memory counts against the limit")
	}
	const variable, mb = "REPRISE_TEST_RLIMIT", 1 << 20
	limits := map[string]int{"VmData": syscall.RLIMIT_DATA, "VmSize": syscall.RLIMIT_AS}
	counted := os.Getenv(variable)
	if counted == "" {
		for counted := range limits {
			child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
			child.Env = append(os.Environ(), variable+"="+counted, "GOMAXPROCS=2")
			output, err := child.CombinedOutput()
			assert.NoError(t, err, "%s: %.2000s", counted, output)
		}
		return
	}
	status, err := os.ReadFile("/proc/self/status")
	require.NoError(t, err)
	kB, err := strconv.ParseUint(string(regexp.MustCompile(counted + `:\s*(\d+)`).FindSubmatch(status)[1]), 10, 64)
	require.NoError(t, err)
	limit := kB<<10 + 600*mb
	require.NoError(t, syscall.Setrlimit(limits[counted], &syscall.Rlimit{Cur: limit, Max: limit}))

	e := enginetest.Open(t, "cpu")
	filled := func(x T, megabytes int) T { return x.BroadcastTo(megabytes * mb / 4).AddScalar(1) }
	run := func(fn func(T) T) (T, error) {
		return engine.Compile(e, func(_ scope, x T) T { return fn(x) }).Call(t.Context(), vec(1))
	}

	_, err = run(func(x T) T { return filled(x, 1000) })
	require.ErrorIs(t, err, engine.ErrOutOfMemory, "a result")
	_, err = run(func(x T) T { return filled(x, 1000).CumSum(0).Sum() })
	require.ErrorIs(t, err, engine.ErrOutOfMemory, "a temporary")
	_, err = run(func(x T) T { return filled(x, 100).ArgSort(0, false) })
	require.ErrorIs(t, err, engine.ErrOutOfMemory, "a sort's working memory")
	_, err = tensor.Values[float32](filled(vec(1), 1000))
	require.ErrorIs(t, err, engine.ErrOutOfMemory, "a free tensor")
	_, err = tensor.NewVariable(tensor.Zeros(1000 * mb / 4)).Load()
	require.ErrorIs(t, err, engine.ErrOutOfMemory, "a variable")

	// What was freed is room again, even for a larger block.
	for _, megabytes := range []int{280, 300, 320} {
		y, err := run(func(x T) T { return filled(x, megabytes) })
		require.NoError(t, err, megabytes)
		_, err = tensor.Values[float32](y)
		require.ErrorIs(t, err, engine.ErrOutOfMemory, "a copy in Go memory")
		y.Release()
	}
	assert.Equal(t, []float32{2}, floats(t, filled(vec(1), 20).Max().Reshape(1)))
}
