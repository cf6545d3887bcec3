package main

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/test/vktest"
)

// Newton's Opticks comes with Go's source.
func TestTrainOnGPUKernelsFollowsTheCPU(t *testing.T) {
	vktest.SkipUnlessLong(t)
	vktest.Optimize()
	root, err := exec.CommandContext(t.Context(), "go", "env", "GOROOT").Output()
	require.NoError(t, err)
	opticks := filepath.Join(strings.TrimSpace(string(root)), "src/testdata/Isaac.Newton-Opticks.txt")

	// The last loss depends on every earlier step's gradients and update.
	losses := func(t *testing.T, device string, flags []string) []any {
		o := reprise(t, append([]string{"train", "--text", opticks, "--steps=20", "--sample=0", "--json", "--device", device}, flags...)...)
		require.Zero(t, o.status, o.stderr)
		r := jsonLines(t, o.stdout)[0]
		require.Equal(t, device, r["device"])
		t.Logf("%s: the loss goes from %v to %v", device, r["first_loss"], r["last_loss"])
		return []any{r["first_loss"], r["last_loss"]}
	}
	for _, c := range []struct {
		name, gpu string
		flags     []string
		tolerance float64
	}{
		{"rdna3", "rdna3", nil, 1e-5},
		{"apple", "apple", nil, 1e-5},
		{"rdna3 in mixed precision", "rdna3", []string{"--mixed-precision"}, 1.0 / 1024}, // on cooperative matrices
	} {
		t.Run(c.name, func(t *testing.T) {
			want := losses(t, "cpu", c.flags)
			require.Less(t, want[1], 4.0, "it has learnt more than which bytes occur")
			vktest.As(t, c.gpu)
			assert.InEpsilonSlice(t, want, losses(t, vktest.Spec(t), c.flags), c.tolerance)
		})
	}
}
