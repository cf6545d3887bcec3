package main

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/test/vktest"
)

func TestItNamesThePicturesOnEveryDevice(t *testing.T) {
	labels := map[string]string{
		"t-shirt": "T-shirt/top", "trouser": "Trouser", "pullover": "Pullover", "dress": "Dress", "coat": "Coat",
		"sandal": "Sandal", "shirt": "Shirt", "sneaker": "Sneaker", "bag": "Bag", "ankle-boot": "Ankle boot",
	}
	check := func(t *testing.T, device string) {
		var paths []string
		for name := range labels {
			paths = append(paths, "testdata/"+name+".png")
		}
		var out strings.Builder
		require.NoError(t, run(t.Context(), device, paths, &out))
		for name, class := range labels {
			assert.Contains(t, out.String(), "/"+name+".png: "+class+" (")
		}
	}
	t.Run("cpu", func(t *testing.T) { check(t, "cpu") })
	t.Run("vulkan", func(t *testing.T) { check(t, vktest.Spec(t)) })
}

const module = "github.com/reprise/reprise/"

func goList(t *testing.T, args ...string) string {
	out, err := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...).Output()
	require.NoError(t, err)
	require.Contains(t, string(out), module+"engine")
	return string(out)
}

func TestItHasNoModelCode(t *testing.T) {
	assert.NotRegexp(t, module+`(nn|models)\b`, goList(t, "-deps", "."))
}

func TestNoExampleImportsTheEnginesInternals(t *testing.T) {
	imports := strings.ReplaceAll(goList(t, "-f", "{{.Imports}}", "../..."), module+"examples/", "")
	assert.NotRegexp(t, module+`\S*internal`, imports)
}
