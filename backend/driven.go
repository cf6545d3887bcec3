package backend

import (
	"context"

	"github.com/reprise/reprise/graph/plan"
)

// Driven is a device behind a driver, which may take long and may fail for good.
type Driven interface {
	// LoadContext is Load, but gives up tuning once ctx is done.
	LoadContext(ctx context.Context, p *plan.Plan) (Program, error)

	// Lost returns the first ErrLost that the device gave, or nil. After that its
	// memory may hold anything, and all that is left to do is to free things.
	Lost() error
}
