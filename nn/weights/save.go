package weights

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/atomicfile"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/exec/ranks"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/internal/tree"
	"github.com/reprise/reprise/tensor"
)

// Save writes a model's variables to one safetensors file, in their own types.
// One that is shared is written once, under its first path. However the process
// ends, path has the old file or the new one, whole. Its folder must exist.
//
// The values are those of one moment: calls in other goroutines wait while they
// are written.
//
// If several ranks train the model, all must call it. Rank 0 writes the file, with whole
// tensors even of sharded variables, and all ranks get the same outcome.
func Save(path string, model any, opts ...Option) error {
	job := tree.JobOf(model)
	if err := job.Conclude(saving, save(job, path, model, newOptions(opts))); err != nil {
		return fmt.Errorf("save %s: %w", path, err)
	}
	return nil
}

func save(job *ranks.Job, path string, model any, o *options) error {
	vs, err := o.variables(model)
	if err != nil {
		return err
	}
	// With the widest types first, every tensor is aligned for its own.
	names := vs.names()
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(vs[b].DType().Size(), vs[a].DType().Size()) })

	o.metadata[versionKey] = strconv.Itoa(version)
	h := header{entries: make(map[string]entry), metadata: o.metadata}
	end, formats := int64(0), formatsIn(model)
	for _, name := range names {
		if name == metadataKey || !utf8.ValidString(name) {
			return fmt.Errorf("a tensor cannot be named %q; rename it", name)
		}
		v, start := vs[name], end
		if formats[v] != "" {
			h.metadata[formatKey+name] = formats[v]
		}
		end += int64(ir.Shape(v.Shape()).Len()) * int64(v.DType().Size())
		h.entries[name] = entry{formatName(v.DType()), v.Shape(), []int64{start, end}}
	}
	prefix, err := h.encode()
	if err != nil {
		return err
	}
	if err := job.Conclude(saving, nil); err != nil {
		return err
	}
	if job != nil && job.Rank > 0 {
		return contribute(vs, names)
	}
	return atomicfile.Write(path, func(w io.Writer) error {
		if _, err := w.Write(prefix); err != nil {
			return err
		}
		return trace.Read(vs.all(), func(r *exec.Reader) error {
			for _, name := range names {
				if err := r.Dump((*exec.Variable)(vs[name]), w); err != nil {
					return fmt.Errorf("tensor %q: %w", name, err)
				}
			}
			return nil
		})
	})
}

func (vs variables) all() (all []*exec.Variable) {
	for _, v := range vs {
		all = append(all, (*exec.Variable)(v))
	}
	return all
}

func formatName(dt tensor.DType) string {
	for name, candidate := range dtypes {
		if candidate == dt {
			return name
		}
	}
	panic("weights: no name for " + dt.String())
}
