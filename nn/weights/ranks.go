package weights

import (
	"crypto/sha256"
	"fmt"
	"io"
	"slices"

	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/exec/ranks"
	"github.com/reprise/reprise/internal/trace"
)

// These are what a rank says that it is at, in the error of ranks that disagree.
const (
	saving  = "a save of weights that all ranks train, which each must call"
	loading = "a load of weights that all ranks train, which each must call"
)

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

// sampleBytes is how much of the start and of the end of each tensor the ranks compare. Training
// changes those too, and reading a whole model again would double the time of a load.
const sampleBytes = 4 << 10

// sameOnAllRanks fails unless every rank has opened a file with the same headers, and the
// same samples of its tensors. A machine that does not share its disk may have an older save.
func (f *File) sameOnAllRanks(job *ranks.Job) error {
	digest := sha256.New()
	fmt.Fprint(digest, f.metadata)
	for _, name := range f.Names() {
		home := f.homes[name]
		e := home.entries[name]
		fmt.Fprintln(digest, name, e)
		length := min(sampleBytes, e.Offsets[1]-e.Offsets[0])
		for _, at := range []int64{e.Offsets[0], e.Offsets[1] - length} {
			if _, err := io.Copy(digest, io.NewSectionReader(home.file, home.start+at, length)); err != nil {
				return fmt.Errorf("%s: tensor %q: %w", f.path, name, err)
			}
		}
	}
	all, err := job.Gather(loading, digest.Sum(nil))
	if other := slices.IndexFunc(all, func(d []byte) bool { return !slices.Equal(d, all[0]) }); other >= 0 {
		return fmt.Errorf("%s is not the same file on rank 0 and on rank %d; keep it on a disk that all machines share, or copy rank 0's to them", f.path, other)
	}
	return err
}
