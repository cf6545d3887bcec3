package hub

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"

	"github.com/reprise/reprise/internal/atomicfile"
)

// tagged lets a name have a colon of its own only after a drive's letter.
var tagged = regexp.MustCompile(`^([^:]{2,}|\.|(?:\\\\\?\\)?[A-Za-z]:[\\/][^:]*):([\pL\w][\pL\w./-]*)$`)

// CutTag splits a name such as "owner/model:Q4_K_M" or "owner/model@revision:Q4_K_M".
// A folder may have one too, but a path that exists has none.
func CutTag(model string) (name, tag string) {
	if m := tagged.FindStringSubmatch(model); m != nil && !exists(model) {
		return m[1], m[2]
	}
	return model, ""
}

// Pick has choose select from the names of the model's files, and downloads those if need be.
// It returns the path of the first.
func (r *Repo) Pick(ctx context.Context, choose func(names []string) ([]string, error)) (string, error) {
	names, unlisted := r.List(ctx)
	if unlisted != nil { // another program may have filled the cache
		names = filesIn(r.Dir())
	}
	parts, err := choose(names)
	if err != nil {
		return "", cmp.Or(unlisted, err)
	}
	var first string
	for _, part := range parts {
		file, err := r.File(ctx, part)
		if err != nil {
			return "", err
		}
		first = cmp.Or(first, file)
	}
	return first, nil
}

func filesIn(dir string) (names []string) {
	if dir != "" {
		_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() { // what cannot be read is not listed
				names = append(names, name)
			}
			return nil
		})
	}
	return names
}

// A listing is the hub's description of a commit.
type listing struct {
	Commit string `json:"sha"`
	Files  []struct {
		Name string `json:"rfilename"`
	} `json:"siblings"`
}

const maxListing = 16 << 20

// List returns the names of the model's files. The hub is asked once for each commit.
func (r *Repo) List(ctx context.Context) (names []string, err error) {
	if r.folder != "" {
		return filesIn(r.folder), nil
	}
	var l listing
	if text, _ := atomicfile.ReadFile(r.cache.listing(r.commit)); json.Unmarshal(text, &l) != nil {
		if l, err = r.fetchListing(ctx); err != nil {
			return nil, err
		}
	}
	for _, file := range l.Files {
		names = append(names, file.Name)
	}
	return names, nil
}

func (r *Repo) fetchListing(ctx context.Context) (l listing, err error) {
	const what = "the list of files"
	if r.client.offline != "" {
		return l, r.notCached(what, fmt.Errorf("%s is set: unset it to download", r.client.offline))
	}
	l, err = persist(ctx, r.client, func() (listing, error) { return r.client.describe(ctx, r.name, r.wanted()) })
	var down *networkError
	switch {
	case ctx.Err() != nil:
		return l, ctx.Err()
	case errors.As(err, &down):
		return l, r.notCached(what, err)
	case err != nil:
		return l, r.explain(err)
	}
	if err := r.pin(l.Commit, what); err != nil {
		return l, err
	}
	if text, err := json.Marshal(l); err == nil && r.cache.makeDirs(filepath.Dir(r.cache.listing(r.commit))) == nil {
		_ = atomicfile.WriteFile(r.cache.listing(r.commit), text) // or else the hub is asked again
	}
	return l, nil
}

func (c *client) describe(ctx context.Context, model, revision string) (l listing, err error) {
	ctx, cancel := c.withStatTimeout(ctx)
	defer cancel()
	resp, err := c.do(ctx, http.MethodGet, fmt.Sprintf("%s/api/%s/revision/%s", c.endpoint, withKind(model), url.PathEscape(revision)), 0)
	if err != nil {
		return l, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return l, c.refusal(resp)
	}
	text, err := io.ReadAll(io.LimitReader(resp.Body, maxListing))
	if err != nil {
		return l, &networkError{c.endpoint.Host, err}
	}
	if json.Unmarshal(text, &l) != nil || !commitHash.MatchString(l.Commit) {
		return l, fmt.Errorf("%s gave no valid list of files within %d MiB: check HF_ENDPOINT and any proxy", c.endpoint.Host, maxListing>>20)
	}
	return l, nil
}
