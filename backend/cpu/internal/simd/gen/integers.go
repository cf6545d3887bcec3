package main

import "fmt"

// This file has the matmuls of int8 activations with quantised weights. Each lane
// is one output. For each block of K:
//
//  1. the weights of a vector's worth of rows are transposed and decoded, so that a
//     lane has a few neighbouring fields of its row;
//  2. those are multiplied by the matching activations, which are broadcast, and
//     summed exactly;
//  3. the sum times the product of the two scales is added to the output.
//
// dots does all three in registers, for a few rows of activations. For more, pack
// stores the result of the first step, and gemm does the rest.

// byteDots is the instruction that a processor has to multiply four bytes by four,
// and add the products to a lane.
type byteDots int

const (
	noDots       byteDots = iota // x86 before VNNI
	unsignedDots                 // VNNI, for which the weights are unsigned
	signedDots                   // SDOT
)

// integerRows is the height of gemm's tile.
const integerRows = 4

// An integerKernel generates the routines for one format and one kind of processor.
type integerKernel struct {
	*gen
	format blockFormat
	dots   byteDots
}

// integerTarget returns the routines of package simd's integerSet.
func integerTarget(name, arch string, m machine, dots byteDots) target {
	const weights = "fields []byte, scales []BFloat16, rowBlocks, n, blocks int, scratch []float32"
	t := target{name: name, arch: arch, machine: m, table: "integerSet"}
	for _, f := range blockFormats {
		k := integerKernel{&gen{machine: m}, f, dots}
		t.settings += fmt.Sprintf("r.%s.wide = %t\n", f.name, k.wide())
		add := func(field, signature string, body func()) {
			t.routines = append(t.routines, routine{f.name + "." + field, signature, func(*gen) { body() }})
		}
		add("layOut", "(dst []uint32, step int, fields []byte, scales []BFloat16, order []byte)", k.layOut)
		add("dots", "(c []float32, cRow int, x []uint32, xStep, m int, "+weights+")", k.streamed)
		add("pack", "(dst []float32, "+weights+")", k.pack)
		add("gemm", "(c []float32, cRow int, x []uint32, xStep, m int, b []float32, blocks int)", k.gemm)
	}
	return t
}

// wide reports whether both operands are multiplied as 16-bit integers. Without
// VNNI, x86 adds two products of bytes with saturation, which whole bytes reach.
// The ways around that take as many instructions as this, and fail for −128.
func (k integerKernel) wide() bool { return k.dots == noDots && k.format.signed }

// steps is the number of vectors in a decoded block, and of words in a block of activations.
func (k integerKernel) steps() int { return pick(k.wide(), blockSize/2, blockSize/4) }

// activation returns the address of a word in a row's block. After the steps come
// the scale, and the correction for the weights' zero point.
func (k integerKernel) activation(x word, row, i int) address {
	return address{base: x, offset: (row*(k.steps()+2) + i) * f32.size()}
}

// decodeBlocks calls use with each step of a panel's blocks, in the form that multiply
// takes, and end with the scales of the steps since the last call.
func (k integerKernel) decodeBlocks(use func(step int, v vector), end func(scales vector)) {
	step := 0
	next := func(v vector) {
		use(step%k.steps(), v)
		step++
	}
	k.eachBlock(k.format, func(in block) { k.format.decode(k.gen, in, decoded{k.converter(next), end}) })
}

// converter returns a function that passes fields on to next as the processor multiplies them.
func (k integerKernel) converter(next func(vector)) func(fields vector) {
	switch {
	case k.wide(): // 256 times the even fields, and then the odd ones
		upper := k.bits(0xff00ff00)
		return func(v vector) {
			next(k.shift(leftHalves, v, 8))
			next(k.op(opAnd, v, upper))
		}
	case k.format.signed && k.dots == unsignedDots:
		signs := k.bits(0x80808080)
		return func(v vector) { next(k.op(opXor, v, signs)) }
	}
	return next
}

// multiply adds one step's products to a row's sums, which step 0 starts.
func (k integerKernel) multiply(sums []vector, x word, row, step int, weights []vector) {
	at := k.activation(x, row, step)
	if k.dots != noDots {
		for j := 0; j < len(sums) && step == 0; j++ {
			if k.format.signed && k.dots == signedDots {
				sums[j] = k.zero()
			} else {
				sums[j] = k.broadcast(k.activation(x, row, k.steps()+1))
			}
		}
		k.addByteDots(sums, at, weights)
		return
	}
	// Sixteen products of a byte and a nibble fit in 16 bits.
	product, add := pick(k.wide(), opDotHalves, opDotBytePairs), pick(k.wide(), opAddInt, opAddHalves)
	fields := k.broadcast(at)
	for j, w := range weights {
		if v := k.op(product, w, fields); step == 0 {
			sums[j] = v
		} else {
			k.update(add, sums[j], v)
		}
	}
}

// accumulate adds a block's sum, scaled, to total.
func (k integerKernel) accumulate(total, sum vector, x word, row int, scales vector) vector {
	switch {
	case k.wide():
		sum = k.shift(rightSigned, sum, 8)
	case k.dots == noDots:
		sum = k.op(opDotHalves, sum, k.bits(0x00010001))
		k.update(opAddInt, sum, k.broadcast(k.activation(x, row, k.steps()+1)))
	}
	return k.fma(k.op(opFromInt, sum), k.mul(scales, k.broadcast(k.activation(x, row, k.steps()))), total)
}

// streamed is the routine dots, which reads the weights where they lie.
func (k integerKernel) streamed() {
	done := k.newLabel("done")
	for _, rows := range []int{8, 4, 3, 2, 1} {
		k.unless(k.arg("m"), less, rows, func() {
			k.eachPanel(k.format, func() {
				k.streamPanel(rows)
				k.increaseArg("c", k.number(k.lanes()*f32.size()))
			})
			k.jump(done)
		})
	}
	k.label(done)
}

// eachOutput calls body with the address in c of each of so many rows, from start.
func (k integerKernel) eachOutput(start word, rows int, body func(row int, c stream)) {
	cRow := k.stride("cRow", f32)
	for i := range rows {
		body(i, stream{base: start})
		k.increase(start, cRow)
	}
}

func (k integerKernel) streamPanel(rows int) {
	const others = 10 // registers, for decoding
	totals := make([]vector, rows)
	held := 2*rows+others <= k.vectorRegisters() // or else the totals stay in c
	if held {
		k.eachOutput(k.arg("c"), rows, func(i int, c stream) { totals[i] = k.read(c, place{}) })
	}
	x, sums := k.arg("x"), make([]vector, rows)
	k.decodeBlocks(func(step int, v vector) {
		for i := range rows {
			k.multiply(sums[i:i+1], x, i, step, []vector{v})
		}
	}, func(scales vector) {
		if held {
			for i := range rows {
				k.accumulate(totals[i], sums[i], x, i, scales)
			}
		} else {
			k.eachOutput(k.arg("c"), rows, func(i int, c stream) {
				k.write(c, place{}, k.accumulate(k.read(c, place{}), sums[i], x, i, scales))
			})
		}
		k.increase(x, k.stride("xStep", f32))
	})
	if held {
		k.eachOutput(k.arg("c"), rows, func(i int, c stream) { k.write(c, place{}, totals[i]) })
	}
}

// packed returns the place of a step in column j of a packed block. The scales are one more step.
func (k integerKernel) packed(step, j int) place { return place{i: step*k.tileVectors() + j} }

func (k integerKernel) skipPacked(b stream) {
	k.skip([]stream{b}, k.packed(k.steps()+1, 0).i*k.lanes())
}

func (k integerKernel) pack() {
	k.eachPanel(k.format, func() {
		dst := k.stream("dst", f32)
		k.decodeBlocks(func(step int, v vector) { k.write(dst, k.packed(step, 0), v) }, func(scales vector) {
			k.write(dst, k.packed(k.steps(), 0), scales)
			k.skipPacked(dst)
		})
		k.increaseArg("dst", k.number(k.lanes()*f32.size()))
	})
}

// gemm takes a packed panel down the rows. The integer sums of a tile fill the
// registers, so each block's are added to c where it lies.
func (k integerKernel) gemm() {
	nextX, nextC, xStep := k.arg("x"), k.arg("c"), k.stride("xStep", f32)
	k.inBlocks(k.arg("m"), []int{integerRows, 1}, func(rows int) {
		x, b := k.clone(nextX), k.stream("b", f32)
		k.countDown(k.arg("blocks"), 1, func() {
			sums := k.sumBlock(x, b, rows)
			scales := k.readStep(b, k.steps())
			k.eachOutput(k.clone(nextC), rows, func(i int, c stream) {
				for j, sum := range sums[i] {
					k.write(c, place{i: j}, k.accumulate(k.read(c, place{i: j}), sum, x, i, scales[j]))
				}
			})
			k.increase(x, xStep)
			k.skipPacked(b)
		})
		k.increaseBy(nextX, k.activation(x, rows, 0).offset)
		k.increase(nextC, k.times(k.stride("cRow", f32), rows))
	})
}

func (k integerKernel) sumBlock(x word, b stream, rows int) [][]vector {
	sums := make([][]vector, rows)
	for i := range sums {
		sums[i] = make([]vector, k.tileVectors())
	}
	for step := range k.steps() {
		weights := k.readStep(b, step)
		for i := range sums {
			k.multiply(sums[i], x, i, step, weights)
		}
	}
	return sums
}

func (k integerKernel) readStep(b stream, step int) []vector {
	columns := make([]place, k.tileVectors())
	for j := range columns {
		columns[j] = k.packed(step, j)
	}
	return k.readRow(b, columns)
}
