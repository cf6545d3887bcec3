package event

import (
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTheClockMovesInSmallSteps(t *testing.T) {
	if runtime.GOOS == "js" {
		t.Skip("JavaScript's clock counts milliseconds")
	}
	least := time.Hour
	for steps, last := 0, Now(); steps < 100; {
		if now := Now(); now != last {
			least, last, steps = min(least, now.Sub(last)), now, steps+1
		}
	}
	assert.Positive(t, least)
	assert.Less(t, least, 100*time.Microsecond)
	assert.WithinDuration(t, time.Now(), Now(), time.Minute)
	var last time.Time
	assert.Zero(t, testing.AllocsPerRun(10, func() { last = Now() }))
	assert.NotZero(t, last)
}
