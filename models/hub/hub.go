// Package hub fetches any file of any repository on the Hugging Face hub.
//
// Downloads go to the cache that Python's huggingface_hub uses, and obey its
// environment variables, such as HF_TOKEN and HF_HUB_CACHE. A download resumes, is
// checked against its hash, and appears whole or not at all. A cached file needs
// no network, so a branch stays at the commit that was cached.
package hub

import (
	"context"
	"sync"

	"github.com/reprise/reprise/internal/hub"
)

var (
	// ErrAbsent matches the error for a file that a repository does not have.
	// The hub has said so, now or in a cached answer.
	ErrAbsent = hub.ErrAbsent
	// ErrNotCached matches the error for what the cache does not know, when the hub
	// cannot be reached or may not be asked. The file may well exist.
	ErrNotCached = hub.ErrNotCached
)

// An Option is a setting of [Open].
type Option func(*options)

type options struct {
	progress func(hub.Progress)
	offline  bool
}

// Progress has report called as each file downloads, with its name and its bytes.
// The total is −1 while it is unknown, and equals done in a file's last call.
func Progress(report func(file string, done, total int64)) Option {
	return func(o *options) {
		o.progress = func(p hub.Progress) { report(p.File, p.Done, p.Total) }
	}
}

// Offline forbids the network, as HF_HUB_OFFLINE=1 does.
func Offline() Option { return func(o *options) { o.offline = true } }

// A Repo is one commit of a repository, or a folder. Goroutines may share one,
// and then take turns; to download several files at once, open one for each.
type Repo struct {
	mu   sync.Mutex
	repo *hub.Repo
}

// Open names a repository, without using the network. The name is a model's, such
// as "openai-community/gpt2", or begins with "datasets/" or "spaces/". It may end
// in "@" and a branch, tag or commit. A folder that exists outranks a name.
func Open(name string, opts ...Option) (*Repo, error) {
	var o options
	for _, opt := range opts {
		opt(&o)
	}
	repo, err := hub.Open(name, o.progress)
	if err != nil {
		return nil, err
	}
	if o.offline {
		repo.StayOffline("the option hub.Offline")
	}
	return &Repo{repo: repo}, nil
}

// File returns the path of one of the repository's files, which it downloads if
// need be. The name is slash-separated, and one that leads out of the repository is
// refused. Other programs share the file, so do not change it.
func (r *Repo) File(ctx context.Context, name string) (path string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.repo.File(ctx, name)
}

// List returns the names of the repository's files, and downloads none.
func (r *Repo) List(ctx context.Context) ([]string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.repo.List(ctx)
}
