package vulkan

import (
	"maps"
	"sync"

	"github.com/reprise/reprise/graph/kernel"
)

// withheld is the attention whose kernels the driver has refused, or gets wrong. The
// planner is told that the device has none, and so uses the definition.
type withheld struct {
	mu    sync.Mutex
	sizes map[kernel.AttentionSpec]bool // whether the driver blamed a lack of memory
}

func (w *withheld) add(a *kernel.AttentionSpec, forMemory bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.sizes == nil {
		w.sizes = map[kernel.AttentionSpec]bool{}
	}
	w.sizes[a.Problem()] = forMemory
}

// forgive drops the refusals that blamed memory, for when it has proved to be
// short: the definition needs far more of it than the kernels do.
func (w *withheld) forgive() {
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.DeleteFunc(w.sizes, func(_ kernel.AttentionSpec, forMemory bool) bool { return forMemory })
}

// narrow returns a Target's Attention less what is withheld now. Its answers do
// not change while a graph is planned.
func (w *withheld) narrow(has func(*kernel.AttentionSpec) bool) func(*kernel.AttentionSpec) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	sizes := maps.Clone(w.sizes)
	return func(a *kernel.AttentionSpec) bool {
		_, refused := sizes[a.Problem()]
		return !refused && has(a)
	}
}
