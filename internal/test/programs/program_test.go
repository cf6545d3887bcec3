package programs

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/reprise/reprise/checkpoint"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/oracle"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// program is a function of numbered values, each of which is set once.
type program struct {
	seed      uint64
	shapes    [][]int // of each value
	inputs    []int
	results   []int
	variables [][]int // their shapes
	matrices  []matrix
	body      []*statement

	secondOrder bool // it takes a gradient of a gradient
	overflows   bool // as its tape did, once it has been interpreted
}

// statement is an op with two meanings, or else a nested body.
type statement struct {
	text      string
	args      []int
	result    int // or -1
	interpret func(m *interpreter, x []array) array
	record    func(s *tensor.Scope, r *recorder, x []*tensor.Tensor) *tensor.Tensor
	mixed     bool // it is recorded in a block that has engine.MixedPrecision

	body        []*statement
	mode        engine.Mode // of a block; a checkpoint has none
	keepMatMuls bool
	exports     []int // the values of the body that may be used after it
}

func (p *program) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "program %d: variables %v, results %v\n", p.seed, p.variables, p.results)
	for _, v := range p.inputs {
		fmt.Fprintf(&b, "v%d %v = input\n", v, p.shapes[v])
	}
	var list func(body []*statement, indent string)
	list = func(body []*statement, indent string) {
		for _, s := range body {
			b.WriteString(indent)
			if s.result >= 0 {
				fmt.Fprintf(&b, "v%d %v = ", s.result, p.shapes[s.result])
			}
			if s.mixed {
				b.WriteString("mixed ")
			}
			fmt.Fprintln(&b, s.text, s.args)
			list(s.body, indent+"  ")
		}
	}
	list(p.body, "")
	return b.String()
}

// data returns the elements of an input in some call, or of a variable at first.
func (p *program) data(call, index int, shape []int) []float32 {
	rng := rand.New(rand.NewPCG(p.seed, uint64(call<<16+index)))
	values := make([]float32, count(shape))
	for i := range values {
		values[i] = float32(rng.NormFloat64())
	}
	return values
}

// interpreter runs a program in float64.
type interpreter struct {
	tape
	variables [][]array // each value that they have had in this call
	entered   scalar    // where the block that is running began
	calls     int       // that drew numbers
	draws     int       // in this call
}

func (m *interpreter) exact(values []float32, shape []int) array {
	a := array{shape: shape}
	for _, v := range values {
		a.elements = append(a.elements, m.leaf(float64(v), 0))
	}
	return a
}

// uniform draws as tensor.Scope.Uniform is documented to.
func (m *interpreter) uniform(seed uint64, shape []int) array {
	flat := ir.Shape{count(shape)}
	key, stream := ir.NewConst(ir.Int64, flat, ir.Scalar(seed)), ir.NewConst(ir.Int64, flat, ir.Scalar(m.calls<<24+m.draws))
	m.draws++
	values := make([]float32, flat[0])
	draw := &ir.Graph{Results: []*ir.Node{ir.Apply(ir.Philox, key, stream, ir.Coordinate(flat, 0))}}
	for i, bits := range oracle.Run(draw, nil).Results[0] {
		values[i] = float32(bits&(1<<24-1)) / (1 << 24)
	}
	return m.exact(values, shape)
}

func (m *interpreter) run(body []*statement, values []array) {
	for _, s := range body {
		switch {
		case s.mode != 0:
			inner := slices.Clone(values)
			for _, v := range s.args {
				inner[v] = values[v].mapped(m.same)
			}
			outer := m.entered
			m.entered = scalar(len(m.entries))
			m.run(s.body, inner)
			m.entered = outer
			for _, v := range s.exports {
				values[v] = inner[v].mapped(m.same)
			}
		case s.body != nil:
			m.run(s.body, values)
		default:
			if result := s.interpret(m, pick(values, s.args)); s.result >= 0 {
				values[s.result] = result.mapped(m.same)
			}
		}
	}
}

func pick[T any](values []T, which []int) []T {
	picked := make([]T, len(which))
	for i, v := range which {
		picked[i] = values[v]
	}
	return picked
}

// outcome is a call's results, and then its variables.
type outcome [][]entry

// interpret returns the outcome of some calls in a row. It writes over a tape, to reuse its memory.
func (p *program) interpret(calls int, used *tape) []outcome {
	m := &interpreter{tape: tape{entries: used.entries[:0]}}
	defer func() { *used, p.overflows = m.tape, m.overflows }()
	for i, shape := range p.variables {
		m.variables = append(m.variables, []array{m.exact(p.data(0, i, shape), shape)})
	}
	outcomes := make([]outcome, calls)
	for call := range outcomes {
		values := make([]array, len(p.shapes))
		for _, v := range p.inputs {
			values[v] = m.exact(p.data(call+1, v, p.shapes[v]), p.shapes[v])
		}
		m.differentiated = false
		m.run(p.body, values)
		arrays := pick(values, p.results)
		for i, had := range m.variables {
			m.variables[i] = []array{had[len(had)-1].mapped(m.stop)}
			arrays = append(arrays, m.variables[i][0])
		}
		for _, a := range arrays {
			entries := make([]entry, len(a.elements))
			for i, x := range a.elements {
				entries[i] = m.entries[x]
			}
			outcomes[call] = append(outcomes[call], entries)
		}
		m.calls, m.draws = m.calls+min(m.draws, 1), 0
	}
	return outcomes
}

type tensors = []*tensor.Tensor

// recorder runs a program as tensor ops.
type recorder struct {
	*program
	engine    *engine.Engine
	variables []*tensor.Variable
	matrices  []*nn.Quantized
	blocks    map[*statement]*engine.Func[tensors, tensors]

	withoutCheckpoints bool
}

// function returns a body as a function of some values.
func (r *recorder) function(body []*statement, args, results []int) func(*tensor.Scope, tensors) tensors {
	return func(s *tensor.Scope, in tensors) tensors {
		values := make(tensors, len(r.shapes))
		for i, v := range args {
			values[v] = in[i]
		}
		r.run(s, body, values)
		return pick(values, results)
	}
}

func (r *recorder) run(scope *tensor.Scope, body []*statement, values tensors) {
	for _, s := range body {
		switch {
		case s.mode != 0:
			if r.blocks[s] == nil {
				r.blocks[s] = engine.Compile(r.engine, r.function(s.body, s.args, s.exports), engine.DefaultMode(s.mode))
			}
			for i, t := range r.blocks[s].Apply(scope, pick(values, s.args)) {
				values[s.exports[i]] = t
			}
		case s.body != nil && r.withoutCheckpoints:
			r.run(scope, s.body, values)
		case s.body != nil:
			var opts []checkpoint.Option
			if s.keepMatMuls {
				opts = append(opts, checkpoint.KeepMatMuls())
			}
			checkpoint.Run(scope, func(scope *tensor.Scope) tensors {
				r.run(scope, s.body, values)
				return pick(values, s.exports)
			}, opts...)
		case s.mixed:
			if r.blocks[s] == nil {
				r.blocks[s] = engine.Compile(r.engine, func(scope *tensor.Scope, x tensors) tensors {
					return tensors{s.record(scope, r, x)}
				}, engine.MixedPrecision())
			}
			values[s.result] = r.blocks[s].Apply(scope, pick(values, s.args))[0]
		default:
			if result := s.record(scope, r, pick(values, s.args)); s.result >= 0 {
				values[s.result] = result
			}
		}
	}
}
