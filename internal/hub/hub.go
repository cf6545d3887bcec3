// Package hub finds a model's files, in a folder or on the Hugging Face hub.
// Package models/hub is its public face.
//
// Downloads go to the cache that huggingface_hub uses, in its layout and under
// its locks, so the two share their files. Unlike that library, this one does not
// ask whether a cached branch has moved: a cached model needs no network.
package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// ErrAbsent matches the error for a file that a model does not have. For a model
// on the hub, the hub must have said so, now or in a cached answer: a file
// that merely cannot be fetched may be one that changes the model's results.
var ErrAbsent = errors.New("no such file in the model")

// absent is an ErrAbsent with its own message.
type absent struct{ error }

func (absent) Is(target error) bool { return target == ErrAbsent }

// ErrNotCached matches the error for what only the hub could tell, when it cannot be asked.
var ErrNotCached = errors.New("not in the cache")

// uncached is an ErrNotCached with its own message and cause.
type uncached struct{ error }

func (uncached) Is(target error) bool { return target == ErrNotCached }
func (u uncached) Unwrap() error      { return u.error }

// Progress is the state of one file's download.
type Progress struct {
	File        string
	Done, Total int64 // bytes; Total is -1 while the server has not stated it
}

// A Repo is one model: a folder, or one commit of a repository on the hub.
// It is for one goroutine at a time; any number of Repos and processes may share
// the cache.
type Repo struct {
	folder string // for a local model; the other fields are then unset

	name     string
	revision string
	commit   string // "" until the cache or the hub has told it
	cache    cache
	client   *client
	progress func(Progress)
}

var (
	modelName  = regexp.MustCompile(`^(((datasets|spaces)/)?\w([\w.-]*\w)?/)?\w([\w.-]*\w)?$`)
	commitHash = regexp.MustCompile(`^[0-9a-f]{40}$`)
)

// Open resolves model, which is a folder, a name such as "openai-community/gpt2",
// or a name, "@" and a branch, tag or commit. It does not use the network.
// Unless it is nil, progress is called as files download, on the caller's
// goroutine; a file's last call has Done equal to Total.
func Open(model string, progress func(Progress)) (*Repo, error) {
	info, err := os.Stat(model)
	switch {
	case err == nil && info.IsDir():
		return &Repo{folder: model}, nil
	case err == nil:
		return nil, fmt.Errorf("%s is a file, and not GGUF: give the model's folder, %s", model, filepath.Dir(model))
	case errors.Is(err, fs.ErrPermission):
		return nil, err
	}
	name, revision, pinned := strings.Cut(model, "@")
	if !pinned {
		revision = "main"
	}
	switch {
	case strings.Contains(model, "://"):
		return nil, fmt.Errorf("%s is an address: give the model's name alone, such as openai-community/gpt2", model)
	case !modelName.MatchString(name) || strings.Contains(name, "--") || strings.Contains(name, ".."):
		return nil, fmt.Errorf("there is no folder %q: check the path, or give a Hugging Face name such as openai-community/gpt2", model)
	case !isLocal(revision):
		return nil, fmt.Errorf("%s: %q is not a branch, a tag or a commit", name, revision)
	}
	s, err := readSettings()
	if err != nil {
		return nil, err
	}
	if progress == nil {
		progress = func(Progress) {}
	}
	r := &Repo{name: name, revision: revision, cache: newCache(s.cache, name), client: &client{s, sleep}, progress: progress}
	r.commit = r.cache.commit(revision)
	return r, nil
}

// StayOffline forbids the network. Errors name the setting that asked for that.
func (r *Repo) StayOffline(setting string) {
	if r.client != nil {
		r.client.offline = setting
	}
}

// withKind returns a repository's name after its kind, which a model's name leaves out.
func withKind(name string) string {
	if strings.Count(name, "/") == 2 {
		return name
	}
	return "models/" + name
}

// isLocal reports whether a slash-separated name stays inside a folder on every system.
func isLocal(name string) bool {
	return fs.ValidPath(name) && name != "." && filepath.IsLocal(name) && !strings.ContainsAny(name, "\\:\x00")
}

// Dir returns the folder that holds the files fetched so far. For a name, it is
// known once a call of File or Optional has succeeded.
func (r *Repo) Dir() string {
	if r.commit == "" {
		return r.folder
	}
	return r.cache.snapshot(r.commit, "")
}

// File returns the path of one of the model's files, which it downloads if need
// be. The name is slash-separated, and need not be trusted.
func (r *Repo) File(ctx context.Context, name string) (string, error) {
	if !isLocal(name) {
		return "", fmt.Errorf("%q is not the name of a file inside the model's folder", name)
	}
	if r.folder != "" {
		return r.inFolder(name)
	}
	if r.commit == "" || !exists(r.cache.snapshot(r.commit, name)) {
		if err := r.fetch(ctx, name); err != nil {
			return "", err
		}
	}
	return r.cache.snapshot(r.commit, name), nil
}

func (r *Repo) inFolder(name string) (string, error) {
	path := filepath.Join(r.folder, name)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return path, err
	}
	if target, err := os.Readlink(path); err == nil { // as in a snapshot that was copied out of a cache
		return "", fmt.Errorf("%s is a link to %s, which is missing: copy the model again, following its links", path, target)
	}
	return "", absent{fmt.Errorf("the folder %s has no %s", r.folder, name)}
}

// Known reports whether [Repo.File] can answer for a name without the hub.
func (r *Repo) Known(name string) bool {
	return r.folder != "" || r.commit != "" && (exists(r.cache.snapshot(r.commit, name)) || r.cache.knownAbsent(r.commit, name))
}

// Optional fetches into Dir those of the files that the model has.
func (r *Repo) Optional(ctx context.Context, names ...string) error {
	for _, name := range names {
		if _, err := r.File(ctx, name); err != nil && !errors.Is(err, ErrAbsent) {
			return err
		}
	}
	return nil
}

func (r *Repo) fetch(ctx context.Context, name string) error {
	if r.commit != "" && r.cache.knownAbsent(r.commit, name) {
		return r.lacks(name)
	}
	if r.client.offline != "" {
		return r.notCached(name, fmt.Errorf("%s is set: unset it to download", r.client.offline))
	}
	file, err := r.locate(ctx, name)
	var down *networkError
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.As(err, &down):
		return r.notCached(name, err)
	case errors.Is(err, ErrAbsent):
		r.cache.noteAbsence(r.commit, name)
		return r.lacks(name)
	case err != nil:
		return r.explain(err)
	}
	if err := r.download(ctx, file); err != nil {
		return fmt.Errorf("download %s of %s: %w", name, r.name, err)
	}
	return nil
}

func (r *Repo) lacks(name string) error {
	return absent{fmt.Errorf("the model %s has no %s", r.name, name)}
}

// notCached is the error for a file that cannot be asked for.
func (r *Repo) notCached(name string, cause error) error {
	if r.commit == "" || !exists(r.Dir()) {
		return uncached{fmt.Errorf("%s is not a folder, is not in the cache at %s, and %w", r.name, r.cache.root, cause)}
	}
	return uncached{fmt.Errorf("the cache at %s has neither %s of %s nor a note that the model lacks it, and %w", r.cache.root, name, r.name, cause)}
}

// wanted returns the revision to ask the hub for.
func (r *Repo) wanted() string { return cmp.Or(r.commit, r.revision) }

// locate asks the hub about a file.
func (r *Repo) locate(ctx context.Context, name string) (remoteFile, error) {
	file, err := r.client.stat(ctx, r.name, r.wanted(), name)
	if refusal, ok := errors.AsType[*statusError](err); ok && refusal.mayBeAbsentFile() {
		// Mirrors answer alike for a missing file and a missing model. Every model
		// has a configuration, so asking for that tells them apart.
		if file.commit == "" {
			if file, err = r.client.stat(ctx, r.name, r.wanted(), "config.json"); err != nil {
				return file, err
			}
		}
		err = ErrAbsent
	} else if err != nil {
		return file, err
	}
	return file, cmp.Or(r.pin(file.commit, name), err)
}

// pin fixes the commit at that of the hub's first answer, and holds later ones to it.
func (r *Repo) pin(commit, what string) error {
	switch {
	case r.commit == "":
		if err := r.cache.setCommit(r.revision, commit); err != nil {
			return err
		}
		r.commit = commit
	case commit != "" && commit != r.commit:
		return fmt.Errorf("the hub offered %s from commit %s in place of %s: delete %s to start afresh", what, commit, r.commit, r.cache.dir)
	}
	return nil
}
