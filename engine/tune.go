package engine

import (
	"fmt"
	"os"
	"strings"
	"time"
)

// Tune sets the most time that a Vulkan device spends, over the engine's life, on
// finding the fastest config of each large kernel of a compiled function; 0 is for
// none. Matmuls that differ only in their epilogue share one tuning. What it finds
// is checked against the plain kernel, and kept in the disk cache, from where it is
// used even with no budget. A kernel for which the time ran out is taken up again
// only under a larger budget. Checks of matmuls' default configs go on after that,
// until they alone have taken the budget.
//
// The default is the environment variable REPRISE_TUNE, a duration such as "30s"
// or "off". Without that, it is 10 seconds on a GPU that has a disk cache, and
// otherwise 0.
func Tune(budget time.Duration) Option { return func(o *options) { o.tune = &budget } }

// tuneBudget returns a negative budget if the device is to decide.
func (o options) tuneBudget() (time.Duration, error) {
	if o.tune != nil {
		if *o.tune < 0 {
			return 0, fmt.Errorf("the option Tune is %v; it must not be negative", *o.tune)
		}
		return *o.tune, nil
	}
	switch value := strings.ToLower(strings.TrimSpace(os.Getenv("REPRISE_TUNE"))); value {
	case "":
		return -1, nil
	case "off":
		return 0, nil
	default:
		budget, err := time.ParseDuration(value)
		if err != nil || budget < 0 {
			return 0, fmt.Errorf(`REPRISE_TUNE is %q; set it to a duration such as "30s", or to "off"`, value)
		}
		return budget, nil
	}
}
