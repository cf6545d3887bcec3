// Package conformance is the one suite that every device passes.
//
// [Run] compares a device with package oracle, on graphs that reach each kind
// of kernel. This package's own tests compare the public ops and their
// gradients, on each backend, with values that PyTorch computed.
package conformance

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/graph"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/oracle"
	"github.com/reprise/reprise/graph/plan"
)

// Case is a graph with values for its parameters.
type Case struct {
	ir.Graph
	Values [][]ir.Scalar

	// A float is right within Rel times its size, plus Abs. Both are 0 unless set.
	Rel, Abs float64

	// Tight also runs the case under the least memory budget that can be met.
	Tight bool

	// Pausing passes some of the values through the host, as collectives do.
	Pausing bool

	rng *rand.Rand
}

// NewCase returns an empty case whose random values follow from the seed.
func NewCase(seed uint64) *Case { return &Case{rng: rand.New(rand.NewPCG(seed, 1))} }

// Input adds a parameter with the given values, repeated to fill the shape.
func (c *Case) Input(dt ir.DType, values []ir.Scalar, shape ...int) *ir.Node {
	n := ir.NewParam(dt, shape)
	c.Params = append(c.Params, n)
	c.Values = append(c.Values, slices.Repeat(values, n.Len()/max(len(values), 1)+1)[:n.Len()])
	return n
}

// Whole adds a parameter of whole numbers from lo to hi, on which float
// arithmetic is exact in any order.
func (c *Case) Whole(dt ir.DType, lo, hi int, shape ...int) *ir.Node {
	return c.drawn(dt, shape, func() float64 { return float64(lo + c.rng.IntN(hi-lo+1)) })
}

// Normal adds a Float32 parameter drawn from the standard normal distribution.
func (c *Case) Normal(shape ...int) *ir.Node { return c.drawn(ir.Float32, shape, c.rng.NormFloat64) }

func (c *Case) drawn(dt ir.DType, shape ir.Shape, draw func() float64) *ir.Node {
	values := make([]ir.Scalar, shape.Len())
	for i := range values {
		values[i] = dt.Scalar(draw())
	}
	return c.Input(dt, values, shape...)
}

// Want adds results.
func (c *Case) Want(nodes ...*ir.Node) { c.Results = append(c.Results, nodes...) }

// Write gives a parameter a new value.
func (c *Case) Write(param, value *ir.Node) {
	c.Writes = append(c.Writes, ir.Write{Param: slices.Index(c.Params, param), Value: value})
}

// Check runs the case on a device, and compares its results and parameters with
// the oracle's. It runs fused and specialised kernels, recorded anew and then
// captured, and unfused generic ones; all three must give the same bits.
func (c *Case) Check(t *testing.T, dev backend.Device) {
	t.Helper()
	want := oracle.Run(&c.Graph, c.Values)
	if want.BadIndex {
		want.Params = c.Values
	}
	planned := &c.Graph
	if c.Pausing {
		planned = withCollectives(planned)
	}
	var first [][]ir.Scalar
	for _, mode := range []struct{ eager, captured, tight bool }{{}, {captured: true}, {eager: true}, {tight: true}} {
		if mode.tight && !c.Tight {
			continue
		}
		opts := plan.Options{Target: dev.Target(), Unfused: mode.eager, Generic: mode.eager, Budget: ir.Flag(mode.tight), Commit: c.Pausing, Verify: true}
		p, err := graph.Build(planned, opts)
		if over, ok := errors.AsType[*plan.BudgetError](err); ok {
			opts.Budget = int(over.Least)
			p, err = graph.Build(planned, opts)
		}
		require.NoError(t, err, "%v", planned)
		got := c.run(t, dev, p, mode.captured)
		require.Equal(t, want.BadIndex, got.BadIndex, "whether an index is out of range")
		nodes, all, expected := slices.Concat(c.Params, c.Results), slices.Concat(got.Params, got.Results), slices.Concat(want.Params, want.Results)
		if want.BadIndex {
			nodes = c.Params // the results mean nothing
		}
		for i, n := range nodes {
			fault := differ(n.DType, expected[i], all[i], c.Rel, c.Abs)
			if fault == "" && first != nil {
				if fault = differ(n.DType, first[i], all[i], 0, 0); fault != "" {
					fault = "fusion changed bits: " + fault
				}
			}
			if fault != "" {
				t.Fatalf("%+v: result %d (below 0: a parameter), %v %v%v: %s\n%v\n%v", mode, i-len(c.Params), n.Op, n.DType, n.Shape, fault, planned, p)
			}
		}
		first = all
	}
}

// differ describes the first element that is wrong, if any.
func differ(dt ir.DType, want, got []ir.Scalar, rel, abs float64) string {
	for i := range want {
		w, g := dt.Float64(want[i]), dt.Float64(got[i])
		near := w == g || math.IsNaN(w) && math.IsNaN(g) || !math.IsInf(w, 0) && math.Abs(w-g) <= abs+rel*math.Abs(w)
		if want[i] != got[i] && (!dt.IsFloat() || !near) {
			return fmt.Sprintf("element %d is %s, want %s", i, dt.Format(got[i]), dt.Format(want[i]))
		}
	}
	return ""
}

// run puts every other parameter and result on the device, and the rest on the host.
func (c *Case) run(t *testing.T, dev backend.Device, p *plan.Plan, captured bool) oracle.Outcome {
	t.Helper()
	var buffers []backend.Buffer
	defer func() {
		for _, b := range buffers {
			b.Free()
		}
	}()
	arg := func(data []byte, onDevice bool) backend.Arg {
		if !onDevice || len(data) == 0 {
			return backend.Arg{Host: data}
		}
		b, err := dev.Alloc(len(data))
		require.NoError(t, err)
		buffers = append(buffers, b)
		require.NoError(t, b.Write(data))
		return backend.Arg{Buffer: b}
	}
	var params, results []backend.Arg
	bound := make([]backend.Buffer, len(p.Params))
	for i, param := range p.Params {
		data := ir.NewBytes(param.Bytes)
		if i < len(c.Values) {
			for j, v := range c.Values[i] {
				c.Params[i].DType.Put(data, j, v)
			}
		} else {
			copy(data, p.Constants[i-len(c.Values)].Host())
		}
		params = append(params, arg(data, param.Written || i%2 == 0))
		if param.Written || i%4 == 0 {
			bound[i] = params[i].Buffer
		}
	}
	for i, bytes := range p.Results {
		results = append(results, arg(ir.NewBytes(bytes), i%2 == 0))
	}

	program, err := dev.Load(p)
	require.NoError(t, err)
	defer program.Release()
	if c.Pausing {
		program.(backend.Pausing).SetHost(&echo{plan: p})
	}
	if captured {
		recording, err := program.Capture(bound)
		require.NoError(t, err)
		defer recording.Release()
		require.NoError(t, recording.Replay(t.Context(), params, results))
	} else {
		require.NoError(t, program.Run(t.Context(), params, results))
	}

	var out oracle.Outcome
	for i, n := range c.Params {
		out.Params = append(out.Params, read(t, params[i], n.DType, n.Len()))
	}
	for i, n := range c.Results {
		out.Results = append(out.Results, read(t, results[i], n.DType, n.Len()))
	}
	for i, check := range p.Checks {
		worst := read(t, results[len(c.Results)+i], ir.Int64, 1)[0]
		out.BadIndex = out.BadIndex || worst < 0 || worst >= ir.Scalar(check.Limit)
	}
	return out
}

func read(t *testing.T, a backend.Arg, dt ir.DType, n int) []ir.Scalar {
	t.Helper()
	data := a.Host
	if a.Buffer != nil {
		data = ir.NewBytes(n * dt.Size())
		require.NoError(t, a.Buffer.Read(data))
	}
	values := make([]ir.Scalar, n)
	for i := range values {
		values[i] = dt.At(data, i)
	}
	return values
}
