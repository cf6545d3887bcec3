package vkshaders_test

import (
	"fmt"
	"maps"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/quant"
	"github.com/reprise/reprise/internal/test/conformance"
	"github.com/reprise/reprise/internal/test/vksim"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/vkshaders"
	"github.com/reprise/reprise/vkshaders/gpus"
	"github.com/reprise/reprise/vkshaders/shader"
)

func traitsOf(t *testing.T, gpu string) shader.Traits {
	traits, err := gpus.Traits(gpu)
	require.NoError(t, err)
	return traits
}

func simulate(traits shader.Traits, force shader.KernelConfig) *forced {
	traits.Force = force
	return &forced{vksim.Open(traits), traits}
}

// eachMatrixUnit runs a subtest for each kind. Lavapipe has the shapes and subgroups of none of them.
func eachMatrixUnit(t *testing.T, test func(*testing.T, shader.Traits)) {
	all := map[string]shader.Traits{"nvidia": traitsOf(t, "nvidia")}
	if vktest.Long() {
		xe1 := traitsOf(t, "intel") // in an integrated GPU, on Windows
		xe1.MinSubgroup, xe1.MaxSharedBytes = 8, 32<<10
		xe1.Matrices, xe1.IntegerMatrices = []shader.MatrixShape{{M: 8, N: 8, K: 16}}, []shader.MatrixShape{{M: 8, N: 8, K: 32}}
		maps.Copy(all, map[string]shader.Traits{"rdna3": traitsOf(t, "rdna3"), "xe2": traitsOf(t, "intel"), "xe1": xe1})
	}
	for name, traits := range all {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, traits)
		})
	}
}

func TestSimulatedGPUsConform(t *testing.T) {
	t.Parallel()
	vktest.SkipUnlessLong(t)
	for i, name := range gpus.Names() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dev := vksim.Open(traitsOf(t, name))
			conformance.Run(t, dev)
			conformance.RunRandom(t, dev, uint64(100+40*i), uint64(140+40*i))
		})
	}
}

// A reduction that is joined with others may run in a wider workgroup.
func TestJoiningChangesNoBitWhereverTheSubgroupsLie(t *testing.T) {
	t.Parallel()
	var j job
	dev, results := vksim.Open(traitsOf(t, "nvidia")), siblings(&j)
	together := evaluate[float32](t, dev, &j, results...)
	for i, result := range results {
		require.Equal(t, evaluate[float32](t, dev, &j, result)[0], together[i], "result %d", i)
	}
}

// A short run takes the smallest config alone.
func TestSimulatedMatrixUnitsMultiplyInEveryConfig(t *testing.T) {
	t.Parallel()
	families := map[shader.KernelConfig]func(*conformance.Case) *ir.Node{
		"cooperative": func(c *conformance.Case) *ir.Node {
			return c.Whole(ir.Float16, -3, 3, 133, 64).MatMul(c.Whole(ir.Float16, -3, 3, 64, 136))
		},
		"integer-matrix": func(c *conformance.Case) *ir.Node {
			return ir.NewIntegerMatMul(smallBytes(c, 70, 256), c.Quantized(quant.Q2K.ID, 37, 256))
		},
	}
	eachMatrixUnit(t, func(t *testing.T, traits shader.Traits) {
		for family, build := range families {
			c := conformance.NewCase(1)
			c.Want(build(c))
			first := simulate(traits, family).traits
			configs := vkshaders.Configs(productsOf(t, &c.Graph, first, false)[0], first)
			if !vktest.Long() {
				configs = configs[len(configs)-1:]
			}
			for _, config := range configs {
				t.Run(string(config), func(t *testing.T) {
					require.Contains(t, config, family)
					c.Check(t, simulate(traits, config))
				})
			}
		}
	})
}

func TestSimulatedMatrixUnitsReadEveryFormat(t *testing.T) {
	t.Parallel()
	vktest.SkipUnlessLong(t)
	eachMatrixUnit(t, func(t *testing.T, traits shader.Traits) {
		for _, f := range quant.Formats {
			t.Run(f.Name, func(t *testing.T) {
				c := conformance.NewCase(1)
				c.Want(ir.NewIntegerMatMul(smallBytes(c, 19, 256), c.Quantized(f.ID, 21, 256)))
				simulate(traits, "integer-matrix").check(t, c)
			})
		}
	})
}

// The widths take one, two and four shares of each vector.
func TestSimulatedMatrixUnitsAttend(t *testing.T) {
	t.Parallel()
	widths, configs := [][2]int{{16, 7}}, []shader.KernelConfig{"cooperative"}
	if vktest.Long() {
		widths = append(widths, [2]int{128, 128}, [2]int{136, 72}, [2]int{200, 256})
		configs = append(configs, "cooperative 64 rows", "cooperative 16 rows")
	}
	eachMatrixUnit(t, func(t *testing.T, traits shader.Traits) {
		for _, width := range widths {
			for _, config := range configs {
				t.Run(fmt.Sprint(width, config), func(t *testing.T) {
					a, f := attention{
						batch: 1, heads: 2, keyHeads: 1, queries: 35, keys: 75, width: width[0], valueWidth: width[1], precision: ir.HalfAttention,
						causal: true, masked: true, backward: true, lengths: []int32{66}, offsets: []int32{36},
					}, simulate(traits, config)
					a.check(t, f, 8)
					var j job
					j.Results = a.results(&j)
					f.requireMatrixUnits(t, &j.Graph)
				})
			}
		}
	})
}
