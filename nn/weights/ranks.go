package weights

import (
	"crypto/sha256"
	"fmt"
	"io"
	"slices"

	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/exec/ranks"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/internal/tree"
)

// These are what a rank says that it is at, in the error of ranks that disagree.
const (
	saving  = "a save of weights that all ranks train, which each must call"
	loading = "a load of weights that all ranks train, which each must call"
)

// jobOf returns the job whose ranks train a model together, or nil.
func jobOf(model any) *ranks.Job {
	job := ranks.Current()
	if job == nil {
		return nil
	}
	found, _ := tree.Variables(model) // the load or the save reports that
	if !slices.ContainsFunc(found, func(v tree.Named) bool { return (*exec.Variable)(v.Variable).Spread() != exec.Local }) {
		return nil
	}
	return job
}

// contribute is a save on any rank but the first, which writes the file. It
// reads the variables that the first does not have all of, in the same order.
func contribute(vs variables, names []string) error {
	return trace.Read(vs.all(), func(r *exec.Reader) error {
		for _, name := range names {
			if v := (*exec.Variable)(vs[name]); v.Spread() > exec.Replicated {
				if err := r.Dump(v, io.Discard); err != nil {
					return fmt.Errorf("tensor %q: %w", name, err)
				}
			}
		}
		return nil
	})
}

// sameOnAllRanks fails unless every rank has opened a file with the same headers, which
// have the progress. A machine that does not share its disk may have an older save.
func (f *File) sameOnAllRanks(job *ranks.Job) error {
	digest := sha256.New()
	fmt.Fprint(digest, f.metadata)
	for _, name := range f.Names() {
		fmt.Fprintln(digest, name, f.homes[name].entries[name])
	}
	all, err := job.Gather(loading, digest.Sum(nil))
	if other := slices.IndexFunc(all, func(d []byte) bool { return !slices.Equal(d, all[0]) }); other >= 0 {
		return fmt.Errorf("%s is not the same file on rank 0 and on rank %d; keep it on a disk that all machines share, or copy rank 0's to them", f.path, other)
	}
	return err
}
