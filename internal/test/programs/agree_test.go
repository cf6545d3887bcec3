package programs

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/tensor"
)

var (
	firstSeed  = flag.Int("first", 0, "the seed of the first program")
	programs   = flag.Int("programs", 0, "how many to run; by default 150 on the CPU and 8 on Vulkan")
	statements = flag.Int("statements", 9, "about the most that a program has, outside its blocks")
	large      = flag.Bool("large", false, "give every program a large op, and not one in a hundred")
	oneMode    = flag.Bool("onemode", false, "run each program in one mode, which its seed picks, and not in all")
	tolerated  = flag.Int("failures", 5, "how many may fail before the rest are left out")
	unverified = flag.Bool("unverified", false, "turn the planner's own checks off")
)

// margin covers the engine's use of other formulas and orders than the interpreter's.
const margin = 4

// calls is how many a program makes: the second replays, on what the first wrote.
const calls = 2

func TestRandomProgramsAgreeWithTheInterpreter(t *testing.T) {
	if *unverified {
		t.Setenv("REPRISE_VERIFY_PLANS", "0")
	}
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		e := open(engine.TotalCompileLimit(math.MaxInt))
		n := *programs
		if n == 0 {
			n = 8
			if e.Device().Spec == "cpu" {
				n = 150
			}
		}
		var sharp float64
		var memory tape
		failures := 0
		for seed := *firstSeed; seed < *firstSeed+n; seed++ {
			p := generate(uint64(seed), *statements, *large)
			want := p.interpret(calls, &memory)
			sharp += sharpness(want) / float64(n)
			if !assert.NoError(t, p.checkModes(modes(t.Context(), seed), e, want), "%v", p) {
				failures++
			}
			require.Less(t, failures, *tolerated, "stopping at program %d", seed)
		}
		t.Logf("%d programs ran on %s, and %d failed. On average %.0f%% of a program's numbers are bounded to within 1%%",
			n, e.Device().Spec, failures, 100*sharp)
		if n >= 100 {
			assert.Greater(t, sharp, 0.75, "the bounds are too loose to find faults")
		}
	})
}

type mode struct {
	name               string
	ctx                context.Context
	withoutCheckpoints bool
}

// modes returns those in which a program runs.
func modes(ctx context.Context, seed int) []mode {
	all := []mode{{"without compiling", engine.WithoutCompile(ctx), false}}
	for _, m := range enginetest.AllModes {
		all = append(all, mode{m.String(), engine.WithMode(ctx, m), false})
	}
	if *oneMode {
		return all[seed%len(all):][:1]
	}
	return append(all, mode{"without checkpoints", ctx, true})
}

// sharpness returns the share of the numbers whose bound is within 1% of them.
func sharpness(outcomes []outcome) float64 {
	var numbers, loose float64
	for _, entries := range slices.Concat(outcomes...) {
		for _, e := range entries {
			if numbers++; !(margin*e.error <= 0.01*math.Abs(e.value)) {
				loose++
			}
		}
	}
	return 1 - loose/max(numbers, 1)
}

// checkModes checks a program in each mode, and that all of them give the same numbers. The terms of
// a gradient's gradient may be added in another order, where it passes through a block or a checkpoint.
func (p *program) checkModes(modes []mode, e *engine.Engine, outcomes []outcome) error {
	var first []float64
	for i, mode := range modes {
		numbers, err := p.check(mode, e, outcomes)
		if err != nil {
			return fmt.Errorf("%s: %w", mode.name, err)
		}
		if i == 0 || p.secondOrder {
			first = numbers
		}
		for j, v := range numbers {
			if cmp.Compare(v, first[j]) != 0 {
				return fmt.Errorf("number %d is %g %s, and %g %s", j, v, mode.name, first[j], modes[0].name)
			}
		}
	}
	return nil
}

// check runs a program on an engine, and returns all its numbers, or its first departure from the outcomes.
func (p *program) check(mode mode, e *engine.Engine, outcomes []outcome) (numbers []float64, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			panic(fmt.Sprintf("%v\n%v", cause, p))
		}
	}()
	e.SetRandomState(engine.RandomState{Seed: p.seed})
	r := &recorder{program: p, engine: e, withoutCheckpoints: mode.withoutCheckpoints, blocks: make(map[*statement]*engine.Func[tensors, tensors])}
	for i, shape := range p.variables {
		r.variables = append(r.variables, tensor.NewParam(from(p.data(0, i, shape), shape)))
	}
	for _, m := range p.matrices {
		q, err := m.load()
		if err != nil {
			return nil, err
		}
		r.matrices = append(r.matrices, q)
	}
	f := engine.Compile(e, r.function(p.body, p.inputs, p.results))
	defer f.Reset()
	for call, want := range outcomes {
		var in tensors
		for _, v := range p.inputs {
			in = append(in, from(p.data(call+1, v, p.shapes[v]), p.shapes[v]))
		}
		got, err := f.Call(mode.ctx, in)
		if err != nil {
			return nil, err
		}
		for _, v := range r.variables {
			value, err := v.Load()
			if err != nil {
				return nil, err
			}
			got = append(got, value)
		}
		for i, shape := range slices.Concat(pick(p.shapes, p.results), p.variables) {
			values, err := p.compare(got[i], shape, want[i])
			if err != nil {
				return nil, fmt.Errorf("call %d, output %d: %w", call, i, err)
			}
			numbers = append(numbers, values...)
		}
	}
	return numbers, nil
}

func from(values []float32, shape []int) *tensor.Tensor {
	return tensor.From(values).Reshape(shape...).Detach()
}

func (p *program) compare(got *tensor.Tensor, shape []int, want []entry) ([]float64, error) {
	if !slices.Equal(got.Shape(), shape) {
		return nil, fmt.Errorf("the shape is %v, not %v", got.Shape(), shape)
	}
	values, err := tensor.Values[float64](got)
	for i, v := range values {
		if p.overflows && math.IsNaN(v) {
			continue
		}
		if bound := margin * want[i].error; !math.IsInf(bound, 1) && !(math.Abs(v-want[i].value) <= bound) {
			return nil, fmt.Errorf("element %d is %g, not %g ± %.2g", i, v, want[i].value, bound)
		}
	}
	return values, err
}
