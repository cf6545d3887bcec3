package stopstring

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTextIsHeldBackOnlyWhileItMayBeginAStopString(t *testing.T) {
	f := Filter{Stops: []string{"éab", "xy"}}
	var got []string
	for _, more := range []string{"1é", "a", "é", "c x", "y2"} {
		text, stopped := f.Add(more, false)
		assert.Equal(t, more == "y2", stopped)
		got = append(got, text)
	}
	assert.Equal(t, []string{"1", "", "éa", "éc ", ""}, got)
}

func TestNoPartOfAStopStringIsPassedOn(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	word := func(n int) (s string) {
		for range n {
			s += []string{"a", "b", "é"}[rng.IntN(3)]
		}
		return s
	}
	for range 2000 {
		f, all, got := Filter{Stops: []string{word(2 + rng.IntN(3)), word(3)}}, "", ""
		for left, stopped := 6, false; left > 0 && !stopped; left-- {
			var text string
			more := word(rng.IntN(4))
			text, stopped = f.Add(more, left == 1)
			all, got = all+more, got+text
			require.Equal(t, strings.Contains(all, f.Stops[0]) || strings.Contains(all, f.Stops[1]), stopped)
		}
		first, _, _ := strings.Cut(all, f.Stops[0])
		second, _, _ := strings.Cut(all, f.Stops[1])
		require.Equal(t, min(first, second), got)
	}
}
