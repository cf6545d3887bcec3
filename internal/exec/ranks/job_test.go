package ranks

import (
	"context"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/plan"
)

// channels is a Transport among goroutines, with short pieces.
type channels struct {
	rank   int
	links  [][]chan []byte // from, to
	closes <-chan struct{}
}

func (c channels) Rank() int  { return c.rank }
func (c channels) Size() int  { return len(c.links) }
func (c channels) Piece() int { return 64 }
func (c channels) Close()     { <-c.closes }

func (c channels) AllGather(part []byte) (all []byte) {
	for _, link := range c.links[c.rank] {
		link <- slices.Clone(part)
	}
	for _, from := range c.links {
		all = append(all, <-from[c.rank]...)
	}
	return all
}

func (c channels) Shift(send []byte, _ int) []byte {
	c.links[c.rank][(c.rank+1)%c.Size()] <- slices.Clone(send)
	return <-c.links[(c.rank+c.Size()-1)%c.Size()][c.rank]
}

func (c channels) Broadcast(data []byte, root int) {
	copy(data, c.AllGather(data)[root*len(data):])
}

// onRanks runs a job, and fails if that deadlocks. Its transport hangs when it is closed.
func onRanks(t *testing.T, size int, body func(*testing.T, *Job)) {
	synctest.Test(t, func(t *testing.T) {
		links, closes := make([][]chan []byte, size), make(chan struct{})
		defer close(closes)
		for from := range links {
			for range size {
				links[from] = append(links[from], make(chan []byte, 2))
			}
		}
		var wg sync.WaitGroup
		for rank := range size {
			j, err := Start(func() (Transport, error) { return channels{rank, links, closes}, nil })
			require.NoError(t, err)
			wg.Go(func() {
				body(t, j)
				assert.NoError(t, j.Close())
				assert.ErrorIs(t, j.Agree("more", nil), ErrClosed)
			})
		}
		wg.Wait()
	})
}

// sum returns the sum over the ranks of n numbers from a first one.
func sum(c *Call, first, n int) ([]int64, error) {
	values := make([]int64, n)
	for i := range values {
		values[i] = int64(first + i)
	}
	x := &plan.Collective{Exchange: ir.Exchange{Kind: ir.AllReduce}, DType: ir.Int64, Shape: ir.Shape{n}}
	transfer, err := c.Send(x, "", false, func(data []byte) error {
		_, err := binary.Encode(data, binary.NativeEndian, values)
		return err
	})
	if err != nil {
		return nil, err
	}
	result, err := transfer.Wait(context.Background())
	if err == nil {
		defer transfer.Release()
		_, err = binary.Decode(result, binary.NativeEndian, values)
	}
	return values, err
}

func TestSumsOfAnyLengthGoRoundAnyRing(t *testing.T) {
	for _, size := range []int{2, 3, 7} {
		onRanks(t, size, func(t *testing.T, j *Job) {
			_, c := j.Begin(t.Context(), "f")
			for _, n := range []int{1, 2, 5, 8 * size, 8*size + 1, 131} {
				got, err := sum(c, j.Rank, n)
				assert.NoError(t, err)
				for i, v := range got {
					assert.EqualValues(t, size*i+size*(size-1)/2, v, "element %d of %d, on %d ranks", i, n, size)
				}
			}
			assert.NoError(t, c.End(nil))
		})
	}
}

func TestGatherTakesAnyLengths(t *testing.T) {
	onRanks(t, 3, func(t *testing.T, j *Job) {
		all, err := j.Gather("texts", []byte(strings.Repeat("ab", 50*j.Rank)))
		assert.NoError(t, err)
		assert.Equal(t, [][]byte{{}, []byte(strings.Repeat("ab", 50)), []byte(strings.Repeat("ab", 100))}, all)
	})
}

// Any ranks may fail before, between or after a call's two collectives, or in a
// function of their own. A sum of step numbers shows if a rank is out of step.
func TestACallFailsOnAllRanksOrOnNone(t *testing.T) {
	const size, own = 3, 3
	onRanks(t, size, func(t *testing.T, j *Job) {
		rng := rand.New(rand.NewPCG(1, 2)) // the same on all ranks
		for step := range 300 {
			function, failsAt := []string{"train", "evaluate"}[rng.IntN(2)], []int{rng.IntN(12), rng.IntN(12), rng.IntN(12)}
			if failsAt[j.Rank] == own {
				_, c := j.Begin(t.Context(), "sample")
				assert.Error(t, c.End(errors.New("nobody else's concern")))
			}
			_, c := j.Begin(t.Context(), function)
			var err error
			for at := 0; at <= 2 && err == nil; at++ {
				if failsAt[j.Rank] == at {
					err = context.Canceled
				} else if at < 2 {
					var got []int64
					if got, err = sum(c, step, 1); err == nil {
						assert.EqualValues(t, size*step, got[0])
					}
				}
			}
			if err = c.End(err); slices.Min(failsAt) < own {
				assert.ErrorIs(t, err, context.Canceled, "step %d: %v", step, failsAt)
			} else {
				assert.NoError(t, err, "step %d: %v", step, failsAt)
			}
		}
	})
}
