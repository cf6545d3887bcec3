package vulkan_test

import (
	"context"
	"encoding/binary"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/backend/vulkan"
	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/vkshaders/shader"
)

// paths are the ways in which memory and submissions differ between devices.
var paths = map[string]vktest.Config{
	"native":       {},
	"non-coherent": {NonCoherent: true},
	"staged":       {Staging: true},
	"cut":          {Staging: true, NonCoherent: true, MaxWork: 1},
}

func onEachPath(t *testing.T, test func(t *testing.T, d backend.Device)) {
	for _, name := range slices.Sorted(maps.Keys(paths)) {
		t.Run(name, func(t *testing.T) { test(t, vktest.Open(t, paths[name])) })
	}
}

// axpyCode is a shader that sets out[i] = a·x[i] + y[i] on words, in one
// workgroup for each. It is assembled by hand so that these tests can lay out
// dispatches and bindings as they please.
func axpyCode() []uint32 {
	const (
		main = iota + 1
		void
		function
		word
		vector
		array
		storage
		uniform
		vectorPointer
		storagePointer
		uniformPointer
		storageWordPointer
		uniformWordPointer
		zero
		id
		x
		y
		out
		params
		label
		ids
		i
		xAt
		yAt
		outAt
		aAt
		xi
		yi
		a
		product
		sum
		bound
	)
	const inputClass, uniformClass, storageClass = 1, 2, 12
	return assemble(bound, [][]uint32{
		{17, 1},                            // Capability Shader
		{14, 0, 1},                         // MemoryModel Logical GLSL450
		{15, 5, main, 0x6e69616d, 0, id},   // EntryPoint GLCompute "main"
		{16, main, 17, 1, 1, 1},            // ExecutionMode LocalSize
		{71, id, 11, 28},                   // Decorate BuiltIn GlobalInvocationId
		{71, array, 6, 4},                  // ArrayStride
		{71, storage, 2}, {71, uniform, 2}, // Block
		{72, storage, 0, 35, 0}, {72, uniform, 0, 35, 0}, // Offset
		{71, x, 34, 0}, {71, y, 34, 0}, {71, out, 34, 0}, {71, params, 34, 0}, // DescriptorSet
		{71, x, 33, 0}, {71, y, 33, 1}, {71, out, 33, 2}, {71, params, 33, 3}, // Binding
		{71, x, 24}, {71, y, 24}, // NonWritable

		{19, void}, {33, function, void}, {21, word, 32, 0}, {23, vector, word, 3}, // types
		{29, array, word}, {30, storage, array}, {30, uniform, word},
		{32, vectorPointer, inputClass, vector},
		{32, storagePointer, storageClass, storage}, {32, storageWordPointer, storageClass, word},
		{32, uniformPointer, uniformClass, uniform}, {32, uniformWordPointer, uniformClass, word},
		{43, word, zero, 0},                 // Constant
		{59, vectorPointer, id, inputClass}, // Variable
		{59, storagePointer, x, storageClass}, {59, storagePointer, y, storageClass},
		{59, storagePointer, out, storageClass}, {59, uniformPointer, params, uniformClass},

		{54, void, main, 0, function}, {248, label}, // Function, Label
		{61, vector, ids, id}, {81, word, i, ids, 0}, // Load, CompositeExtract
		{65, storageWordPointer, xAt, x, zero, i}, {65, storageWordPointer, yAt, y, zero, i}, // AccessChain
		{65, storageWordPointer, outAt, out, zero, i}, {65, uniformWordPointer, aAt, params, zero},
		{61, word, xi, xAt}, {61, word, yi, yAt}, {61, word, a, aAt}, // Load
		{132, word, product, a, xi}, {128, word, sum, product, yi}, // IMul, IAdd
		{62, outAt, sum}, {253}, {56}, // Store, Return, FunctionEnd
	})
}

// assemble makes a module of instructions, each an opcode and its operands.
func assemble(bound uint32, instructions [][]uint32) []uint32 {
	code := []uint32{0x07230203, 0x00010300, 0, bound, 0}
	for _, op := range instructions {
		code = append(append(code, uint32(len(op))<<16|op[0]), op[1:]...)
	}
	return code
}

// script is a plan of axpy steps, with their launches.
type script struct {
	plan.Plan
	launches []shader.Launch
}

func (s *script) param(bytes int, written bool) plan.Place {
	s.Params = append(s.Params, plan.Param{Bytes: bytes, Written: written})
	return plan.Place{Space: plan.Params, Index: len(s.Params) - 1, Bytes: bytes}
}

func (s *script) result(bytes int) plan.Place {
	s.Results = append(s.Results, bytes)
	return plan.Place{Space: plan.Results, Index: len(s.Results) - 1, Bytes: bytes}
}

// temp returns a place in the arena, which it enlarges to fit.
func (s *script) temp(chunk, offset, bytes int) plan.Place {
	for len(s.Arena) <= chunk {
		s.Arena = append(s.Arena, 0)
	}
	s.Arena[chunk] = max(s.Arena[chunk], offset+bytes)
	return plan.Place{Space: plan.Arena, Index: chunk, Offset: offset, Bytes: bytes}
}

// axpy adds the step out = a·x + y, and returns its dispatch.
func (s *script) axpy(out plan.Place, a uint32, x, y plan.Place) *shader.Dispatch {
	words := (out.Bytes + 3) / 4
	dispatches := []shader.Dispatch{{
		Key:  "axpy",
		Code: axpyCode,
		Bindings: []shader.Binding{
			{Operand: 0, Bytes: 4 * words, Read: true},
			{Operand: 1, Bytes: 4 * words, Read: true},
			{Operand: 2, Bytes: 4 * words, Write: true},
		},
		Params: []uint32{a},
		Groups: [3]int{words, 1, 1},
		Work:   int64(words),
	}}
	s.Steps = append(s.Steps, plan.Step{Operands: []plan.Place{x, y, out}})
	s.launches = append(s.launches, shader.Launch{Dispatches: dispatches})
	return &dispatches[0]
}

func (s *script) link(d backend.Device) (backend.Program, error) {
	return vulkan.Link(d, &s.Plan, s.launches)
}

func (s *script) load(tb testing.TB, d backend.Device) backend.Program {
	tb.Helper()
	p, err := s.link(d)
	require.NoError(tb, err)
	return p
}

// chain multiplies its parameter, of two words, by one more than its number of
// steps. Its temporaries start at the given offset.
func chain(steps, offset int) *script {
	s := new(script)
	x := s.param(8, false)
	sum := x
	for i := range steps - 1 {
		next := s.temp(0, offset+i%2*256, 8)
		s.axpy(next, 1, x, sum)
		sum = next
	}
	s.axpy(s.result(8), 1, x, sum)
	return s
}

func words(values ...uint32) []byte {
	var data []byte
	for _, v := range values {
		data = binary.NativeEndian.AppendUint32(data, v)
	}
	return data
}

func host(data ...[]byte) []backend.Arg {
	args := make([]backend.Arg, len(data))
	for i := range data {
		args[i].Host = data[i]
	}
	return args
}

func upload(tb testing.TB, d backend.Device, data []byte) backend.Buffer {
	tb.Helper()
	b, err := d.Alloc(len(data))
	require.NoError(tb, err)
	require.NoError(tb, b.Write(data))
	return b
}

func download(tb testing.TB, b backend.Buffer, bytes int) []byte {
	tb.Helper()
	data := make([]byte, bytes)
	require.NoError(tb, b.Read(data))
	return data
}

func capture(tb testing.TB, p backend.Program, bound ...backend.Buffer) backend.Recording {
	tb.Helper()
	r, err := p.Capture(bound)
	require.NoError(tb, err)
	return r
}

// apply runs or replays a chain on the words 1 and 2.
func apply(tb testing.TB, run func(ctx context.Context, params, results []backend.Arg) error) []byte {
	tb.Helper()
	out := make([]byte, 8)
	require.NoError(tb, run(tb.Context(), host(words(1, 2)), host(out)))
	return out
}
