package finetune

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/reprise/reprise/nn/weights"
)

const (
	stateFile = "training_state.safetensors"
	lockFile  = ".training.lock"

	// version is that of the state file's format. A file of version 1 has no Version.
	version = 2
)

// ErrDifferentRun is matched by the error for a folder whose run has another model,
// other data or other settings.
var ErrDifferentRun = errors.New("a different run")

// progress is what the state file has beside the variables.
type progress struct {
	Version       int
	Identity      identity
	Date          string // the day that the run began, which is the date that chat templates get
	Steps         int
	Before, After *Losses
}

// possible reports whether a run of some steps could have saved p.
func (p progress) possible(steps int) bool {
	return 1 <= p.Steps && p.Steps <= steps && p.Before != nil && (p.After == nil || p.Steps == steps)
}

// begun reports whether the folder has a run.
func (r *Run) begun() bool {
	_, err := os.Stat(filepath.Join(r.dir, stateFile))
	return err == nil
}

// checkVacant refuses a folder in which a new run would destroy something.
func (r *Run) checkVacant() error {
	if r.team.rank > 0 {
		return nil
	}
	if _, err := os.Lstat(filepath.Join(r.dir, stateFile)); err == nil {
		return fmt.Errorf("another run has taken %s; choose another folder", r.dir)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s cannot be the run's folder: %w", r.dir, errors.Unwrap(err))
	}
	return r.task.checkFolder(r.dir)
}

func checkAbsent(dir string, names ...string) error {
	for _, name := range names {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return fmt.Errorf("%s has a model or an adapter already (%s), and no run to resume; choose another folder", dir, name)
		}
	}
	return nil
}

// claim makes the run's folder, and keeps other runs out of it.
func (r *Run) claim() error {
	if r.team.rank > 0 {
		return nil
	}
	if err := os.MkdirAll(r.dir, 0o777); err != nil {
		return err
	}
	r.lock = flock.New(filepath.Join(r.dir, lockFile))
	locked, err := r.lock.TryLock()
	if err == nil && !locked {
		return fmt.Errorf("another run is using %s; wait for it, or choose another folder", r.dir)
	}
	return err
}

func (r *Run) openState() (f *weights.File, saved progress, err error) {
	if f, err = weights.Open(filepath.Join(r.dir, stateFile)); err != nil {
		return nil, saved, r.damaged(err)
	}
	if err = f.Progress(&saved); saved.Version > version {
		err = fmt.Errorf("the run in %s is of version %d, and this release reads up to %d; upgrade Reprise", r.dir, saved.Version, version)
	}
	if err != nil {
		return nil, saved, errors.Join(err, f.Close())
	}
	return f, saved, nil
}

func (r *Run) damaged(cause error) error {
	return fmt.Errorf("the run in %s cannot be resumed, so choose another folder: %w", r.dir, cause)
}

func (r *Run) different(what string) error {
	return fmt.Errorf("%s has %w, with %s; to resume it give what it was started with, or else choose another folder", r.dir, ErrDifferentRun, what)
}

// save writes the state first. It has the adapter's weights too, so the run is
// whole wherever the process ends. The last save is when the run ends or stops.
func (r *Run) save(last bool) error {
	if r.progress.Steps != r.onDisk.Steps || r.progress.After != r.onDisk.After {
		if err := weights.SaveState(filepath.Join(r.dir, stateFile), r.state, r.progress); err != nil {
			return err
		}
		r.onDisk = r.progress
	}
	return r.team.agree(r.task.export(r, last))
}
