package paging

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// cache stands in for a device. A slot's contents depend on all the tokens up to its own.
type cache struct {
	Pool
	slots map[int]string
}

func (c *cache) slot(t *Text, i int) int { return int(t.Pages[i/Size])*Size + i%Size }

// compute fills a text, and returns how many tokens that took.
func (c *cache) compute(t *Text, ids []int32, share bool) int {
	c.Adopt(t, ids)
	c.Reserve(t, For(len(ids)))
	from := t.Filled
	for i := from; i < len(ids); i++ {
		c.slots[c.slot(t, i)] = fmt.Sprint(ids[:i+1])
	}
	c.Fill(t, ids, share)
	return len(ids) - from
}

func newCache(pages int) *cache {
	c := &cache{slots: map[int]string{}}
	c.Grow(pages)
	return c
}

func TestEveryTextReadsWhatItsOwnTokensWrote(t *testing.T) {
	const longest = 3
	rng, c := rand.New(rand.NewPCG(1, 2)), newCache(4*longest)
	var texts [4]Text
	var ids [4][]int32
	for range 1000 {
		i := rng.IntN(len(texts))
		switch n := rng.IntN(longest*Size + 1); {
		case rng.IntN(8) == 0:
			c.Release(&texts[i])
		case rng.IntN(7) == 0:
			moved := map[int]string{}
			for to, from := range c.Shrink(min(c.Held()+rng.IntN(3), c.Len()), []*Text{&texts[0], &texts[1], &texts[2], &texts[3]}) {
				for slot := range Size {
					moved[to*Size+slot] = c.slots[int(from)*Size+slot]
				}
			}
			c.slots = moved
			c.Grow(4 * longest)
		case n < len(ids[i]):
			ids[i] = ids[i][:n]
			c.Truncate(&texts[i], n)
		default:
			for len(ids[i]) < n {
				ids[i] = append(ids[i], rng.Int32N(60)/59) // mostly alike, so that many are shared
			}
			c.compute(&texts[i], ids[i], rng.IntN(10) > 0)
		}
		held := map[int32]bool{}
		for i := range texts {
			text := &texts[i]
			require.Len(t, text.Pages, For(text.Filled))
			for j := text.Filled - 1; j >= 0; j -= 1 + j%7 {
				require.Equal(t, fmt.Sprint(ids[i][:j+1]), c.slots[c.slot(text, j)])
			}
			for _, page := range text.Pages {
				held[page] = true
			}
		}
		require.Equal(t, c.Len(), len(held)+c.Available())
	}
}

func TestAPrefixIsKeptUntilItsRoomIsNeededOrItIsForgotten(t *testing.T) {
	c, ones, twos := newCache(4), slices.Repeat([]int32{1}, 3*Size), slices.Repeat([]int32{2}, 2*Size)
	var a, b Text
	assert.Equal(t, 3*Size, c.compute(&a, ones, true))
	assert.Equal(t, 5, c.compute(&b, ones[:Size+5], true))
	c.Release(&a)
	c.Release(&b)
	assert.Equal(t, 3, c.Cached())

	assert.Equal(t, 2*Size, c.compute(&b, twos, true))
	c.Truncate(&b, 0)
	assert.Equal(t, Size, c.compute(&a, ones, true), "only its last page gave way")
	c.Truncate(&a, 0)
	assert.Equal(t, 2, c.Cached(), "what a text only adopted is not its to forget")
	assert.Equal(t, 2*Size, c.compute(&b, twos, true))
}
