package main

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/tensor"
)

// topKTask selects from rows of random numbers.
type topKTask struct{ Rows, Length, K int }

var topKTasks = []topKTask{{1, 1_000_000, 10}, {1, 152_000, 64}, {4096, 128, 8}, {1, 1_000_000, 1000}}

func (k topKTask) String() string { return fmt.Sprintf("%d-of-%dx%d", k.K, k.Rows, k.Length) }

func (k topKTask) start(eng *engine.Engine) job {
	selects := engine.Compile(eng, func(_ *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
		values, _ := x.TopK(k.K, 1)
		return values
	})
	return cycle(selects, uniform(0, k.Rows, k.Length))
}

// BenchmarkTopK also reports its quickest call, which other programs disturb least.
func BenchmarkTopK(b *testing.B) {
	for _, task := range topKTasks {
		b.Run(task.String(), func(b *testing.B) {
			j := task.start(enginetest.Open(b, "cpu"))
			least := time.Duration(math.MaxInt64)
			for b.Loop() {
				start := time.Now()
				_, err := j.call(b.Context())
				least = min(least, time.Since(start))
				require.NoError(b, err)
			}
			b.ReportMetric(float64(least), "least-ns")
		})
	}
}
