package dist

import (
	"fmt"
	"os"
	"sync"

	"github.com/reprise/reprise/internal/exec/ranks"
)

// ErrMismatch is from ranks that disagree on their next collective, or of which some
// have called Close while others go on. All of them get it, and so does every later collective.
var ErrMismatch = ranks.ErrMismatch

// World is the processes of a job, as one of them sees it.
type World struct {
	job *ranks.Job // nil in a world of one
}

// Join returns the world of this process, once all its ranks have called Join. Later calls
// return the same. Call it before engine.Open, which then gives this rank its own GPU or
// its share of the cores, and random numbers of its own.
//
// It fails if the process is one of several and cannot reach the others. It loads the library of the
// launcher's MPI, or the one that the environment variable REPRISE_MPI_LIBRARY names.
func Join() (*World, error) { return join() }

var join = sync.OnceValues(func() (*World, error) {
	l, err := launchOf(os.Getenv)
	if err != nil {
		return nil, err
	}
	if l.size == 1 {
		return &World{}, nil
	}
	job, err := ranks.Start(l.connect)
	if err == nil {
		job.Placement, err = place(job)
	}
	switch {
	case err != nil && l.size == 0:
		return nil, fmt.Errorf("%s started this as rank %s, but %w", l.launcher, l.rank, err)
	case err != nil:
		return nil, fmt.Errorf("%s started this as one of %d ranks, but %w", l.launcher, l.size, err)
	case job.Size == 1:
		return &World{}, job.Close()
	}
	job.MakeCurrent()
	return &World{job}, nil
})

// Rank returns the number of this process, from 0.
func (w *World) Rank() int {
	if w.job == nil {
		return 0
	}
	return w.job.Rank
}

// Size returns the number of ranks.
func (w *World) Size() int {
	if w.job == nil {
		return 1
	}
	return w.job.Size
}

// Agree waits until all ranks have called it, and returns nil if all gave it nil.
// Otherwise it returns err or, if that is nil, the error of another rank. It makes
// a failure outside the engine, as in reading a file, everyone's; and Agree(nil) is a barrier.
func (w *World) Agree(err error) error {
	if w.job == nil {
		return err
	}
	return w.job.Agree("Agree", err)
}

// Close waits until all ranks have called it, and leaves the job. MPI takes a process
// that exits without it for one that has failed, and ends the others. Calling it again does nothing.
func (w *World) Close() error {
	if w.job == nil {
		return nil
	}
	return w.job.Close()
}
