// Package data goes through a data set in batches: shuffled, loaded ahead of
// their use, and resumable from a small [Position].
//
// It knows the examples only by their indices. A function of yours turns some
// indices into a batch, of any type.
package data

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"sync"

	"github.com/reprise/reprise/internal/exec/ranks"
	"github.com/reprise/reprise/tensor"
)

// LoadFunc returns the batch of the examples at some indices. It runs on a goroutine of
// its own, and should return soon once ctx is done. A [*tensor.Error] that it panics
// with counts as its error.
//
// Draw any augmentation from rng, which follows from the seed and the batch's place alone.
// A resumed run then repeats it, however many batches load at once.
type LoadFunc[B any] func(ctx context.Context, indices []int, rng *rand.Rand) (B, error)

// Loader makes the batches of a data set. It has no state, and is safe for concurrent use.
type Loader[B any] struct {
	order
	load LoadFunc[B]
}

// Position is a place in a run of epochs. The zero value is the start. Save it, say in the
// progress of weights.SaveState, to resume with exactly the batches that were to come.
type Position struct {
	Epoch    int // how many are finished
	Examples int // how many of this epoch's have been given, to all ranks together

	// Order identifies the seed and the number of examples, so that an epoch
	// that was begun is not finished in another order. Zero suits any.
	Order uint32
}

// NewLoader returns a loader of batches of some size, from so many examples.
func NewLoader[B any](examples, batchSize int, load LoadFunc[B], opts ...Option) (*Loader[B], error) {
	if load == nil {
		return nil, errors.New("data.NewLoader: the function that loads a batch is nil")
	}
	o, err := newOrder(examples, batchSize, opts)
	if err != nil {
		return nil, fmt.Errorf("data.NewLoader: %w", err)
	}
	return &Loader[B]{o, load}, nil
}

// Len returns the number of batches in an epoch, which is the same for every rank.
func (l *Loader[B]) Len() int { return len(l.ends(0)) }

// Epoch yields the batches from a position to the end of its epoch; nil is the start. It moves the
// position past each batch just before yielding it, and with the last, to the start of the next epoch.
// So save the position after the step that trains on the batch.
//
// An error, of a load or of ctx, is the last thing yielded, and leaves the position before the batch
// that is missing. However the loop ends, every load has been cancelled and has returned by then.
func (l *Loader[B]) Epoch(ctx context.Context, at *Position) iter.Seq2[B, error] {
	return func(yield func(B, error) bool) {
		if err := l.run(ctx, at, yield); err != nil {
			var none B
			yield(none, err)
		}
	}
}

// loading is a batch whose load has been started.
type loading[B any] struct {
	done  chan struct{}
	batch B
	err   error
}

func (l *Loader[B]) run(ctx context.Context, at *Position, yield func(B, error) bool) error {
	if at == nil {
		at = new(Position)
	}
	if err := l.check(*at); err != nil {
		return err
	}
	var loads sync.WaitGroup
	defer loads.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	epoch, indices := at.Epoch, l.indices(at.Epoch)
	bounds := append([]int{at.Examples}, l.ends(at.Examples)...)
	batches := len(bounds) - 1
	var queue []*loading[B]
	// fill starts loads until the queue has l.prefetch batches, from batch i on.
	fill := func(i int) {
		for next := i + len(queue); next < batches && len(queue) < l.prefetch && ctx.Err() == nil; next++ {
			first, end := ranks.Share(bounds[next+1]-bounds[next], l.rank, l.ranks)
			first, end = bounds[next]+first, bounds[next]+end
			b := &loading[B]{done: make(chan struct{})}
			queue = append(queue, b)
			loads.Go(func() { b.run(ctx, l.load, indices[first:end:end], l.generator(epoch, first)) })
		}
	}
	if batches == 0 { // only a position that was saved with another batch size leaves none
		*at = Position{Epoch: epoch + 1}
	}
	fill(0)
	for i := range batches {
		if ctx.Err() == nil {
			<-queue[0].done
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		b := queue[0]
		if b.err != nil {
			return fmt.Errorf("loading the batch after %d examples of epoch %d: %w", bounds[i], epoch, b.err)
		}
		queue[0], queue = nil, queue[1:]
		fill(i + 1)
		if *at = (Position{epoch, bounds[i+1], l.id()}); i+1 == batches {
			*at = Position{Epoch: epoch + 1}
		}
		if !yield(b.batch, nil) {
			break
		}
	}
	return nil
}

func (b *loading[B]) run(ctx context.Context, load LoadFunc[B], indices []int, rng *rand.Rand) {
	defer close(b.done)
	b.err = errors.New("the function ended its goroutine") // as a test's FailNow does
	err, panicked := tensor.Try(func() (err error) {
		b.batch, err = load(ctx, indices, rng)
		return err
	})
	b.err = errors.Join(err, panicked)
}
