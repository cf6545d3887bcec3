package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWildcardsAreExpandedSinceNoShellDoesIt(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.Mkdir("day [1]", 0o700))
	for _, name := range []string{"a.png", "b.png", "c.txt", `day [1]\d.png`} {
		require.NoError(t, os.WriteFile(name, nil, 0o600))
	}
	assert.Equal(t, []string{"a.png", "b.png", `day [1]\d.png`, "c.txt", "*.jpg", "-"},
		expandWildcards([]string{"*.png", "day [1]/?.png", "c.txt", "*.jpg", "-"}))
}
