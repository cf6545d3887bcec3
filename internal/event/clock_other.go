//go:build !windows

package event

import "time"

// Now is time.Now, by a clock that is fine enough to time one kernel.
func Now() time.Time { return time.Now() }
