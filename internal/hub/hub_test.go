package hub

import (
	"errors"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/test/filetest"
)

func filesUnder(t *testing.T, root string) (names []string) {
	require.NoError(t, fs.WalkDir(os.DirFS(root), ".", func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			names = append(names, path)
		}
		return err
	}))
	return names
}

func TestCacheHasTheStandardLayout(t *testing.T) {
	filetest.NeedLinks(t)
	s := serve(t)
	repo := open(t, model)
	require.NoError(t, repo.Optional(t.Context(), "config.json", "absent.json"))

	const dir, blob = "models--owner--model/", "ce013625030ba8dba906f756967f9e9ca394464a" // echo hello | git hash-object --stdin
	assert.ElementsMatch(t, []string{
		".locks/" + dir + blob + ".lock",
		dir + ".no_exist/" + first + "/absent.json",
		dir + "blobs/" + blob,
		dir + "refs/main",
		dir + "snapshots/" + first + "/config.json",
	}, filesUnder(t, s.cache.root))
	assert.Equal(t, first, readFile(t, filepath.Join(s.cache.root, dir, "refs/main")))
	target, err := os.Readlink(filepath.Join(repo.Dir(), "config.json"))
	require.NoError(t, err)
	assert.Equal(t, "../../blobs/"+blob, filepath.ToSlash(target))
}

func TestWithoutLinksANewBlobIsMovedAndAnOldOneCopied(t *testing.T) {
	defer func() { symlink = os.Symlink }()
	for _, answer := range []error{fs.ErrPermission, nil} {
		symlink = func(string, string) error { return answer }
		s := serve(t)
		assert.Equal(t, "hello\n", content(t, open(t, model), "config.json"))
		assert.Empty(t, filesUnder(t, s.cache.blob("")))

		writeFile(t, s.cache.blob(weightsETag), weights)
		assertWeights(t, open(t, model))
		assert.Empty(t, s.downloads())
		assert.Equal(t, []string{weightsETag}, filesUnder(t, s.cache.blob("")))
		assert.Equal(t, []string{"config.json", "model.safetensors"}, filesUnder(t, s.cache.snapshot(first, "")))
	}
}

func TestAnAbsentNameSaysNothingOfOneInAnotherCase(t *testing.T) {
	serve(t)
	for wrong, right := range map[string]string{"Empty": "empty", "SUB DIR/a#b.json": "sub dir/a#b.json"} {
		assert.ErrorIs(t, failure(t, model, wrong), ErrAbsent)
		assert.Equal(t, commits[first][right], content(t, open(t, model), right))
	}
}

func TestCachedModelNeedsNoNetwork(t *testing.T) {
	for _, mirror := range []bool{false, true} {
		s := serve(t)
		s.change(func() { s.mirror = mirror })
		for _, cached := range []bool{false, true} {
			repo := open(t, model)
			_, err := repo.File(t.Context(), "absent.json")
			assert.ErrorIs(t, err, ErrAbsent)
			assert.EqualError(t, err, "the model owner/model has no absent.json")
			for name, want := range commits[first] {
				assert.True(t, want == content(t, repo, name), name)
			}
			assert.Equal(t, cached, len(s.drain()) == 0)
		}
	}
}

func TestFilesComeFromOneCommit(t *testing.T) {
	s := serve(t)
	repo := open(t, model)
	content(t, repo, "config.json")
	s.change(func() { s.branches["main"] = second })
	assert.Equal(t, "old", content(t, repo, "sub dir/a#b.json"))
	assert.Empty(t, content(t, open(t, model), "empty"), "a later run keeps to the cached commit")

	s.change(func() { s.branches[first] = second })
	require.NoError(t, os.Remove(s.cache.snapshot(first, "config.json")))
	assert.ErrorContains(t, failure(t, model, "config.json"), "in place of "+first)
}

func TestRevisionSelectsTheCommit(t *testing.T) {
	serve(t)
	for revision, want := range map[string]string{"": "hello\n", "@main": "hello\n", "@refs/pr/1": "newer", "@" + second: "newer"} {
		assert.Equal(t, want, content(t, open(t, model+revision), "config.json"), revision)
	}
}

func TestFolderIsUsedAsItIs(t *testing.T) {
	s := serve(t)
	t.Chdir(t.TempDir())
	writeFile(t, model+"/config.json", "local")
	repo := open(t, model)
	assert.Equal(t, model, repo.Dir())
	assert.Equal(t, "local", content(t, repo, "config.json"))
	assert.NoError(t, repo.Optional(t.Context(), "model.safetensors"))
	assert.ErrorIs(t, failure(t, model, "model.safetensors"), ErrAbsent)
	assert.ErrorContains(t, failure(t, model+"/config.json", "config.json"), "give the model's folder")
	assert.Empty(t, s.drain())
}

func TestWrongModelGetsTheFix(t *testing.T) {
	s := serve(t)
	for name, want := range map[string]string{
		"":                  "there is no folder",
		"./typo":            `there is no folder "./typo": check the path`,
		"a/b/c":             "there is no folder",
		"../owner/model":    "there is no folder",
		"owner--model":      "there is no folder",
		s.hub.URL + "/a/b":  "give the model's name alone",
		"owner/typo":        "check the spelling, or set HF_TOKEN",
		"owner/gated":       "accept its terms at " + s.hub.URL + "/owner/gated",
		model + "@absent":   `no branch, tag or commit "absent"`,
		model + "@":         "not a branch",
		model + "@../../up": "not a branch",
	} {
		err := failure(t, name, "config.json")
		assert.ErrorContains(t, err, want)
		assert.NotErrorIs(t, err, ErrAbsent, name)
	}
	s.change(func() { s.mirror = true })
	err := failure(t, "owner/typo", "tokenizer.json")
	assert.ErrorContains(t, err, "check the spelling")
	assert.NotErrorIs(t, err, ErrAbsent)
	assert.NoDirExists(t, s.cache.root, "a mistake leaves nothing behind")
}

func TestWithoutTheHubAFileIsAbsentOnlyIfTheHubHasSaidSo(t *testing.T) {
	answer := func(s *server, f http.HandlerFunc) {
		s.change(func() { s.intercept = func(w http.ResponseWriter, r *http.Request) bool { f(w, r); return true } })
	}
	for want, cutOff := range map[string]func(*testing.T, *server){
		"HF_HUB_OFFLINE is set": func(t *testing.T, _ *server) { t.Setenv("HF_HUB_OFFLINE", "true") },
		"check the connection": func(_ *testing.T, s *server) {
			answer(s, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
		},
		"HTTP 503": func(_ *testing.T, s *server) {
			answer(s, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
		},
		"HF_HUB_ETAG_TIMEOUT": func(t *testing.T, s *server) {
			t.Setenv("HF_HUB_ETAG_TIMEOUT", "0.05")
			answer(s, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		},
	} {
		t.Run(want, func(t *testing.T) {
			s := serve(t)
			online := open(t, model)
			require.NoError(t, online.Optional(t.Context(), "config.json", "absent.json"))
			cutOff(t, s)

			repo := open(t, model)
			assert.Equal(t, "hello\n", content(t, repo, "config.json"))
			assert.ErrorIs(t, failure(t, model, "absent.json"), ErrAbsent)
			err := repo.Optional(t.Context(), "model.safetensors")
			assert.NotErrorIs(t, err, ErrAbsent)
			assert.ErrorContains(t, err, want)
			assert.NoFileExists(t, s.cache.absence(first, "model.safetensors"), "a failure is not remembered")

			err = failure(t, "owner/other", "config.json")
			assert.NotErrorIs(t, err, ErrAbsent)
			assert.ErrorContains(t, err, want)

			if os.Getenv("HF_HUB_OFFLINE") == "" && os.Getenv("HF_HUB_ETAG_TIMEOUT") == "" {
				assert.Error(t, online.Optional(t.Context(), "empty"), "a failure in mid-download is not an absence")
			}
		})
	}
}

func TestOfflineMakesNoRequest(t *testing.T) {
	s := serve(t)
	t.Setenv("TRANSFORMERS_OFFLINE", "1")
	assert.ErrorContains(t, failure(t, model, "config.json"), "TRANSFORMERS_OFFLINE is set: unset it")
	assert.Empty(t, s.drain())
}

func TestTokenGoesOnlyToTheEndpoint(t *testing.T) {
	for name, set := range map[string]func(){
		"variable": func() { t.Setenv("HF_TOKEN", "example") },
		"file":     func() { writeFile(t, filepath.Join(os.Getenv("HF_HOME"), "token"), "example\r\n") },
		"file in UTF-16": func() {
			writeFile(t, filepath.Join(os.Getenv("HF_HOME"), "token"), "\xff\xfee\x00x\x00a\x00m\x00p\x00l\x00e\x00\r\x00\n\x00")
		},
	} {
		s := serve(t)
		set()
		content(t, open(t, model), "model.safetensors")
		assert.Equal(t, []request{
			{method: "HEAD", auth: "Bearer example"},
			{method: "GET", auth: "Bearer example"},
			{method: "GET", toStore: true},
		}, s.drain(), name)
	}
}

func TestNamesCannotLeaveTheCache(t *testing.T) {
	s := serve(t)
	for _, name := range []string{"", ".", "..", "../x", "a/../../x", "/x", `..\x`, "C:x", "a\x00"} {
		for _, model := range []string{model, t.TempDir()} {
			assert.ErrorContains(t, failure(t, model, name), "inside the model's folder")
		}
	}
	assert.Empty(t, s.drain())

	for _, c := range [][2]string{{"../../x", "abc"}, {first, "../../x"}, {first, ".."}, {first, `a\b`}, {"", ""}} {
		s.change(func() {
			s.intercept = func(w http.ResponseWriter, _ *http.Request) bool {
				w.Header().Set("X-Repo-Commit", c[0])
				w.Header().Set("ETag", c[1])
				return true
			}
		})
		assert.ErrorContains(t, failure(t, model, "config.json"), "no valid commit and ETag")
	}
	assert.Empty(t, filesUnder(t, os.Getenv("HF_HOME")))
}

func TestDamagedCacheIsRepaired(t *testing.T) {
	s := serve(t)
	content(t, open(t, model), "config.json")
	require.NoError(t, os.RemoveAll(s.cache.blob("")))
	writeFile(t, s.cache.ref("main"), "../..")
	assert.Equal(t, "hello\n", content(t, open(t, model), "config.json"))
	assert.Equal(t, first, readFile(t, s.cache.ref("main")))
}

func TestVariablesOutrankEachOtherAsInPython(t *testing.T) {
	clearEnvironment(t)
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	for _, c := range [][3]string{
		{"HF_HOME", "", ".cache/huggingface/hub"},
		{"XDG_CACHE_HOME", home + "/xdg", "xdg/huggingface/hub"},
		{"HF_HOME", "~/hf", "hf/hub"},
		{"HUGGINGFACE_HUB_CACHE", "$HOME/old", "old"},
		{"HF_HUB_CACHE", home + "/new", "new"},
	} {
		t.Setenv(c[0], c[1])
		s, err := readSettings()
		require.NoError(t, err)
		assert.Equal(t, filepath.Join(home, c[2]), filepath.Clean(s.cache))
	}

	if runtime.GOOS == "windows" {
		expanded, err := expand(`%UserProfile%\%NOT_SET%\100%`)
		require.NoError(t, err)
		assert.Equal(t, home+`\%NOT_SET%\100%`, expanded)
	}

	t.Setenv("TRANSFORMERS_OFFLINE", "1")
	t.Setenv("HF_HUB_OFFLINE", "0")
	t.Setenv("HF_HUB_ETAG_TIMEOUT", strings.Repeat("9", 20))
	s, err := readSettings()
	require.NoError(t, err)
	assert.Empty(t, s.offline)
	assert.Greater(t, s.statTimeout, time.Hour)
	assert.Equal(t, 10*time.Second, s.stallTimeout)
}

func TestBadVariableIsNamed(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	writeFile(t, file, "")
	for name, value := range map[string]string{
		"HF_ENDPOINT": "no-scheme", "HF_HUB_ETAG_TIMEOUT": "soon", "HF_HUB_DOWNLOAD_TIMEOUT": "-1", "HF_HUB_CACHE": file,
	} {
		serve(t)
		t.Setenv(name, value)
		assert.ErrorContains(t, failure(t, model, "config.json"), name)
	}
}

func TestACachedListingSaysWhichFilesAreAbsent(t *testing.T) {
	s := serve(t)
	content(t, open(t, model), "config.json")
	t.Setenv("HF_HUB_OFFLINE", "1")
	const files = `"files": {"config.json": {"size": 6, "blob_id": "a"}, "empty": {"size": 0, "blob_id": "b"}}`
	for listing, absent := range map[string]bool{
		`{"format_version": 1, ` + files + `}`: true,
		`{"format_version": 2, ` + files + `}`: false,
		`{"format_version": 1, ` + files:       false,
		`{"format_version": 1}`:                false,
	} {
		writeFile(t, filepath.Join(s.cache.dir, "trees", first+".json"), listing)
		assert.Equal(t, absent, errors.Is(failure(t, model, "absent.json"), ErrAbsent), listing)
		assert.NotErrorIs(t, failure(t, model, "empty"), ErrAbsent)
	}
}

func TestANotFoundThatIsNotTheHubsIsNoAbsence(t *testing.T) {
	for name, prefix := range map[string]string{"the store's": "/content/", "a proxy's": "/"} {
		s := serve(t)
		repo := open(t, model)
		content(t, repo, "config.json")
		s.change(func() {
			s.intercept = func(w http.ResponseWriter, r *http.Request) bool {
				if strings.HasPrefix(r.URL.Path, prefix) {
					http.NotFound(w, r)
				}
				return strings.HasPrefix(r.URL.Path, prefix)
			}
		})
		assert.ErrorContains(t, repo.Optional(t.Context(), "empty"), "HTTP 404", name)
		assert.NoFileExists(t, s.cache.absence(first, "empty"), name)
	}
}

func TestABrokenLinkInAFolderIsNoAbsence(t *testing.T) {
	filetest.NeedLinks(t)
	dir := t.TempDir()
	require.NoError(t, os.Symlink("../../blobs/abc", filepath.Join(dir, "modules.json")))
	assert.ErrorContains(t, open(t, dir).Optional(t.Context(), "modules.json"), filepath.FromSlash("is a link to ../../blobs/abc, which is missing"))
}

func TestAFilesDescriptionIsNotTakenFromPlainHTTPAfterHTTPS(t *testing.T) {
	s := serve(t)
	secure := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, s.hub.URL+r.URL.Path, http.StatusFound)
	}))
	defer secure.Close()
	usual := http.DefaultTransport
	defer func() { http.DefaultTransport = usual }()
	http.DefaultTransport = secure.Client().Transport
	t.Setenv("HF_ENDPOINT", secure.URL)
	assert.ErrorContains(t, failure(t, model, "config.json"), "from HTTPS to plain HTTP")
	assert.Empty(t, s.drain())
}
