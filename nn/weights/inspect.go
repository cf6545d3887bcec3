package weights

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/reprise/reprise/inspect"
)

// Inspect describes a file, which is as [Open] takes it, from its headers.
func Inspect(path string) (*inspect.Report, error) {
	f, err := Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	r, lacking := inspect.NewReport("safetensors"), make(map[string]string) // the first tensor of each type
	r.Metadata = f.Metadata()
	for _, name := range f.Names() {
		e := f.homes[name].entries[name]
		t := inspect.NewTensor(name, e.DType, e.Shape)
		if dt, ok := dtypes[e.DType]; ok {
			t.DType = dt.String()
		} else {
			lacking[e.DType] = cmp.Or(lacking[e.DType], name)
		}
		r.Tensors = append(r.Tensors, t)
	}
	for _, dtype := range slices.Sorted(maps.Keys(lacking)) {
		r.Unsupported = append(r.Unsupported, fmt.Sprintf("type %s is not supported, as in %q", dtype, lacking[dtype]))
	}
	return r, nil
}
