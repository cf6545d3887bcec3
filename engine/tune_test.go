package engine_test

import (
	"encoding/json"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/internal/gpt"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/tensor"
	"github.com/reprise/reprise/vkshaders"
	"github.com/reprise/reprise/vkshaders/shader"
)

const ample = time.Hour

// flaw is what a faulty driver does to one config of a matmul.
type flaw int

const (
	sound flaw = iota
	barelyFaster
	slow  // and needs scratch memory, which the plan has not set aside
	wrong // and fast: only its first workgroup runs
	refused
)

// flawed is a driver with a flaw for each config of a matmul.
type flawed struct{ first, second, others, plain flaw }

// install makes the engines that the test opens have that driver. All ways share
// the plain kernel's code, which is quick to compile.
func (f flawed) install(t *testing.T, more ...func(*vktest.Config)) {
	vktest.Configure(t, func(c *vktest.Config) {
		var traits shader.Traits
		c.Adjust = func(t *shader.Traits) { traits = *t }
		c.Refuse = func(key string) bool { return strings.HasPrefix(key, "refused") }
		c.Takes = func(d vktest.Dispatched) time.Duration {
			switch {
			case d.Groups == 1:
				return 10
			case strings.HasPrefix(d.Key, "faster"):
				return 97
			}
			return 100
		}
		c.Tamper = func(k *kernel.Kernel, l *shader.Launch) {
			has, name := f.others, "other"
			switch i := slices.Index(vkshaders.Configs(k, traits), l.Config); {
			case l.Config == shader.PlainConfig:
				has, name = f.plain, "plain"
			case i < 0:
				return
			case i == 0:
				has, name = f.first, "first"
			case i == 1:
				has, name = f.second, "second"
			}
			plain := traits
			plain.Plain = true
			choice := l.Config
			*l = vkshaders.Lower(k, plain, false)
			l.Config = choice
			d := &l.Dispatches[0]
			switch d.Body = nil; has {
			case slow: // it does the work again, in scratch memory
				again := *d
				again.Bindings = slices.Clone(d.Bindings)
				for i, b := range d.Bindings {
					if b.Write {
						l.Scratch, again.Bindings[i].Operand = b.Bytes, shader.Scratch
					}
				}
				l.Dispatches = append(l.Dispatches, again)
			case barelyFaster:
				d.Key = "faster" + d.Key
			case wrong:
				d.Groups = [3]int{1, 1, 1}
			case refused:
				d.Key = "refused " + name + d.Key
			}
		}
		for _, change := range more {
			change(c)
		}
	})
}

// tuned is an engine that adds a matmul to a variable, in place.
type tuned struct {
	*engine.Engine
	sum   *tensor.Variable
	f     *engine.Func[pair, none]
	calls int

	mu     sync.Mutex
	events []engine.Event
}

const side = 64

func openTuned(t *testing.T, opts ...engine.Option) *tuned {
	e := &tuned{sum: tensor.NewVariable(tensor.Zeros(side, side))}
	e.Engine = enginetest.Open(t, vktest.Spec(t), append(opts, engine.TimeKernels(), engine.Observe(func(event engine.Event) {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.events = append(e.events, event)
	}))...)
	e.f = engine.Compile(e.Engine, func(s scope, in pair) none {
		e.sum.Set(s, e.sum.Get(s).Add(in.X.MatMul(in.Y)))
		return none{}
	}, engine.DefaultMode(engine.Captured))
	return e
}

// operands returns two matrices of small integers, and their matmul.
func operands() (in pair, product []float32) {
	x, y, product := make([]float32, side*side), make([]float32, side*side), make([]float32, side*side)
	for i := range x {
		x[i], y[i] = float32(i%7-3), float32(i%5-1)
	}
	for i := range product {
		for k := range side {
			product[i] += x[i/side*side+k] * y[k*side+i%side]
		}
	}
	return pair{tensor.From(x, side, side), tensor.From(y, side, side)}, product
}

// step makes one call, and checks the variable.
func (e *tuned) step(t *testing.T) *tuned {
	t.Helper()
	in, want := operands()
	call(t.Context(), t, e.f, in)
	e.calls++
	for i := range want {
		want[i] *= float32(e.calls)
	}
	require.Equal(t, want, value(t, e.sum))
	return e
}

func (e *tuned) saw(kind engine.EventKind) []engine.Event {
	return slices.DeleteFunc(slices.Clone(e.events), func(event engine.Event) bool { return event.Kind != kind })
}

// ran returns the name of the last kernel, which includes the way that it ran.
func (e *tuned) ran() string {
	kernels := e.saw(engine.EventKernel)
	return kernels[len(kernels)-1].Name
}

// ways returns the names of the matmul when it runs in its first way, its second and the plain one.
func ways(t *testing.T) map[string]string {
	names := map[string]string{}
	for way, f := range map[string]flawed{"first": {}, "second": {first: refused}, "plain": {refused, refused, refused, sound}} {
		f.install(t)
		names[way] = openTuned(t, engine.Tune(0)).step(t).ran()
	}
	require.NotEqual(t, names["first"], names["second"])
	require.Equal(t, "matmul 64×64×64 (plain)", names["plain"])
	return names
}

func TestAFaultyDriverCostsSpeedAndNotCorrectness(t *testing.T) {
	names := ways(t)
	for name, c := range map[string]struct {
		driver   flawed
		budget   time.Duration
		runs     string
		rejected int // those of the others that are refused count once
	}{
		"the fastest wins":                    {flawed{slow, sound, refused, sound}, ample, "second", 1},
		"the default stays within the margin": {flawed{sound, barelyFaster, refused, sound}, ample, "first", 1},
		"a fast wrong one loses":              {flawed{slow, wrong, refused, sound}, ample, "first", 2},
		"a wrong default loses":               {flawed{wrong, slow, refused, sound}, ample, "second", 2},
		"a refused default loses":             {flawed{refused, sound, refused, sound}, ample, "second", 2},
		"none is left":                        {flawed{wrong, wrong, refused, slow}, ample, "plain", 3},
		"nothing to check against":            {flawed{slow, wrong, wrong, refused}, ample, "first", 1},
		"untuned, the default is refused":     {flawed{refused, sound, sound, sound}, 0, "second", 1},
		"untuned, all are refused":            {flawed{refused, refused, refused, slow}, 0, "plain", 3},
	} {
		t.Run(name, func(t *testing.T) {
			c.driver.install(t)
			e := openTuned(t, engine.Tune(c.budget)).step(t)
			e.f.Reset()
			e.step(t)
			assert.Equal(t, names[c.runs], e.ran())
			assert.EqualValues(t, min(c.budget, 1), e.Work().Tuned)
			assert.EqualValues(t, c.rejected, e.Work().Rejected)
			rejections := slices.DeleteFunc(e.saw(engine.EventTune), func(event engine.Event) bool { return !strings.HasPrefix(event.Detail, "rejected") })
			assert.Len(t, rejections, c.rejected, "each is reported once")
		})
	}
}

func TestAKernelThatIsRefusedInEveryFormIsAnError(t *testing.T) {
	flawed{refused, refused, refused, refused}.install(t)
	in, _ := operands()
	_, err := openTuned(t, engine.Tune(ample)).f.Call(t.Context(), in)
	assert.ErrorContains(t, err, "the driver refused it")
}

func TestRefusedJoinedKernelsRunApart(t *testing.T) {
	dispatches := func(refuse bool) int64 {
		var alone sync.Map
		vktest.Configure(t, func(c *vktest.Config) {
			c.Tamper = func(_ *kernel.Kernel, l *shader.Launch) { alone.Store(l.Dispatches[0].Key, true) }
			c.Refuse = func(key string) bool {
				_, ok := alone.Load(key)
				return refuse && !ok
			}
		})
		e := enginetest.Open(t, vktest.Spec(t))
		f := engine.Compile(e, func(_ scope, in pair) pair { return pair{in.X.Scale(2), in.Y.Neg()} }, engine.DefaultMode(engine.Captured))
		out := call(t.Context(), t, f, pair{vec(1, 2), vec(3, 4, 5)})
		assert.Equal(t, []float32{2, 4, -3, -4, -5}, append(floats(t, out.X), floats(t, out.Y)...))
		return e.Work().Dispatches
	}
	assert.Equal(t, []int64{1, 2}, []int64{dispatches(false), dispatches(true)})
}

func TestTuningLeavesNoMarkOnMemoryOrWork(t *testing.T) {
	flawed{sound, refused, refused, sound}.install(t)
	with, without := openTuned(t, engine.Tune(ample)).step(t), openTuned(t, engine.Tune(0)).step(t)
	counts := func(w engine.Work) []int64 { return []int64{w.Dispatches, w.Submissions, w.Uploaded, w.Downloaded} }
	assert.EqualValues(t, 1, with.Work().Tuned)
	assert.Equal(t, without.Memory(), with.Memory())
	assert.Equal(t, counts(without.Work()), counts(with.Work()))
}

func TestTuningWorksWithoutTimestampsOrMappedMemory(t *testing.T) {
	names := ways(t)
	flawed{slow, sound, wrong, sound}.install(t, func(c *vktest.Config) { c.NoTimestamps, c.Staging, c.NonCoherent = true, true, true })
	assert.Equal(t, names["second"], openTuned(t, engine.Tune(ample)).step(t).ran())
}

func TestATuningIsStoredAndServesEvenWithNoBudget(t *testing.T) {
	names := ways(t)
	flawed{slow, sound, refused, sound}.install(t)
	dir := t.TempDir()
	run := func(budget time.Duration, wantTuned int64, wantWay string) engine.Work {
		t.Helper()
		e := openTuned(t, engine.Tune(budget), engine.CacheDir(dir)).step(t)
		work := e.Work()
		require.NoError(t, e.Close())
		assert.Equal(t, wantTuned, work.Tuned)
		assert.Equal(t, names[wantWay], e.ran())
		return work
	}
	run(0, 0, "first")
	run(2*time.Nanosecond, 1, "first")
	run(2*time.Nanosecond, 0, "first") // only a larger budget goes on
	run(ample, 1, "second")
	assert.Zero(t, run(2*ample, 0, "second").CacheMisses)
	run(0, 0, "second")

	info, err := engine.DiskCache(engine.CacheDir(dir))
	require.NoError(t, err)
	assert.Equal(t, 1, info.Tunings)
	files, err := filepath.Glob(filepath.Join(dir, "*", "*.tuning"))
	require.NoError(t, err)
	require.NoError(t, os.Truncate(files[0], 40))
	run(0, 0, "first")
	assert.Positive(t, run(ample, 1, "second").CacheMisses)
	run(0, 0, "second")
}

func TestGoroutinesThatNeedOneKernelTuneItOnce(t *testing.T) {
	flawed{sound, slow, refused, sound}.install(t)
	e := enginetest.Open(t, vktest.Spec(t), engine.Tune(ample))
	in, want := operands()
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() {
			f := engine.Compile(e, func(_ scope, in pair) T { return in.X.MatMul(in.Y) }, engine.DefaultMode(engine.Captured))
			if out, err := f.Call(t.Context(), in); assert.NoError(t, err) {
				assert.Equal(t, want, floats(t, out))
			}
		})
	}
	all.Wait()
	assert.EqualValues(t, 1, e.Work().Tuned)
}

func TestTheTuningBudgetIsTheOptionsOrTheEnvironments(t *testing.T) {
	var got time.Duration
	vktest.Configure(t, func(c *vktest.Config) { got = c.Tune })
	for value, want := range map[string]time.Duration{"": -1, "OFF": 0, "0": 0, "1m30s\r\n": 90 * time.Second} {
		t.Setenv("REPRISE_TUNE", value)
		enginetest.Open(t, vktest.Spec(t))
		assert.Equal(t, want, got, value)
	}
	for _, value := range []string{"10", "-1s", "yes"} {
		t.Setenv("REPRISE_TUNE", value)
		_, err := engine.Open(engine.Device("cpu"))
		assert.ErrorContains(t, err, `set it to a duration such as "30s", or to "off"`)
	}
	enginetest.Open(t, vktest.Spec(t), engine.Tune(time.Second))
	assert.Equal(t, time.Second, got)
	_, err := engine.Open(engine.Tune(-time.Second))
	assert.ErrorContains(t, err, "must not be negative")
}

// On a software driver the budget is too small for all of the model's matmuls, so
// the second process also meets some that were left untuned.
func TestASecondProcessReachesItsFirstGPTStepWarm(t *testing.T) {
	const marker = "REPRISE_TEST_GPT_STEP"
	type report struct {
		Loss []float32
		Work engine.Work
	}
	step := func(e *engine.Engine) report {
		model := gpt.New(rand.New(rand.NewPCG(1, 2)), gpt.Config{Tokens: 1024, Length: 8, Width: 8, Layers: 1, Heads: 1})
		optimizer := optim.NewSGD(nn.Params(model), 1e-3)
		text := make([]int32, 4*9)
		for i := range text {
			text[i] = int32(i * i % 13)
		}
		loss := call(t.Context(), t, engine.Compile(e, func(s scope, text T) T {
			loss := model.Loss(s, text)
			optimizer.Minimize(s, loss)
			return loss
		}, engine.DefaultMode(engine.Captured)), tensor.From(text, 4, 9))
		return report{floats(t, loss), e.Work()}
	}
	if dir := os.Getenv(marker); dir != "" {
		require.NoError(t, json.NewEncoder(os.Stdout).Encode(step(enginetest.Open(t, vktest.Spec(t), engine.CacheDir(dir)))))
		return
	}

	vktest.Spec(t)
	dir := t.TempDir()
	process := func() (r report) {
		cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		// Unoptimised, lavapipe compiles in less than half the time.
		cmd.Env = append(os.Environ(), marker+"="+dir, "REPRISE_TUNE=1s", "GALLIVM_PERF=nopt")
		out, err := cmd.Output()
		require.NoError(t, err, "%s", out)
		require.NoError(t, json.NewDecoder(strings.NewReader(string(out))).Decode(&r), "%s", out)
		return r
	}
	cold, warm := process(), process()
	assert.Positive(t, cold.Work.Tuned)
	assert.Positive(t, cold.Work.ShadersGenerated)
	assert.Zero(t, cold.Work.Rejected)
	assert.Equal(t, []int64{0, 0, 0}, []int64{warm.Work.Tuned, warm.Work.ShadersGenerated, warm.Work.CacheMisses})
	assert.Equal(t, cold.Loss, warm.Loss)
	assert.InEpsilonSlice(t, step(enginetest.Open(t, "cpu")).Loss, warm.Loss, 1e-5)
}
