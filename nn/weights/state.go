package weights

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/reprise/reprise/internal/tree"
)

// progressKey is in the metadata of a file of training state.
const progressKey = "reprise.progress"

// SaveState is as [Save], for all that a training run needs to go on bit for
// bit. The variables are any value that leads to those of the model and of the
// optimizer, which counts its own steps. The rest is progress, which is stored
// as JSON in the same file: the engine's RandomState, and the place in the data.
//
// Progress that would not come back as it is gives an error that names the field:
// one that is not exported, say, or an int in an interface. Tag a field `json:"-"`
// to leave it out. Infinities and NaNs do come back. Of several ranks' progress, rank 0's is saved.
func SaveState(path string, variables, progress any, opts ...Option) error {
	text, err := encodeProgress(progress)
	if err != nil {
		return fmt.Errorf("save %s: %w", path, tree.JobOf(variables).Conclude(saving, err))
	}
	return Save(path, variables, append(slices.Clip(opts), Metadata(progressKey, text))...)
}

// LoadState restores what [SaveState] saved, or on a mismatch changes nothing.
// If there is no file yet, its error is an [io/fs.ErrNotExist].
func LoadState[Progress any](path string, variables any, progress *Progress, opts ...Option) error {
	if progress == nil {
		return fmt.Errorf("load %s: the pointer to the progress is nil; to read only the variables, use Load", path)
	}
	f, err := Open(path)
	if err != nil {
		return tree.JobOf(variables).Conclude(loading, err)
	}
	defer f.Close()
	var saved Progress
	if err := f.Progress(&saved); err != nil {
		return tree.JobOf(variables).Conclude(loading, err)
	}
	if err := f.Load(variables, opts...); err != nil {
		return err
	}
	*progress = saved
	return nil
}

// Progress decodes the progress that [SaveState] saved, into what a pointer
// refers to. A saved field that has no place there is an error.
func (f *File) Progress(progress any) error {
	text, ok := f.metadata[progressKey]
	if !ok {
		return fmt.Errorf("%s has weights but no training state; read it with Load", f.path)
	}
	if err := decodeProgress(text, progress); err != nil {
		return fmt.Errorf("%s: its progress does not fit a %v: %w", f.path, reflect.TypeOf(progress), err)
	}
	return nil
}
