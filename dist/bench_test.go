package dist_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/dist"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/tensor"
)

// BenchmarkAllReduce times a call that sums a variable among the ranks. Run the test
// binary under mpiexec, with a count that all ranks share: -test.benchtime 20x.
func BenchmarkAllReduce(b *testing.B) {
	w, err := dist.Join()
	require.NoError(b, err)
	if w.Size() == 1 {
		b.Skip("it needs mpiexec")
	}
	defer w.Close()
	e := enginetest.Open(b, "cpu")
	for _, bytes := range []int{4, 1 << 20, 16 << 20} {
		v := tensor.NewVariable(tensor.Zeros(bytes / 4))
		sum := engine.Compile(e, func(s *tensor.Scope, _ struct{}) struct{} {
			v.Set(s, w.AllReduce(s, v.Get(s)))
			return struct{}{}
		})
		call := func(b *testing.B) {
			_, err := sum.Call(b.Context(), struct{}{})
			require.NoError(b, err)
		}
		b.Run(fmt.Sprint(bytes), func(b *testing.B) {
			b.SetBytes(int64(bytes))
			call(b)
			for b.Loop() {
				call(b)
			}
		})
	}
}
