package finetune

import (
	"math/rand/v2"
	"slices"
)

const (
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
