package finetune

import (
	"math/rand/v2"
	"slices"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/tensor"
)

const (
	noLabel = -1

	// shortestBatch is the least length that a batch is padded to. Shorter ones would
	// each need a plan, and save no time.
	shortestBatch = 32

	// A tenth of the rows is held out, up to as many as it is quick to evaluate.
	heldOutShare = 10
	mostHeldOut  = 16
)

// The streams of random numbers that a run draws from its seed. Each pass over
// the data has its own, from streamFirstPass on.
const (
	streamAdapter = iota
	streamSplit
	streamFirstPass
)

// dataset says which rows each step gets. That follows from the seed alone, so
// the count of steps is the place in the data.
type dataset struct {
	training, heldOut []packedRow
	settings          Settings

	pass  int
	order []int // of the training rows in that pass
}

func newDataset(rows []packedRow, s Settings) *dataset {
	rand.New(rand.NewPCG(s.Seed, streamSplit)).Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
	held := min((len(rows)+heldOutShare-1)/heldOutShare, mostHeldOut, len(rows)-1)
	return &dataset{heldOut: rows[:held], training: rows[held:], settings: s}
}

// at returns the rows of a step.
func (d *dataset) at(step int) []packedRow {
	rows := make([]packedRow, d.settings.Batch)
	for i := range rows {
		place, count := int64(step)*int64(len(rows))+int64(i), int64(len(d.training))
		if pass := int(place / count); d.order == nil || pass != d.pass {
			d.pass, d.order = pass, rand.New(rand.NewPCG(d.settings.Seed, streamFirstPass+uint64(pass))).Perm(len(d.training))
		}
		rows[i] = d.training[d.order[place%count]]
	}
	return rows
}

// sample returns the training rows whose loss is reported: those of the first steps.
func (d *dataset) sample() []packedRow { return slices.Concat(d.at(0), d.at(1)) }

// batch is the input of a step.
type batch struct {
	IDs, Labels *tensor.Tensor // int32 [batch, length]
	Key         *tensor.Tensor // of the step's random numbers

	Checkpoints int // how many of the first blocks a step recomputes
}

// pad lays out up to a batch of rows, in a shape that is one of a few. It also
// returns how many tokens count in the loss.
func (d *dataset) pad(packed []packedRow, step int) (b batch, targets int) {
	rows, length := make([]row, len(packed)), shortestBatch
	for i, p := range packed {
		rows[i] = p.unpack()
		length = max(length, len(rows[i].ids)-1)
	}
	length = min(engine.Bucket(length), d.settings.Length)

	ids := make([]int32, d.settings.Batch*length)
	labels := slices.Repeat([]int32{noLabel}, len(ids))
	for i, r := range rows {
		for j, id := range r.ids[:len(r.ids)-1] {
			ids[i*length+j] = id
			if r.counts(j + 1) {
				labels[i*length+j] = r.ids[j+1]
				targets++
			}
		}
	}
	key := tensor.From([]int64{int64(d.settings.Seed), int64(step)})
	return batch{IDs: tensor.From(ids, -1, length), Labels: tensor.From(labels, -1, length), Key: key}, targets
}
