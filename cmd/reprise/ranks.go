package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/reprise/reprise/dist"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/exec/ranks"
	"github.com/reprise/reprise/internal/exec/ranks/gather"
)

// errReported is a failure that has been printed.
var errReported = errors.New("the command failed")

// together runs a command that reads a text on every rank of the job, if mpiexec or Slurm
// started one. Rank 0 alone prints, and its exit status is the job's.
func (c *console) together(text string, command func(*console) error) error {
	w, err := dist.Join()
	if err != nil {
		return err
	}
	own := *c
	own.world = w
	if w.Size() == 1 {
		return command(&own)
	}
	if w.Rank() > 0 {
		own.stdout, own.stderr = io.Discard, io.Discard
	}
	if info, _ := os.Stat(text); text == standardInput || info != nil && !info.Mode().IsRegular() && !info.IsDir() {
		err = errors.New("standard input or a pipe reaches only one rank; give a file that all can read")
	} else {
		err = command(&own)
	}

	// A launcher ends all ranks when one exits with a failure, so whoever
	// has something to say says it before Close, which they all wait in.
	err = w.Agree(err)
	if shared := meet(w); w.Rank() > 0 && shared {
		err = nil
	} else if err != nil && !shared {
		c.notef("reprise: error: on rank %d: %v", w.Rank(), err)
		return errors.Join(errReported, w.Close())
	}
	return errors.Join(err, w.Close())
}

// meet waits for all ranks, and reports whether they still understand each other. A rank that
// failed early hears its own failure once more, from those whose work it has ended.
func meet(w *dist.World) bool { return w.Agree(nil) == nil || w.Agree(nil) == nil } //nolint:staticcheck // each is a round

// onRanks names the job's size, for the end of a sentence.
func (c *console) onRanks() string {
	if c.world.Size() == 1 {
		return ""
	}
	return fmt.Sprintf(", as the first of %d ranks", c.world.Size())
}

// firstUnlike returns the first rank whose values are not rank 0's, or -1.
func firstUnlike(what string, values ...any) (int, error) {
	all, err := gather.Values(ranks.Current(), what, fmt.Sprintln(values...))
	return slices.IndexFunc(all, func(theirs string) bool { return theirs != all[0] }), err
}

// warnOfRanks tells of ranks that get no row of a batch, and of one with another kind of
// device, whose own notes are not printed.
func (c *console) warnOfRanks(eng *engine.Engine, batch int) error {
	if idle := c.world.Size() - batch; idle > 0 {
		c.notef("warning: a batch has %d rows, so %d of the ranks have nothing to learn from. Raise --batch.", batch, idle)
	}
	rank, err := firstUnlike("the kind of device", eng.Device().Kind)
	if rank > 0 {
		c.notef("warning: rank %d has another kind of device, and the slowest sets the pace. Run reprise devices on its machine.", rank)
	}
	return err
}
