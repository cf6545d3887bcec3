package finetune

import (
	"fmt"
	"slices"

	"github.com/reprise/reprise/internal/exec/ranks"
	"github.com/reprise/reprise/internal/exec/ranks/gather"
	"github.com/reprise/reprise/nn/optim"
)

// team is the ranks that make a run together, or one process. Whatever a rank decides by
// itself, from its clock, its disk or its context, goes through here, so that all take the same path.
type team struct {
	job        *ranks.Job // nil for one process
	rank, size int
}

func (t team) Rank() int { return t.rank }
func (t team) Size() int { return t.size }

func teamOf(w optim.World) team {
	if w == nil || w.Size() == 1 {
		return team{size: 1}
	}
	return team{ranks.Current(), w.Rank(), w.Size()}
}

// agree returns an error on all ranks if any has one.
func (t team) agree(err error) error { return t.job.Conclude("a fine-tune", err) }

// first returns rank 0's value.
func first[T any](t team, what string, value T) (T, error) {
	all, err := gather.Values(t.job, what, value)
	if err != nil {
		return value, err
	}
	return all[0], nil
}

// any reports whether something is so on any rank.
func (t team) any(what string, so bool) (bool, error) {
	all, err := gather.Values(t.job, what, so)
	return slices.Contains(all, true), err
}

// room returns how many of a batch's rows a rank has at most.
func (t team) room(batch int) int { return (batch + t.size - 1) / t.size }

// share returns this rank's rows, which may be none.
func (t team) share(rows []packedRow) []packedRow {
	first, end := ranks.Share(len(rows), t.rank, t.size)
	return rows[first:end]
}

// neighbours returns how many ranks, this one included, are on this machine.
func (t team) neighbours() int {
	if t.job == nil {
		return 1
	}
	return t.job.LocalSize
}

// checkSame fails unless all ranks have the same model, data and settings.
func (t team) checkSame(id identity) error {
	all, err := gather.Values(t.job, "the run's identity", id)
	for rank, other := range all {
		unlike := other.settingsUnlike(all[0])
		switch {
		case unlike != "":
		case other.Model != all[0].Model:
			unlike = anotherModel
		case other.Data != all[0].Data:
			unlike = otherData
		}
		if unlike != "" {
			return fmt.Errorf("ranks 0 and %d are not making the same run (%s); give every machine the same files and settings", rank, unlike)
		}
	}
	return err
}
