package hub

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyAHubNameHasATag(t *testing.T) {
	for name, want := range map[string]string{
		"owner/model:Q4_K_M": "Q4_K_M", "owner/model@v1:big/x.gguf": "big/x.gguf", ".:Q8_0": "Q8_0",
		`C:\models\x:Q8_0`: "Q8_0", "d:/:Q8_0": "Q8_0", `\\?\C:\x:Q8_0`: "Q8_0",
		"owner/model": "", "C:/models/x": "", `C:\models`: "", "https://host:80/a/b": "", "owner/model:": "",
	} {
		_, tag := CutTag(name)
		assert.Equal(t, want, tag, name)
	}
}

func TestTheListOfFilesIsAskedForOnce(t *testing.T) {
	s, answer := serve(t), fmt.Sprintf(`{"sha": %q, "siblings": [{"rfilename": "m-Q8_0.gguf"}]}`, first)
	commits[first]["m-Q8_0.gguf"] = "eight"
	t.Cleanup(func() { delete(commits[first], "m-Q8_0.gguf") })
	listing := func(text string) {
		s.change(func() {
			s.intercept = func(w http.ResponseWriter, r *http.Request) bool {
				if r.URL.Path == "/api/models/owner/model/revision/main" {
					fmt.Fprint(w, text)
					return true
				}
				return false
			}
		})
	}
	fetch := func(model, tag string) (string, error) {
		return open(t, model).Pick(t.Context(), func(names []string) ([]string, error) {
			if name := "m-" + strings.ToUpper(tag) + ".gguf"; slices.Contains(names, name) {
				return []string{name}, nil
			}
			return nil, ErrAbsent
		})
	}

	listing(`{"sha": "../up"}`)
	_, err := fetch(model, "Q8_0")
	assert.ErrorContains(t, err, "no valid list of files")
	_, err = fetch("owner/typo", "Q8_0")
	assert.ErrorContains(t, err, "check the spelling")

	listing(answer)
	path, err := fetch(model, "Q8_0")
	require.NoError(t, err)
	assert.Equal(t, "eight", readFile(t, path))
	s.drain()
	again, err := fetch(model, "q8_0")
	require.NoError(t, err)
	assert.Equal(t, path, again)
	_, err = fetch(model, "Q4_0")
	assert.ErrorIs(t, err, ErrAbsent)
	assert.Empty(t, s.drain())

	// A cache that another program filled has no list.
	require.NoError(t, os.Remove(s.cache.listing(first)))
	t.Setenv("HF_HUB_OFFLINE", "1")
	again, err = fetch(model, "Q8_0")
	require.NoError(t, err)
	assert.Equal(t, path, again)
	_, err = fetch(model, "Q4_0")
	assert.ErrorContains(t, err, "HF_HUB_OFFLINE is set")
}
