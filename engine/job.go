package engine

import (
	"context"
	"reflect"
	"runtime"
	"slices"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/internal/exec/ranks"
)

// inJob makes a call one transaction with the other ranks' calls of the same
// function, fn, if it turns out to have collectives.
func inJob(ctx context.Context, job *ranks.Job, fn any, call func(context.Context) error) (err error) {
	ctx, c := job.Begin(ctx, runtime.FuncForPC(reflect.ValueOf(fn).Pointer()).Name())
	err = ranks.ErrPanicked
	defer func() { err = c.End(err) }()
	return call(ctx)
}

// ownFirst returns devices, which are in order of preference, with this rank's at the
// front. The ranks of a machine take those of the best kind in turn.
func ownFirst(devices []backend.Info, localRank int) []backend.Info {
	best := 0
	for best < len(devices) && devices[best].Kind == devices[0].Kind {
		best++
	}
	own := localRank % best
	return slices.Concat(devices[own:best], devices[:own], devices[best:])
}
