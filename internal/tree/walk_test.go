package tree

import (
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/tensor"
)

func TestAWalkStopsAtAVariable(t *testing.T) {
	var paths []string
	Walk(struct{ Weight *tensor.Variable }{tensor.NewParam(tensor.Ones(2))}, func(path []string, _ reflect.Value) bool {
		paths = append(paths, strings.Join(path, "."))
		return true
	})
	assert.Equal(t, []string{"", "Weight"}, paths)
}
