package exec

import "github.com/reprise/reprise/backend/hostmem"

// HostCapacity is [hostmem.Capacity], for the packages that know no backend.
func HostCapacity(wanted int64) int64 { return hostmem.Capacity(wanted) }
