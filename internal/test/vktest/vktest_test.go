package vktest

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNoTestCanReachTheUsersCache(t *testing.T) {
	const module = "github.com/reprise/reprise"
	listing, err := exec.Command("go", "list", "-e", "-test", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "../../../...").Output()
	require.NoError(t, err)
	checked := 0
	for line := range strings.Lines(string(listing)) {
		names := strings.Fields(line)
		if strings.HasSuffix(names[0], ".test") && slices.Contains(names, module+"/engine") {
			checked++
			assert.True(t, slices.Contains(names, module+"/internal/test/vktest"),
				"%s can open an engine: import internal/test/enginetest in one of its test files, if only as _", names[0])
		}
	}
	assert.NotZero(t, checked)
}
