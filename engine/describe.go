package engine

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/internal/tree"
)

// describe returns, in words, the signature of a value that has been read before.
func describe(v reflect.Value) []tree.Field {
	s := tree.Signature{Describe: true}
	_ = s.Read(v) // it cannot fail the second time
	return s.Fields
}

func describeInput(r request) []tree.Field {
	fields := describe(r.input)
	if r.training != trace.TrainingUnset {
		fields = append(fields, tree.Field{Path: "(training flag)", Text: strconv.FormatBool(r.training == trace.TrainingOn)})
	}
	return fields
}

// family returns a signature with the sizes of its dynamic axes left out.
func (f *function) family(fields []tree.Field) ([]tree.Field, error) {
	family := slices.Clone(fields)
	if f.options.piece && len(f.options.dynamic) > 0 {
		for i, field := range fields {
			if field.Shape != nil {
				family[i].Text = fmt.Sprintf("%v%v", field.DType, slices.Repeat([]string{"?"}, len(field.Shape)))
			}
		}
		return family, nil
	}
	sizes := make([][]string, len(fields))
	for _, dynamic := range f.options.dynamic {
		if key := "[" + dynamic.field + "]"; slices.ContainsFunc(fields, func(field tree.Field) bool { return under(field.Path, key) }) {
			dynamic.field = key
		}
		found := false
		for i, field := range fields {
			if !under(field.Path, dynamic.field) && !under(dynamic.field, field.Path) {
				continue
			}
			// A path that leads into a nil is not a mistake.
			found = found || under(field.Path, dynamic.field) || field.Text == "nil"
			if field.Shape == nil || !under(field.Path, dynamic.field) {
				continue
			}
			rank := len(field.Shape)
			if dynamic.axis < -rank || dynamic.axis >= rank {
				return nil, f.errorf("DynamicAxis(%q, %d): %s is %s, which has no such axis", dynamic.field, dynamic.axis, tree.Subject(field.Path), field.Text)
			}
			if sizes[i] == nil {
				sizes[i] = strings.Fields(strings.Trim(field.Shape.String(), "[]"))
			}
			sizes[i][(dynamic.axis+rank)%rank] = "?"
			family[i].Text = fmt.Sprintf("%v%v", field.DType, sizes[i])
		}
		if !found {
			return nil, f.errorf("DynamicAxis(%q, %d): the input has no such field; it is %s", dynamic.field, dynamic.axis, summary(fields))
		}
	}
	return family, nil
}

// under reports whether a path is, or is inside, a field.
func under(path, field string) bool {
	rest, ok := strings.CutPrefix(path, field)
	return ok && (field == "" || rest == "" || rest[0] == '.' || rest[0] == '[')
}

// summary returns a signature in one line.
func summary(fields []tree.Field) string {
	parts := make([]string, len(fields))
	for i, field := range fields {
		parts[i] = strings.TrimSpace(field.Path + " " + field.Text)
	}
	return strings.Join(parts, ", ")
}
