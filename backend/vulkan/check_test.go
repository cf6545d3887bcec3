package vulkan_test

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/backend/vulkan"
	"github.com/reprise/reprise/backend/vulkan/internal/probe"
	"github.com/reprise/reprise/graph"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/internal/event"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/vkshaders/gpus"
	"github.com/reprise/reprise/vkshaders/shader"
)

var (
	plainFamilies = []shader.Family{
		shader.Map, shader.SerialReduction, shader.SharedReduction, shader.PlainGEMM, shader.Scan, shader.Sort, shader.Select, shader.Scatter,
	}
	families = append([]shader.Family{
		shader.SubgroupReduction, shader.LooseGEMM, shader.DirectGEMM, shader.StagedGEMM, shader.PairedGEMM, shader.CooperativeGEMM, shader.IntegerGEMM,
		shader.GEMV, shader.Attention, shader.AttentionGrad, shader.PrivateScatter, shader.SortedScatter, shader.Joined, shader.Cuttable,
		shader.AttentionOptions, shader.AttentionOptionsGrad, shader.CooperativeAttention, shader.CooperativeAttentionGrad, shader.Float16,
		shader.IntegerMatrixGEMM,
	}, plainFamilies...)
)

// has reports whether a device ever runs a family, other than as a plain form.
func has(t shader.Traits, family shader.Family) bool {
	return !map[shader.Family]bool{
		shader.IntegerMatrixGEMM: t.IntegerMatrices == nil, shader.Float16: !t.Float16,
		shader.SubgroupReduction: !t.Subgroups, shader.SharedReduction: t.Subgroups,
		shader.PairedGEMM: !t.HalfDot, shader.CooperativeGEMM: t.Matrices == nil, shader.IntegerGEMM: !t.FastIntegerDot,
		shader.CooperativeAttention: t.Software || t.Matrices == nil, shader.CooperativeAttentionGrad: t.Software || t.Matrices == nil,
		shader.Attention: t.MaxStorageBuffers < 8, shader.AttentionGrad: t.MaxStorageBuffers < 8,
		shader.AttentionOptions: t.MaxStorageBuffers < 8, shader.AttentionOptionsGrad: t.MaxStorageBuffers < 8,
	}[family]
}

func TestEachProbeRunsItsFamilyOnEveryGPU(t *testing.T) {
	for _, name := range gpus.Names() {
		traits, err := gpus.Traits(name)
		require.NoError(t, err)
		for _, family := range families {
			if family == shader.Float16 { // which is no dispatch's
				continue
			}
			for _, v := range []struct{ generic, plain bool }{{false, false}, {true, false}, {false, true}, {true, true}} {
				if v.plain && !slices.Contains(plainFamilies, family) || !v.plain && !has(traits, family) || v.generic && family == shader.Joined {
					continue
				}
				probed, err := vulkan.ProbedFamilies(traits, family, v.generic, v.plain)
				require.NoError(t, err)
				assert.Contains(t, probed, family, "%s, %+v", name, v)
			}
		}
	}
}

// checked is a device that says it is a GPU, and so has its families checked.
type checked struct {
	backend.Device
	diary
	traits shader.Traits
}

func openChecked(t *testing.T, cfg vktest.Config) *checked {
	d := new(checked)
	cfg.Driver, cfg.Observer = &vktest.Driver{GPU: true}, d.observer(false)
	cfg.Adjust = func(t *shader.Traits) {
		t.FastIntegerDot = t.IntegerDot
		d.traits = *t
	}
	d.Device = vktest.Open(t, cfg)
	return d
}

// checks returns the variants whose checks have had an outcome.
func (d *checked) checks(outcome string) (labels []string) {
	for _, e := range d.events[event.Tune] {
		if strings.HasPrefix(e.Detail, outcome) {
			labels = append(labels, e.Name)
		}
	}
	return labels
}

// compute runs a family's probe as a user's graph, and compares it with the host.
func compute(t *testing.T, d backend.Device, family shader.Family, generic bool) error {
	p := probe.For(family)
	load := func(target plan.Target) (backend.Program, error) {
		planned, err := graph.Build(&p.Graph, plan.Options{Target: target, Generic: generic})
		require.NoError(t, err)
		return d.Load(planned)
	}
	loaded, err := load(d.Target())
	if refused, ok := errors.AsType[*backend.RefusedError](err); ok {
		loaded, err = load(refused.Without)
	}
	if err != nil {
		return err
	}
	defer loaded.Release()
	var inputs, results [][]byte
	for i := range p.Params {
		inputs = append(inputs, p.Input(i))
	}
	for _, n := range p.Results {
		results = append(results, ir.NewBytes(n.Bytes()))
	}
	require.NoError(t, loaded.Run(t.Context(), host(inputs...), host(results...)))
	return p.Check(results)
}

// miscompiling is a driver that leaves out half of the workgroups of a kernel's last
// shader in a family, and of its plain form too if all is set.
func miscompiling(family shader.Family, all bool) vktest.Config {
	return vktest.Config{Tamper: func(_ *kernel.Kernel, l *shader.Launch) {
		for i := range slices.Backward(l.Dispatches) {
			if d := &l.Dispatches[i]; d.Family == family && (all || l.Config != shader.PlainConfig) {
				d.Groups[0] /= 2
				d.Body = nil
				return
			}
		}
	}}
}

// emptyCode is a shader that does nothing.
func emptyCode() []uint32 {
	const main, void, function, label, bound = 1, 2, 3, 4, 5
	return assemble(bound, [][]uint32{
		{17, 1}, {14, 0, 1}, {15, 5, main, 0x6e69616d, 0}, {16, main, 17, 128, 1, 1}, // as in axpyCode, but whole subgroups
		{19, void}, {33, function, void}, {54, void, main, 0, function}, {248, label}, {253}, {56},
	})
}

func TestASoundDriverPassesEveryCheck(t *testing.T) {
	vktest.SkipUnlessLong(t)
	d := openChecked(t, vktest.Config{OnCode: vktest.SPIRVChecker(t)})
	for _, family := range families {
		for _, generic := range []bool{false, true} {
			if has(d.traits, family) {
				assert.NoError(t, vulkan.Check(t.Context(), d.Device, family, generic, false))
			}
			if slices.Contains(plainFamilies, family) {
				assert.NoError(t, vulkan.Check(t.Context(), d.Device, family, generic, true))
			}
		}
	}
	assert.Zero(t, d.Stats().Rejected)
}

func TestAWrongFamilyIsReplaced(t *testing.T) {
	wrong := []shader.Family{shader.SubgroupReduction, shader.SortedScatter}
	if vktest.Long() {
		wrong = append(wrong, shader.Map, shader.StagedGEMM, shader.GEMV, shader.Attention, shader.AttentionGrad, shader.PrivateScatter)
	}
	for i, family := range wrong {
		t.Run(string(family), func(t *testing.T) {
			generic, cfg := i%2 == 0, miscompiling(family, false)
			d := openChecked(t, cfg)
			if !has(d.traits, family) {
				t.Skip("the device has none")
			}
			require.NoError(t, compute(t, d, family, generic))
			want := []shader.Family{family}
			if family == shader.Map && d.traits.Float16 { // whose probe is elementwise too
				want = append(want, shader.Float16)
			}
			require.EqualValues(t, len(want), d.Stats().Rejected)
			for j, rejected := range d.checks("rejected") {
				assert.Contains(t, rejected, string(want[j]))
			}

			cfg.Unchecked = true
			assert.ErrorContains(t, compute(t, openChecked(t, cfg), family, generic), "the host gives")
		})
	}
}

func TestADriverThatGetsHalvesWrongConvertsThemInSoftware(t *testing.T) {
	faulty := vktest.Config{Tamper: func(_ *kernel.Kernel, l *shader.Launch) {
		if l.Float16 {
			l.Dispatches[0].Code, l.Dispatches[0].Body = emptyCode, nil
		}
	}}
	for rejected, cfg := range []vktest.Config{{}, faulty} {
		d := openChecked(t, cfg)
		if !d.traits.Float16 {
			t.Skip("the device has no conversions of its own")
		}
		require.NoError(t, compute(t, d, shader.Float16, false))
		assert.Equal(t, rejected == 1, slices.Contains(d.checks("rejected"), string(shader.Float16)))
		assert.Equal(t, rejected == 0, slices.Contains(d.checks("checked"), string(shader.Float16)))
	}
}

func TestAFamilyThatIsWrongInEveryFormIsAnErrorAndHarmsNoOther(t *testing.T) {
	d := openChecked(t, miscompiling(shader.Scan, true))
	err := compute(t, d, shader.Scan, true)
	require.ErrorIs(t, err, errors.ErrUnsupported)
	assert.ErrorContains(t, err, "update the driver, or use another device: scans: the driver gets them wrong")
	assert.NoError(t, compute(t, d, shader.PlainGEMM, true))
}

// These are made after Tamper has had its turn, so the driver gets other code for them.
func TestWrongJoinedAndCutShadersAreNotUsed(t *testing.T) {
	for family, cfg := range map[shader.Family]vktest.Config{shader.Joined: {}, shader.Cuttable: {MaxWork: 1 << 20}} {
		var dispatches []int64
		for _, sound := range []bool{true, false} {
			d := openChecked(t, cfg)
			if !sound {
				require.NoError(t, vulkan.Miscompile(d.Device, family, emptyCode()))
			}
			require.NoError(t, compute(t, d, family, false))
			assert.Equal(t, sound, slices.Contains(d.checks("checked"), string(family)))
			assert.Equal(t, !sound, slices.Contains(d.checks("rejected"), string(family)))
			dispatches = append(dispatches, d.Stats().Dispatches)
		}
		assert.Equal(t, family == shader.Joined, dispatches[0] < dispatches[1])
		assert.Equal(t, family == shader.Cuttable, dispatches[1] == 1)
	}
}

func TestAFamilyIsCheckedOnceForADriver(t *testing.T) {
	cfg := miscompiling(shader.PlainGEMM, false)
	cfg.CacheDir = t.TempDir()
	cold := openChecked(t, cfg)
	for range 2 {
		require.NoError(t, compute(t, cold, shader.PlainGEMM, true))
	}
	assert.Equal(t, []string{"plain GEMM, generic"}, cold.checks("rejected"))
	assert.Equal(t, []string{"plain GEMM, generic, plain"}, cold.checks("checked"))
	assert.EqualValues(t, 2, cold.Stats().Dispatches, "a probe's are not counted")
	require.NoError(t, cold.Close())

	warm := openChecked(t, cfg)
	require.NoError(t, compute(t, warm, shader.PlainGEMM, true))
	assert.Empty(t, warm.events[event.Tune])
	assert.Zero(t, warm.Stats().ShadersGenerated+warm.Stats().CacheMisses)
}

func TestVerdictsTravelWithExportedKernels(t *testing.T) {
	entries := map[string][]byte{}
	from, to := openChecked(t, vktest.Config{}), openChecked(t, vktest.Config{})
	require.NoError(t, from.Device.(backend.Carrier).Collect(negation(), entries))
	to.Device.(backend.Carrier).Seed(entries)
	_, err := to.Load(negation())
	require.NoError(t, err)
	assert.Len(t, from.checks("checked"), 1)
	assert.Zero(t, to.Stats().ShadersGenerated)
}

func TestByDefaultAGPUIsCheckedAndASoftwareDriverIsNot(t *testing.T) {
	index, err := strconv.Atoi(strings.TrimPrefix(vktest.Spec(t), "vulkan:"))
	require.NoError(t, err)
	defer vulkan.Override(func(*vulkan.Config) {})()
	for _, layer := range []vulkan.Layer{nil, vktest.Config{Driver: &vktest.Driver{GPU: true}}.Layered().Layer} {
		var seen diary
		d, err := vulkan.Open(index, vulkan.Config{Layer: layer, Observer: seen.observer(false)}) // with no cache, and no tuning
		require.NoError(t, err)
		_, err = d.Load(negation())
		require.NoError(t, errors.Join(err, d.Close()))
		assert.Equal(t, d.Info().Kind != backend.Software, len(seen.events[event.Tune]) == 1)
	}
}

func TestAProbeThatTheDriverRefusesIsTriedOnce(t *testing.T) {
	lowered := 0
	d := openChecked(t, vktest.Config{
		Refuse: func(string) bool { return true },
		Tamper: func(*kernel.Kernel, *shader.Launch) { lowered++ },
	})
	check := func() int {
		require.ErrorContains(t, vulkan.Check(t.Context(), d.Device, shader.GEMV, true, false), "refused")
		return lowered
	}
	once := check()
	assert.Positive(t, once)
	assert.Equal(t, once, check())
}

func TestTuningRunsDispatchesWholeIfTheDriverCannotCutThem(t *testing.T) {
	d := openChecked(t, vktest.Config{
		MaxWork: 1 << 20, Config: vulkan.Config{Tune: time.Nanosecond}, // every GEMM could be cut, and one default is checked
		Refuse: func(key string) bool { return strings.HasPrefix(key, "cut ") },
	})
	x, y := ir.NewParam(ir.Float32, ir.Shape{512, 32}), ir.NewParam(ir.Float32, ir.Shape{32, 512})
	p, err := graph.Build(&ir.Graph{Params: []*ir.Node{x, y}, Results: []*ir.Node{x.MatMul(y)}}, plan.Options{Target: d.Target()})
	require.NoError(t, err)
	_, err = d.Load(p)
	require.NoError(t, err)
	assert.EqualValues(t, 1, d.Stats().Tuned)
	assert.EqualValues(t, 1, d.Stats().Rejected, "the probe's shader, and no GEMM")
}
