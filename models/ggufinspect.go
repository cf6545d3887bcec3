package models

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/reprise/reprise/inspect"
	"github.com/reprise/reprise/models/internal/gguf"
	"github.com/reprise/reprise/models/tokenizer"
)

// InspectGGUF describes a GGUF file, or all the parts of a split one, and says what [LoadLM] would refuse in it.
func InspectGGUF(ctx context.Context, path string) (*inspect.Report, error) {
	file, err := gguf.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	r := inspect.NewReport("gguf")
	for key, value := range file.Values {
		const longest = 16
		if list := reflect.ValueOf(value); list.Kind() == reflect.Slice && list.Len() > longest {
			value = fmt.Sprintf("a list of %d (%v)", list.Len(), list.Type().Elem())
		}
		r.Metadata[key] = fmt.Sprint(value)
	}

	a, name, known := ggufArchitectureOf(file)
	if known {
		_, _, _ = a.configOf(file, name) // the file keeps every refusal, and LoadLM finds any other error again
	}
	r.Unsupported = append(r.Unsupported, file.Refusals()...)
	faults := make(map[string]string) // the first tensor that has each
	for _, name := range slices.Sorted(maps.Keys(file.Tensors)) {
		t := file.Tensors[name]
		r.Tensors = append(r.Tensors, inspect.NewTensor(name, t.Type.String(), t.Shape))
		if fault := fmt.Sprintf("type %v is not supported", t.Type); !t.Type.Supported() {
			faults[fault] = cmp.Or(faults[fault], name)
		}
		if ours, _ := a.names.translate(name); known && ours == "" && !isGGUFRope(name) {
			const fault = "the architecture has no place for a tensor"
			faults[fault] = cmp.Or(faults[fault], name)
		}
	}
	for _, fault := range slices.Sorted(maps.Keys(faults)) {
		r.Unsupported = append(r.Unsupported, fmt.Sprintf("%s, as in %q", fault, faults[fault]))
	}

	if len(r.Unsupported) > 0 {
		_, err = tokenizer.Load(path)
	} else {
		_, err = LoadLM(ctx, path) // which leaves the weights in the file
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	} else if err != nil {
		r.Unsupported = append(r.Unsupported, err.Error())
	}
	return r, nil
}
