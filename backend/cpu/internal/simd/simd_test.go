package simd

import (
	"flag"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/graph/quant"
)

var (
	sampleStep = flag.Uint64("step", 16411, "the distance between the floats that the accuracy test tries; 1 tries all")
	wantSet    = flag.String("simd", "", "fail unless this instruction set is the one in use")
	wantDots   = flag.String("integers", "", "the same, for matmuls of integers")
)

// eachSet runs a test with every instruction set that this processor has.
func eachSet(t *testing.T, test func(t *testing.T, f *fixture)) {
	defer func(best routines) { use = best }(use)
	for _, r := range supported() {
		use = *r
		t.Run(r.name, func(t *testing.T) { test(t, &fixture{T: t, Rand: rand.New(rand.NewPCG(1, 2))}) })
	}
}

// A fixture hands out buffers that have guard values before them and a fence
// after them.
type fixture struct {
	*testing.T
	*rand.Rand
	slots  [][]byte
	guards [][]byte // of the slots in use
}

const (
	slotSize  = 1 << 19
	guardSize = 64
	guardByte = 0xfd
)

// guarded copies s into a buffer, which lasts until the next release.
func guarded[T any](f *fixture, s []T) []T {
	if len(f.guards) == len(f.slots) {
		f.slots = append(f.slots, fenced(f, slotSize))
	}
	size := len(s) * int(unsafe.Sizeof(s[0]))
	mem := f.slots[len(f.guards)][slotSize-size-guardSize:]
	for i := range guardSize {
		mem[i] = guardByte
	}
	f.guards = append(f.guards, mem[:guardSize])
	buf := unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(mem[guardSize:]))), len(s))
	copy(buf, s)
	return buf
}

// release checks the guard values and takes the buffers back.
func (f *fixture) release() {
	for _, guard := range f.guards {
		if slices.ContainsFunc(guard, func(b byte) bool { return b != guardByte }) {
			f.Fatal("something wrote before the start of a buffer")
		}
	}
	f.guards = f.guards[:0]
}

func tabulate[T any](n int, f func(i int) T) []T {
	s := make([]T, n)
	each(s, f)
	return s
}

// numbers returns n random numbers from −2 to 2.
func (f *fixture) numbers(n int) []float32 {
	return guarded(f, tabulate(n, func(int) float32 { return 4*f.Float32() - 2 }))
}

var (
	inf      = float32(math.Inf(1))
	nan      = float32(math.NaN())
	negZero  = float32(math.Copysign(0, -1))
	specials = []float32{0, negZero, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 1<<23 + 1, 1e-40, math.MaxFloat32, inf, -inf, nan, -nan}
)

// awkward is as numbers, with special values for half of them.
func (f *fixture) awkward(n int) []float32 {
	s := f.numbers(n)
	for i := range s {
		if f.IntN(2) == 0 {
			s[i] = specials[f.IntN(len(specials))]
		}
	}
	return s
}

// lengths reach every loop and every tail of the widest vectors.
var lengths = append(tabulate(35, func(i int) int { return i }), 47, 63, 64, 65, 83, 128, 151, 1000)

func sameFloat(a, b float32) bool {
	return math.Float32bits(a) == math.Float32bits(b) || math.IsNaN(float64(a)) && math.IsNaN(float64(b))
}

// same requires equal bits, except that all NaNs are alike.
func (f *fixture) same(want, got []float32, context ...any) {
	require.Len(f, got, len(want))
	for i := range want {
		if !sameFloat(want[i], got[i]) {
			f.Helper()
			f.Fatalf("element %d of %d is %v, want %v %v", i, len(want), got[i], want[i], context)
		}
	}
}

func TestBestInstructionSetIsInUse(t *testing.T) {
	t.Log("in use:", Name(), "and", useIntegers.name)
	assert.Equal(t, len(assembly()) > 0, Assembly())
	if *wantSet != "" {
		assert.Equal(t, *wantSet, Name())
	}
	if *wantDots != "" {
		assert.Equal(t, *wantDots, useIntegers.name)
	}
}

func TestShortSlicesPanic(t *testing.T) {
	long, short := make([]float32, 64), make([]float32, 63, 64)
	eachSet(t, func(t *testing.T, _ *fixture) {
		for name, call := range map[string]func(){
			"Add":             func() { Add(long, long, short) },
			"Exp":             func() { Exp(long, short) },
			"Where":           func() { Where(long, make([]byte, 63), long, long) },
			"Dot":             func() { Dot(long, short) },
			"Rows":            func() { Rows(OpAdd, long, 8, long, 8, short, 8, 8, 8) },
			"negative stride": func() { Rows(OpAdd, long, -8, long, 8, long, 8, 8, 8) },
			"SumRows":         func() { SumRows(long[:8], short, 8, 8) },
			"Transpose":       func() { Transpose(short, 8, long, 8, 8, 8) },
			"Dots":            func() { Dots(long, 8, long, 8, short, 8, 8, 8, 8) },
			"Quantized.Dots":  func() { Quantized{quant.Int8, make([]byte, 63), make([]byte, 4)}.Dots(long, 1, long, 64, 2, 1, 1, 2) },
			"Unpack":          func() { Quantized{quant.Int4, make([]byte, 32), make([]byte, 4)}.Unpack(short, 0, 2, 1, 2) },
			"Axpys":           func() { Axpys(long[:8], long, 1, short, 8, 8) },
			"Gemm c":          func() { Gemm(short, 8, StridedLeft(long, 8, 1), StridedRight(long, 8), 8, 8, 8, false) },
			"Gemm a":          func() { Gemm(long, 8, StridedLeft(short, 8, 1), StridedRight(long, 8), 8, 8, 8, false) },
			"Gemm b":          func() { Gemm(long, 8, StridedLeft(long, 8, 1), StridedRight(short, 8), 8, 8, 8, false) },
			"Gemm panel":      func() { Gemm(long, 8, Left{long, -1, 1, 1}, StridedRight(long, 8), 8, 8, 8, false) },
		} {
			assert.Panics(t, call, name)
		}
	})
}
