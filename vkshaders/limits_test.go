package vkshaders_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/quant"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/vkshaders"
	"github.com/reprise/reprise/vkshaders/gpus"
	"github.com/reprise/reprise/vkshaders/internal/spirv"
	"github.com/reprise/reprise/vkshaders/shader"
)

// demands is what a module asks of a device, as read from its code.
type demands struct {
	capabilities      []uint32
	invocations       int
	sharedBytes       int
	halves, integers  []shader.MatrixShape // that it multiplies
	floats            [][2]int             // the sizes of its matrices of Float32
	unalignedVariable bool                 // one in shared memory could push the next off a multiple of 16 bytes
}

// demandsOf has its numbers from the SPIR-V specification.
func demandsOf(code []uint32) (d demands) {
	const (
		opExecutionMode, opCapability, opTypeInt, opTypeFloat, opTypeVector, opTypeArray = 16, 17, 21, 22, 23, 28
		opTypePointer, opConstant, opVariable, opTypeMatrix                              = 32, 43, 59, 4456
		header, localSize, workgroup, left, right                                        = 5, 17, 4, 0, 1
	)
	bytes, constants, isFloat := map[uint32]int{}, map[uint32]int{}, map[uint32]bool{}
	var shape shader.MatrixShape
	for rest := code[header:]; len(rest) > 0; rest = rest[rest[0]>>16:] {
		switch op, args := rest[0]&0xffff, rest[1:]; {
		case op == opCapability:
			d.capabilities = append(d.capabilities, args[0])
		case op == opExecutionMode && args[1] == localSize:
			d.invocations = int(args[2] * args[3] * args[4])
		case op == opTypeInt, op == opTypeFloat:
			bytes[args[0]], isFloat[args[0]] = int(args[1]/8), op == opTypeFloat
		case op == opTypeVector:
			bytes[args[0]] = bytes[args[1]] * int(args[2])
		case op == opTypeArray:
			bytes[args[0]] = bytes[args[1]] * constants[args[2]]
		case op == opTypePointer:
			bytes[args[0]] = bytes[args[2]]
		case op == opConstant:
			constants[args[1]] = int(args[2])
		case op == opVariable && args[2] == workgroup:
			d.sharedBytes += (bytes[args[0]] + 15) &^ 15
			d.unalignedVariable = d.unalignedVariable || bytes[args[0]]%16 != 0
		case op == opTypeMatrix:
			switch rows, columns, use := constants[args[3]], constants[args[4]], constants[args[5]]; {
			case use == left:
				shape.M, shape.K = rows, columns
			case use == right && isFloat[args[1]]:
				d.halves = append(d.halves, shader.MatrixShape{M: shape.M, N: columns, K: shape.K})
			case use == right:
				d.integers = append(d.integers, shader.MatrixShape{M: shape.M, N: columns, K: shape.K})
			case isFloat[args[1]]:
				d.floats = append(d.floats, [2]int{rows, columns})
			}
		}
	}
	return d
}

// checkFits holds a dispatch to the rules of Vulkan that depend on the device.
func checkFits(t *testing.T, dispatch shader.Dispatch, gpu shader.Traits) {
	d, name := demandsOf(dispatch.Code()), dispatch.Family
	matrices := gpu.Matrices != nil
	allowed := map[uint32]bool{
		1: true, 9: gpu.Float16 || matrices, 11: gpu.Int64, 39: gpu.IntegerMatrices != nil, // Shader, Float16, Int64, Int8
		61: gpu.Subgroups, 63: gpu.Subgroups, 65: matrices, // GroupNonUniform, its arithmetic and its shuffles
		4464: gpu.Float16Modes, 4466: gpu.PreserveSpecials, 4467: gpu.Float16Modes, // float controls
		5345: matrices, 6022: matrices, // VulkanMemoryModel, CooperativeMatrixKHR
		6018: gpu.IntegerDot, 6019: gpu.IntegerDot, 6912: gpu.HalfDot, // dot products
	}
	for _, c := range d.capabilities {
		assert.True(t, allowed[c], "%s: capability %d", name, c)
	}
	require.Positive(t, d.invocations, name)
	assert.LessOrEqual(t, d.invocations, gpu.MaxInvocations, name)
	assert.LessOrEqual(t, d.sharedBytes, gpu.MaxSharedBytes, name)
	assert.LessOrEqual(t, len(dispatch.Bindings), gpu.MaxStorageBuffers, name)
	if size := dispatch.Subgroup; size != 0 {
		assert.True(t, gpu.MinSubgroup <= size && size <= gpu.MaxSubgroup && d.invocations%size == 0, "%s: subgroups of %d", name, size)
	}
	if d.floats == nil {
		return
	}
	assert.Positive(t, dispatch.Subgroup, "%s: matrices need full subgroups", name)
	assert.False(t, d.unalignedVariable, name)
	assert.Subset(t, gpu.Matrices, d.halves, name)
	assert.Subset(t, gpu.IntegerMatrices, d.integers, name)
	for _, size := range d.floats {
		assert.True(t, slices.ContainsFunc(gpu.Matrices, func(s shader.MatrixShape) bool { return [2]int{s.M, s.N} == size }), "%s: floats of %v", name, size)
	}
}

// unfilled is a graph whose parameters have no values.
type unfilled struct{ ir.Graph }

func (g *unfilled) param(dt ir.DType, shape ...int) *ir.Node {
	g.Params = append(g.Params, ir.NewParam(dt, shape))
	return g.Params[len(g.Params)-1]
}

func (g *unfilled) quantized(f *quant.Format, rows, columns int) *ir.Node {
	var planes []*ir.Node
	for _, p := range f.Planes {
		planes = append(planes, g.param(ir.DTypeOf(p.Type), rows, columns/f.Block*p.PerBlock))
	}
	return ir.NewDequantize(f, planes...)
}

func (g *unfilled) addMatMuls(rows, size int, weights *quant.Format) {
	g.Results = append(g.Results,
		g.param(ir.Float16, rows, size).MatMul(g.param(ir.Float16, size, size)),
		ir.NewIntegerMatMul(g.quantized(quant.Int8, rows, size), g.quantized(weights, size, size)))
}

func (g *unfilled) addAttention(width int, precision ir.AttentionPrecision) {
	heads := func() *ir.Node { return g.param(ir.Float32, 4, 8, 512, width) }
	a := ir.AttentionArgs{Q: heads(), K: heads(), V: heads(), KeyLen: g.param(ir.Int32, 4), QueryOffset: g.param(ir.Int32, 4), Scale: 1, Precision: precision}
	out, logSumExp := ir.NewAttention(a)
	g.Results = append(g.Results, ir.NewAttentionGrad(a, out, logSumExp, heads())...)
}

// The validation layer knows only the limits of the driver at hand.
func TestEveryConfigKeepsToItsGPUsLimits(t *testing.T) {
	t.Parallel()
	for _, name := range gpus.Names() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var g unfilled
			g.addMatMuls(2048, 2048, quant.Q2K)
			g.addAttention(128, ir.HalfAttention)
			if vktest.Long() {
				g.addMatMuls(2048, 2048, quant.Int4)
				g.addMatMuls(ir.FewRows, 2048, quant.Q6K)
				for _, width := range []int{24, 80, 256} {
					g.addAttention(width, ir.HalfAttention)
					g.addAttention(width, ir.FullAttention)
				}
			}
			traits := traitsOf(t, name)
			for _, step := range planFor(t, &g.Graph, traits, false).Steps {
				configs := vkshaders.Configs(step.Kernel, traits)
				if configs == nil {
					configs = []shader.KernelConfig{""}
				}
				for _, config := range configs {
					for _, d := range vkshaders.LowerAs(step.Kernel, traits, false, config).Dispatches {
						checkFits(t, d, traits)
					}
				}
			}
		})
	}
}

// The parts of a joined shader share a builder, and a device's integer matrices may be smaller than its largest.
func TestAShaderMayHaveMatricesOfOneSizeAfterAnother(t *testing.T) {
	t.Parallel()
	b := spirv.New(32, spirv.Driver{})
	for _, n := range []int{16, 8} {
		b.UseMatrices(16, n, 16)
		b.Shared(spirv.Uint4, 64).StoreMatrix(b.Uint(0), 4, b.ZeroMatrix().Plus(b.ZeroMatrix()))
	}
	vktest.SPIRVChecker(t)(b.Module())
}
