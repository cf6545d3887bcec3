package data

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
)

// Option is a setting of a [Loader].
type Option func(*order)

// Shuffle gives each epoch an order of its own, which follows from the seed and the
// epoch's number alone. By default the examples come in order, and the seed is 0.
func Shuffle(seed uint64) Option { return func(o *order) { o.shuffled, o.seed = true, seed } }

// DropLast leaves out an epoch's last batch if it is short, so that all have one shape.
func DropLast() Option { return func(o *order) { o.dropLast = true } }

// Prefetch sets how many batches load at once, while the loop works on the one before
// them. The default is 1. With more, the [LoadFunc] must be safe for concurrent use.
func Prefetch(batches int) Option { return func(o *order) { o.prefetch = batches } }

// Share gives one of several ranks, counted from 0, its part of each batch, for data
// parallelism. The batch size is that of all the ranks together, and must be a multiple of
// their number. All use the same seed and [Position], and get as many batches.
//
// The parts of a short last batch may differ by one example. If it has too few
// to go round, it is joined to the batch before it.
func Share(rank, ranks int) Option { return func(o *order) { o.rank, o.ranks = rank, ranks } }

// order says which examples each batch has.
type order struct {
	examples, batchSize int
	seed                uint64
	shuffled, dropLast  bool
	rank, ranks         int
	prefetch            int
}

func newOrder(examples, batchSize int, opts []Option) (o order, err error) {
	o = order{examples: examples, batchSize: batchSize, ranks: 1, prefetch: 1}
	for _, opt := range opts {
		opt(&o)
	}
	switch {
	case examples < 1 || batchSize < 1:
		err = fmt.Errorf("there are %d examples in batches of %d; both must be at least 1", examples, batchSize)
	case o.prefetch < 1:
		err = fmt.Errorf("the batches to prefetch are %d; they must be at least 1", o.prefetch)
	case o.rank < 0 || o.rank >= o.ranks:
		err = fmt.Errorf("there is no rank %d of %d; they count from 0", o.rank, o.ranks)
	case batchSize%o.ranks != 0:
		err = fmt.Errorf("a batch of %d does not divide among %d ranks; its size must be a multiple of their number", batchSize, o.ranks)
	case examples < o.ranks:
		err = fmt.Errorf("%d examples are too few for %d ranks; each needs at least 1", examples, o.ranks)
	case o.dropLast && examples < batchSize:
		err = fmt.Errorf("DropLast would leave nothing of %d examples in batches of %d; use smaller batches", examples, batchSize)
	}
	return o, err
}

// id is never 0. It leaves out the batch size and the ranks, so a run may resume with others.
func (o order) id() uint32 {
	return max(crc32.ChecksumIEEE(fmt.Append(nil, o.examples, o.shuffled, o.seed)), 1)
}

func (o order) check(at Position) error {
	switch {
	case at.Order != 0 && at.Order != o.id():
		return fmt.Errorf("the position was saved with another seed or number of examples; restore those, or begin the epoch again from Position{Epoch: %d}", at.Epoch)
	case at.Epoch < 0 || at.Examples < 0 || at.Examples >= o.examples:
		return fmt.Errorf("the position, after %d examples of epoch %d, is not in a data set of %d", at.Examples, at.Epoch, o.examples)
	}
	return nil
}

// indices returns the examples in the order of an epoch.
func (o order) indices(epoch int) []int {
	if o.shuffled {
		return o.generator(epoch, -1).Perm(o.examples)
	}
	indices := make([]int, o.examples)
	for i := range indices {
		indices[i] = i
	}
	return indices
}

// generator returns the random numbers of a place in an epoch; those of −1 shuffle it.
// Saved positions depend on them, so they must never change.
func (o order) generator(epoch, place int) *rand.Rand {
	var key [32]byte
	for i, word := range []uint64{o.seed, uint64(epoch), uint64(place)} {
		binary.LittleEndian.PutUint64(key[8*i:], word)
	}
	return rand.New(rand.NewChaCha8(key))
}

// ends returns where each batch ends, of those that follow so many examples of an epoch.
func (o order) ends(done int) (ends []int) {
	for ; o.examples-done >= o.batchSize; done += o.batchSize {
		ends = append(ends, done+o.batchSize)
	}
	switch rest := o.examples - done; {
	case o.dropLast:
	case rest >= o.ranks:
		ends = append(ends, o.examples)
	case ends != nil:
		ends[len(ends)-1] = o.examples
	}
	return ends
}
