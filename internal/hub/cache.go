package hub

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/reprise/reprise/internal/atomicfile"
)

// A cache is one model's part of the hub cache:
//
//	models--OWNER--NAME/refs/REVISION           holds a commit
//	models--OWNER--NAME/blobs/ETAG              a file's content, whole and checked
//	models--OWNER--NAME/blobs/ETAG.incomplete   its start
//	models--OWNER--NAME/snapshots/COMMIT/FILE   links to a blob, or is its content where there are no links
//	models--OWNER--NAME/.no_exist/COMMIT/FILE   says that there is no such file
//	models--OWNER--NAME/trees/COMMIT.json       lists every file; `hf download` writes it
//	models--OWNER--NAME/listings/COMMIT.json    names every file; only this package has it
//	.locks/models--OWNER--NAME/ETAG.lock        guards a blob and its links
type cache struct{ root, dir string }

func newCache(root, name string) cache {
	return cache{root, filepath.Join(root, strings.ReplaceAll(withKind(name), "/", "--"))}
}

func (c cache) ref(revision string) string { return filepath.Join(c.dir, "refs", revision) }
func (c cache) blob(etag string) string    { return filepath.Join(c.dir, "blobs", etag) }

func (c cache) snapshot(commit, name string) string {
	return filepath.Join(c.dir, "snapshots", commit, name)
}

func (c cache) listing(commit string) string { return filepath.Join(c.dir, "listings", commit+".json") }

func (c cache) absence(commit, name string) string {
	return filepath.Join(c.dir, ".no_exist", commit, name)
}

// commit returns the commit that a revision stands for, or "" if that is not known.
func (c cache) commit(revision string) string {
	if commitHash.MatchString(revision) {
		return revision
	}
	saved, _ := atomicfile.ReadFile(c.ref(revision))
	return commitHash.FindString(strings.TrimSpace(string(saved)))
}

func (c cache) setCommit(revision, commit string) error {
	// huggingface_hub's scan calls a cache damaged if a ref has no snapshot.
	if err := c.makeDirs(filepath.Dir(c.ref(revision)), c.snapshot(commit, "")); err != nil {
		return err
	}
	return atomicfile.WriteFile(c.ref(revision), []byte(commit))
}

// knownAbsent reports whether the hub has said that a commit has no such file.
func (c cache) knownAbsent(commit, name string) bool {
	if exists(c.absence(commit, name)) && spelledSo(c.absence(commit, ""), name) {
		return true
	}
	var tree struct {
		Version int                 `json:"format_version"`
		Files   map[string]struct{} `json:"files"`
	}
	text, err := atomicfile.ReadFile(filepath.Join(c.dir, "trees", commit+".json"))
	if err != nil || json.Unmarshal(text, &tree) != nil || tree.Version != 1 || len(tree.Files) == 0 {
		return false
	}
	_, listed := tree.Files[name]
	return !listed
}

// spelledSo reports whether a name beneath dir has that letter case on disk. Windows and macOS
// ignore case, and the hub does not: that it has no Model.onnx says nothing of model.onnx.
func spelledSo(dir, name string) bool {
	for part := range strings.SplitSeq(name, "/") {
		entries, _ := os.ReadDir(dir)
		if !slices.ContainsFunc(entries, func(entry os.DirEntry) bool { return entry.Name() == part }) {
			return false
		}
		dir = filepath.Join(dir, part)
	}
	return true
}

// noteAbsence saves a request next time. A read-only cache is no error: the hub is asked again.
func (c cache) noteAbsence(commit, name string) {
	path := c.absence(commit, name)
	if c.makeDirs(filepath.Dir(path)) == nil {
		_ = os.WriteFile(path, nil, 0o666)
	}
}

// lock waits until no other download has the blob.
func (c cache) lock(ctx context.Context, etag string) (*flock.Flock, error) {
	dir := filepath.Join(c.root, ".locks", filepath.Base(c.dir))
	if err := c.makeDirs(dir, c.blob("")); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(dir, etag+".lock"), flock.SetPermissions(0o666))
	err := atomicfile.Persist(func() error { // on Windows, huggingface_hub deletes a lock as it lets go
		_, err := lock.TryLockContext(ctx, 50*time.Millisecond)
		return err
	})
	return lock, err
}

// symlink is a variable so that tests can do without links on any system.
var symlink = os.Symlink

// link makes a blob appear at path, in a snapshot. Windows seldom allows links. Then, as in
// huggingface_hub, a new blob is moved, and an old one, to which others may link, is copied.
func (c cache) link(etag, path string, isNew bool) error {
	if err := c.makeDirs(filepath.Dir(path)); err != nil {
		return err
	}
	target, err := filepath.Rel(filepath.Dir(path), c.blob(etag))
	if err != nil {
		return err
	}
	if exists(path) {
		return nil // an old link, whose blob has just been restored
	}
	_ = os.Remove(path)
	switch {
	case symlink(target, path) == nil && exists(path): // Wine makes none, and reports success
		return nil
	case isNew:
		return atomicfile.Rename(c.blob(etag), path)
	}
	blob, err := atomicfile.Open(c.blob(etag))
	if err != nil {
		return err
	}
	defer blob.Close()
	return atomicfile.Write(path, func(w io.Writer) error {
		_, err := io.Copy(w, blob)
		return err
	})
}

func (c cache) makeDirs(dirs ...string) error {
	for _, dir := range dirs {
		if err := os.MkdirAll(dir, 0o777); err != nil {
			return fmt.Errorf("cannot write to the cache (%w): set HF_HUB_CACHE to a folder that can be written", err)
		}
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
