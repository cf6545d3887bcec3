package finetune

import (
	"context"

	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/tensor"
)

// A task is what differs between the kinds of model that a [Run] trains.
type task interface {
	model() model
	blocks() int

	// read encodes the examples, and gives the run its data and the digest of that.
	read(ctx context.Context, r *Run) error

	// pad lays out up to s.Batch rows, in a shape that is one of a few. It also
	// returns how many targets the batch's loss is the mean of.
	pad(rows []packedRow, s Settings) (b batch, targets int)

	score(s *tensor.Scope, b batch) score

	// export writes what has been learnt into the run's folder. The last time is when the run ends or stops.
	export(r *Run, last bool) error

	// checkFolder refuses one with files that export would replace, or change the meaning of.
	checkFolder(dir string) error
}

type model interface{ Projections() []*models.Projection }

// batch is the input of a step.
type batch struct {
	IDs     *tensor.Tensor // int32 [batch, length]
	Lengths *tensor.Tensor // as in a models.TextBatch; nil for a language model
	Labels  *tensor.Tensor // int32, for each token or for each row; noLabel where there is no target
	Key     *tensor.Tensor // of the step's random numbers
	Targets *tensor.Tensor // how many there are, which weighs this rank's loss

	Checkpoints int // how many of the first blocks a step recomputes
}

const noLabel = -1

// score is how a model does on a batch.
type score struct {
	Loss  *tensor.Tensor // the mean over the targets
	Right *tensor.Tensor // how many of them it ranks first; nil for a language model
}

// pad returns this rank's batch of some rows for a step, and its number of targets.
func (r *Run) pad(rows []packedRow, step int) (b batch, targets int) {
	s := r.settings
	s.Batch = r.team.room(s.Batch)
	b, targets = r.task.pad(r.team.share(rows), s)
	b.Key = tensor.From([]int64{int64(s.Seed), int64(r.team.rank)*maxSteps + int64(step)})
	b.Targets = tensor.From([]int32{int32(targets)})
	return b, targets
}
