package weights

import (
	"reflect"

	"github.com/reprise/reprise/internal/tree"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// formatKey, with a tensor's name after it, is in the metadata for the Words of each matrix in one
// of GGUF's types. Shapes alone do not tell some of those apart, such as Q4_0 and IQ4_NL.
const formatKey = "reprise.quantized."

// formatsIn returns the Format of each quantised matrix in a model, by its Words.
func formatsIn(model any) map[*tensor.Variable]string {
	formats := make(map[*tensor.Variable]string)
	tree.Walk(model, func(_ []string, v reflect.Value) bool {
		if v.Type() == reflect.TypeFor[nn.Quantized]() && v.CanInterface() {
			q := v.Interface().(nn.Quantized)
			formats[q.Words] = q.Format
		}
		return true
	})
	return formats
}
