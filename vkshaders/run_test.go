package vkshaders_test

import (
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/backend/vulkan"
	"github.com/reprise/reprise/graph"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/vkshaders/shader"
)

// open returns a device with adjusted traits, which validates every shader.
func open(t *testing.T, adjust ...func(*shader.Traits)) backend.Device {
	return vktest.Open(t, vktest.Config{
		OnCode: vktest.SPIRVChecker(t),
		Config: vulkan.Config{Adjust: func(traits *shader.Traits) {
			for _, f := range adjust {
				f(traits)
			}
		}},
	})
}

func asGPU(t *shader.Traits)      { t.Software = false }
func asSoftware(t *shader.Traits) { t.Software = true }
func asPlain(t *shader.Traits)    { t.Plain = true }

// withFewRegisters gives a GPU the Raspberry Pi's tiles.
func withFewRegisters(t *shader.Traits) { t.Software, t.VendorID = false, broadcom }

// leastAllowed leaves a device only what Vulkan 1.1 requires, but for the range
// of a binding, and a grid so small that most dispatches need all its axes.
func leastAllowed(t *shader.Traits) {
	storageRange := t.MaxStorageRange
	vktest.Floor(t)
	t.MaxStorageRange, t.MaxGroups = storageRange, [3]int{3, 2, 65535}
}

// job is a graph with the contents of its parameters. It serves where a
// conformance.Case would be too large for the oracle, or has another reference.
type job struct {
	ir.Graph
	data [][]byte
}

type element interface{ float32 | int32 }

func bytesOf[T element](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), 4*len(s))
}

// input adds a parameter whose element i is f(i).
func input[T element](j *job, f func(i int) T, shape ...int) *ir.Node {
	values, dt := tabulate(ir.Shape(shape).Len(), f), ir.Int32
	if _, ok := any(values).([]float32); ok {
		dt = ir.Float32
	}
	n := ir.NewParam(dt, shape)
	j.Params, j.data = append(j.Params, n), append(j.data, bytesOf(values))
	return n
}

func tabulate[T any](n int, f func(i int) T) []T {
	values := make([]T, n)
	for i := range values {
		values[i] = f(i)
	}
	return values
}

// loaded is a job on a device.
type loaded struct {
	backend.Program
	params, results []backend.Arg
}

// start loads a job with the given results, and runs it once.
func (j *job) start(tb testing.TB, dev backend.Device, results ...*ir.Node) loaded {
	j.Results = results
	p, err := graph.Build(&j.Graph, plan.Options{Target: dev.Target(), Verify: true})
	require.NoError(tb, err)
	alloc := func(bytes int) backend.Arg {
		buffer, err := dev.Alloc(bytes)
		require.NoError(tb, err)
		tb.Cleanup(buffer.Free)
		return backend.Arg{Buffer: buffer}
	}
	var l loaded
	for i, data := range j.data {
		l.params = append(l.params, alloc(len(data)))
		require.NoError(tb, l.params[i].Buffer.Write(data))
	}
	for _, bytes := range p.Results {
		l.results = append(l.results, alloc(bytes))
	}
	l.Program, err = dev.Load(p)
	require.NoError(tb, err)
	tb.Cleanup(l.Release)
	require.NoError(tb, l.Run(tb.Context(), l.params, l.results))
	return l
}

func download[T element](t *testing.T, a backend.Arg, n int) []T {
	values := make([]T, n)
	require.NoError(t, a.Buffer.Read(bytesOf(values)))
	return values
}

// evaluate runs a job for results of one type.
func evaluate[T element](t *testing.T, dev backend.Device, j *job, results ...*ir.Node) [][]T {
	l := j.start(t, dev, results...)
	return tabulate(len(results), func(i int) []T { return download[T](t, l.results[i], results[i].Len()) })
}

// requireEach is require.Equal for slices too long to print.
func requireEach[T element](t *testing.T, got []T, want func(i int) T) {
	t.Helper()
	for i, g := range got {
		if w := want(i); g != w {
			require.Equal(t, w, g, "element %d", i)
		}
	}
}
