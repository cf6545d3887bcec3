package hub

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const commit = "0123456789abcdef0123456789abcdef01234567"

// serve starts a hub with one repository, whose one file is data/a.txt, and returns an empty cache.
func serve(t *testing.T, name, listing string) (cache string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Repo-Commit", commit)
		switch strings.Replace(r.URL.Path, commit, "v1", 1) {
		case "/" + name + "/resolve/v1/data/a.txt":
			w.Header().Set("ETag", `"a"`)
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader("hello"))
		case listing + "/revision/v1":
			fmt.Fprintf(w, `{"sha": %q, "siblings": [{"rfilename": "data/a.txt"}]}`, commit)
		default:
			w.Header().Set("X-Error-Code", "EntryNotFound")
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	t.Cleanup(server.Close)
	cache = t.TempDir()
	t.Setenv("HF_ENDPOINT", server.URL)
	t.Setenv("HF_HUB_CACHE", cache)
	t.Setenv("HF_HUB_OFFLINE", "0")
	t.Setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
	return cache
}

func TestAnyKindOfRepositoryIsFetchedAndThenNeedsNoNetwork(t *testing.T) {
	for _, c := range []struct{ name, listing, folder string }{
		{"owner/name", "/api/models/owner/name", "models--owner--name"},
		{"datasets/owner/name", "/api/datasets/owner/name", "datasets--owner--name"},
		{"spaces/owner/name", "/api/spaces/owner/name", "spaces--owner--name"},
	} {
		t.Run(c.folder, func(t *testing.T) {
			cache := serve(t, c.name, c.listing)
			offline, err := Open(c.name+"@v1", Offline())
			require.NoError(t, err)
			_, err = offline.File(t.Context(), "data/a.txt")
			assert.ErrorIs(t, err, ErrNotCached)
			assert.NotErrorIs(t, err, ErrAbsent)
			assert.ErrorContains(t, err, "hub.Offline")

			var reported string
			for _, option := range []Option{
				Progress(func(file string, done, total int64) { reported = fmt.Sprint(file, " ", done, total) }), Offline(),
			} {
				repo, err := Open(c.name+"@v1", option)
				require.NoError(t, err)
				path, err := repo.File(t.Context(), "data/a.txt")
				require.NoError(t, err)
				assert.Equal(t, filepath.Join(cache, c.folder, "snapshots", commit, "data", "a.txt"), path)
				content, err := os.ReadFile(path)
				require.NoError(t, err)
				assert.Equal(t, "hello", string(content))
				names, err := repo.List(t.Context())
				require.NoError(t, err)
				assert.Equal(t, []string{"data/a.txt"}, names)
				_, err = repo.File(t.Context(), "b.txt")
				assert.ErrorIs(t, err, ErrAbsent)
			}
			assert.Equal(t, "data/a.txt 5 5", reported)
		})
	}
}

func TestAFolderListsOnlyItsFiles(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(dir, "data"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "data", "a.txt"), nil, 0o600))
	repo, err := Open(dir, Offline())
	require.NoError(t, err)
	names, err := repo.List(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"data/a.txt"}, names)
}
