package engine_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/tensor"
	"github.com/reprise/reprise/vkshaders/shader"
)

// negated runs the matmul of step with another epilogue, and checks the result.
func (e *tuned) negated(t *testing.T) *tuned {
	t.Helper()
	in, want := operands()
	f := engine.Compile(e.Engine, func(_ scope, in pair) T { return in.X.MatMul(in.Y).Neg() }, engine.DefaultMode(engine.Captured))
	for i := range want {
		want[i] = -want[i]
	}
	assert.InDeltaSlice(t, want, floats(t, call(t.Context(), t, f, in)), 0)
	return e
}

func TestKernelsThatDifferOnlyInTheirEpilogueShareOneTuning(t *testing.T) {
	names := ways(t)
	flawed{slow, sound, refused, sound}.install(t)
	e := openTuned(t, engine.Tune(ample)).step(t).negated(t)
	assert.Equal(t, names["second"], e.ran())
	assert.EqualValues(t, 1, e.Work().Tuned)
}

func TestASharedTuningThatIsRefusedGivesWayToAConfigThatIsTrusted(t *testing.T) {
	names := ways(t)
	for others, want := range map[flaw]string{refused: "first", wrong: "plain"} {
		flawed{slow, sound, others, sound}.install(t, func(c *vktest.Config) {
			tamper := c.Tamper
			c.Tamper = func(k *kernel.Kernel, l *shader.Launch) {
				tamper(k, l)
				negates := slices.ContainsFunc(k.Values, func(v kernel.Value) bool { return v.Op == ir.Neg })
				if negates && strings.HasSuffix(names["second"], "("+string(l.Config)+")") {
					l.Dispatches[0].Key = "refused negated"
				}
			}
		})
		assert.Equal(t, names[want], openTuned(t, engine.Tune(ample)).step(t).negated(t).ran())
	}
}

func TestADynamicAxisIsTunedOnceForLengthsThatAreAlike(t *testing.T) {
	flawed{wrong, sound, refused, sound}.install(t)
	e := openTuned(t, engine.Tune(ample))
	f := engine.Compile(e.Engine, func(_ scope, in pair) T { return in.X.MatMul(in.Y) },
		engine.DefaultMode(engine.Captured), engine.DynamicAxis("X", 0))
	ones := func(n int) T { return tensor.From(slices.Repeat([]float32{1}, n*side), n, side) }
	for _, c := range []struct{ length, tuned int }{{100, 1}, {120, 1}, {200, 2}} {
		got := floats(t, call(t.Context(), t, f, pair{ones(c.length), ones(side)}))
		assert.Equal(t, slices.Repeat([]float32{side}, c.length*side), got)
		assert.EqualValues(t, c.tuned, e.Work().Tuned, "length %d", c.length)
	}
}

func TestEagerKernelsAreNotTuned(t *testing.T) {
	e := openTuned(t, engine.Tune(ample))
	in, want := operands()
	f := engine.Compile(e.Engine, func(_ scope, in pair) T { return in.X.MatMul(in.Y) }, engine.DefaultMode(engine.Eager))
	assert.Equal(t, want, floats(t, call(t.Context(), t, f, in)))
	assert.Zero(t, e.Work().Tuned)
}

func TestAnElementwiseKernelIsTunedAndCheckedAsAMatMulIs(t *testing.T) {
	const n = 1 << 18
	for name, c := range map[string]struct {
		driver   flawed
		runs     string
		rejected int
	}{
		"the fastest wins":      {flawed{slow, sound, slow, sound}, "(elementwise 256x4)", 0},
		"a wrong default loses": {flawed{wrong, sound, slow, sound}, "(elementwise 256x4)", 1},
		"fast wrong ones lose":  {flawed{sound, slow, wrong, sound}, "(elementwise 128x4)", 2},
	} {
		c.driver.install(t)
		e := openTuned(t, engine.Tune(ample))
		f := engine.Compile(e.Engine, func(_ scope, x T) T { return x.Mul(x).Add(x) }, engine.DefaultMode(engine.Captured))
		got := floats(t, call(t.Context(), t, f, tensor.From(slices.Repeat([]float32{3}, n), n)))
		assert.Equal(t, []float32{12}, slices.Compact(got), name)
		assert.Contains(t, e.ran(), c.runs, name)
		assert.EqualValues(t, 1, e.Work().Tuned, name)
		assert.EqualValues(t, c.rejected, e.Work().Rejected, name)
	}
}
