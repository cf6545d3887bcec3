package finetune

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"

	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/weights"
	"github.com/reprise/reprise/tensor"
)

const (
	stateFile = "training_state.safetensors"
	lockFile  = ".training.lock"
)

// notOurs are files that a new run would replace, or change the meaning of.
var notOurs = []string{"adapter_config.json", "adapter_model.safetensors", "adapter_model.bin", "config.json"}

// progress is what the state file has beside the variables.
type progress struct {
	Identity      identity
	Steps         int
	Before, After *Losses
}

// possible reports whether a run of some steps could have saved p.
func (p progress) possible(steps int) bool {
	return 1 <= p.Steps && p.Steps <= steps && p.Before != nil && (p.After == nil || p.Steps == steps)
}

// identity is all that decides a run's result, but for the device.
type identity struct {
	Model, Data string // digests
	Settings    map[string]string
}

func identify(lm *models.LM, rows []row, s Settings) (identity, error) {
	a := s.Adapter
	rank := cmp.Or(a.Rank, 8)
	id := identity{Settings: make(map[string]string)}
	for name, value := range map[string]any{
		"steps": s.Steps, "batch": s.Batch, "length": s.Length, "rate": s.Rate, "seed": s.Seed, "rank": rank,
		"alpha": cmp.Or(a.Alpha, 2*float64(rank)), "dropout": a.Dropout, "targets": slices.Sorted(slices.Values(a.Targets)),
		"mixed precision": s.MixedPrecision,
	} {
		id.Settings[name] = fmt.Sprint(value)
	}

	data := sha256.New()
	for _, r := range rows {
		digest(data, int32(len(r.ids)), r.ids, r.learnt)
	}
	id.Data = fmt.Sprintf("%x", data.Sum(nil))

	// A model is known by its weights, since a path may be spelled in many ways, and
	// what it leads to may change. Its vectors and two of its matrices tell enough.
	model, projections := sha256.New(), lm.Projections()
	samples := []*tensor.Variable{sample(projections[0]), sample(projections[len(projections)-1])}
	for _, v := range nn.Variables(lm) {
		fmt.Fprint(model, v.Shape())
		if len(v.Shape()) > 1 && !slices.Contains(samples, v) {
			continue
		}
		value, err := v.Load()
		if err != nil {
			return id, err
		}
		elements, err := tensor.Values[float32](value)
		if err != nil {
			return id, err
		}
		digest(model, elements)
	}
	id.Model = fmt.Sprintf("%x", model.Sum(nil))
	return id, nil
}

// sample returns a variable that differs if a layer's weight does.
func sample(p *models.Projection) *tensor.Variable {
	if p.Quantized != nil {
		return p.Quantized.Scales
	}
	return p.Weight
}

func digest(h hash.Hash, values ...any) {
	for _, v := range values {
		_ = binary.Write(h, binary.LittleEndian, v) // they are numbers, and a hash takes all
	}
}

// differences says how a saved run is unlike this one.
func (id identity) differences(saved identity) (found []string) {
	if saved.Model != id.Model {
		found = append(found, "another model or quantisation")
	}
	if saved.Data != id.Data && found == nil && saved.Settings["length"] == id.Settings["length"] {
		found = append(found, "other data") // otherwise the same file gives other rows anyway
	}
	for _, name := range slices.Sorted(maps.Keys(id.Settings)) {
		// A switch that is newer than the saved run was off.
		if was, is := cmp.Or(saved.Settings[name], "false"), id.Settings[name]; was != is {
			found = append(found, fmt.Sprintf("%s %s, not %s", name, was, is))
		}
	}
	return found
}

// claim makes the run's folder, and keeps other runs out of it.
func (r *Run) claim() error {
	if _, err := os.Stat(filepath.Join(r.dir, stateFile)); errors.Is(err, fs.ErrNotExist) {
		for _, name := range notOurs {
			if _, err := os.Lstat(filepath.Join(r.dir, name)); err == nil {
				return fmt.Errorf("%s has a model or an adapter already (%s), and no run to resume; choose another folder", r.dir, name)
			}
		}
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

// saved returns the folder's state, or nil if it has none, once it has shown to be this run's.
func (r *Run) saved() (*weights.File, error) {
	f, err := weights.Open(filepath.Join(r.dir, stateFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("the run in %s cannot be resumed, so choose another folder: %w", r.dir, err)
	}
	id := r.progress.Identity
	r.progress = progress{}
	if err = f.Progress(&r.progress); err == nil {
		if unlike := id.differences(r.progress.Identity); unlike != nil {
			err = fmt.Errorf("%s has a different run, with %s; to resume it give what it was started with, or else choose another folder",
				r.dir, strings.Join(unlike, "; "))
		} else if !r.progress.possible(r.settings.Steps) {
			err = fmt.Errorf("the run in %s cannot be resumed, so choose another folder: %s is damaged at step %d of %d",
				r.dir, stateFile, r.progress.Steps, r.settings.Steps)
		}
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// save writes the state first. It has the adapter's weights too, so the run is
// whole wherever the process ends.
func (r *Run) save() error {
	if r.progress.Steps != r.onDisk.Steps || r.progress.After != r.onDisk.After {
		if err := weights.SaveState(filepath.Join(r.dir, stateFile), r.state, r.progress); err != nil {
			return err
		}
		r.onDisk = r.progress
	}
	return r.state.Adapter.Save(r.dir)
}
