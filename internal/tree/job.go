package tree

import (
	"slices"

	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/exec/ranks"
)

// JobOf returns the job whose ranks train a model together, or nil.
func JobOf(model any) *ranks.Job {
	job := ranks.Current()
	if job == nil {
		return nil
	}
	found, _ := Variables(model) // the load or the save reports that
	if !slices.ContainsFunc(found, func(v Named) bool { return (*exec.Variable)(v.Variable).Spread() != exec.Local }) {
		return nil
	}
	return job
}
