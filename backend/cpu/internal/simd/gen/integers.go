package main

import (
	"fmt"

	"github.com/reprise/reprise/graph/quant"
)

// This file has the matmuls of int8 activations with quantised weights. Each lane
// is one output. For each group of weights along K:
//
//  1. the weights of a vector's worth of rows are transposed and decoded, so that a
//     lane has a few neighbouring fields of its row: a step;
//  2. those are multiplied by the matching activations, which are broadcast, and
//     summed exactly;
//  3. the sum times the product of the two scales is added to the output, and then
//     any offset times the sum of the activations.
//
// dots does all three in registers, for a few rows of activations. For more, pack
// stores the result of the first, and gemm does the rest.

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

// An integerKernel generates the routines for one layout and one kind of processor.
type integerKernel struct {
	*gen
	*quant.Layout
	dots byteDots
}

// integerTarget returns the routines of package simd's integerSet.
func integerTarget(name, arch string, m machine, dots byteDots) target {
	const weights = "fields []byte, row, n, blocks int, factors []float32"
	t := target{name: name, arch: arch, machine: m, table: "integerSet", settings: "r.formats = map[int]*integerRoutines{}\n"}
	for _, f := range laidOut() {
		k := integerKernel{&gen{machine: m}, f.Layout, dots}
		t.settings += fmt.Sprintf("r.formats[%d] = &integerRoutines{wide: %t, rows: %d} // %s\n", f.ID, k.wide(), k.mostRows(), f.Name)
		add := func(field, kind, signature string, body func()) {
			t.routines = append(t.routines, routine{fmt.Sprintf("formats[%d].%s = %s_%[2]s", f.ID, field, kind), signature, func(*gen) { body() }})
		}
		add("layOut", fieldsName(k.Layout), "(dst []uint32, step int, fields, scales []byte, blocks int, order []byte)", k.layOut)
		add("scales", scalesName(k.Layout), "(dst []float32, dstPanel int, scales []byte, row, n, length int)", func() { k.decodeScales(k.Layout) })
		add("dots", fieldsName(k.Layout), "(c []float32, cRow int, x []uint32, xStep, m int, "+weights+")", k.streamed)
		add("pack", fieldsName(k.Layout), "(dst []float32, "+weights+")", k.pack)
		add("gemm", k.packedName(), "(c []float32, cRow int, x []uint32, xStep, m int, b []float32, blocks int)", k.gemm)
	}
	return t
}

// packedName names what gemm depends on.
func (k integerKernel) packedName() string {
	kind := pick(k.wide(), "wide", pick(k.run() > 1, "pairs", pick(k.zeroPoint() == 0, "bytes", "biased")))
	return kind + "_" + groupName(k.Layout)
}

// wholeBytes reports whether decoded weights take all of a signed byte.
func (k integerKernel) wholeBytes() bool { return k.Bits == 8 || k.Levels != nil }

// zeroPoint is the decoded field that stands for 0. It is 0, or a power of two.
func (k integerKernel) zeroPoint() int {
	if k.wholeBytes() {
		return pick(k.dots == unsignedDots, 128, 0)
	}
	return pick(k.Signed, 1<<(k.Bits-1), k.Zero)
}

// wide reports whether both operands are multiplied as 16-bit integers. Without
// VNNI, x86 adds two products of bytes with saturation, which whole bytes reach.
// The ways around that take as many instructions as this, and fail for −128.
func (k integerKernel) wide() bool { return k.dots == noDots && k.wholeBytes() }

// run is the number of steps that multiply takes together. Without VNNI, products are added
// in 16 bits. Those hold a whole group's if the fields are nibbles, but otherwise two steps'.
func (k integerKernel) run() int { return pick(k.dots == noDots && !k.wide() && k.Bits > 4, 2, 1) }

// steps is the number of vectors in a decoded block, and of words in a block of activations.
func (k integerKernel) steps() int { return pick(k.wide(), blockSize/2, blockSize/4) }

func (k integerKernel) groups() int     { return blockSize / k.Group }
func (k integerKernel) groupSteps() int { return k.steps() / k.groups() }

// decodingRegisters is how many dots needs apart from each row's sum and total.
func (k integerKernel) decodingRegisters() int {
	return pick(k.Levels != nil || k.Bits%8 > lowBits(k.Layout), 12, 8)
}

// mostRows is the most that one pass of dots takes.
func (k integerKernel) mostRows() int { return min(8, k.vectorRegisters()-k.decodingRegisters()) }

// activation returns the address of a word in a row's block. After the steps come
// the scale, and then a word for each group.
func (k integerKernel) activation(x word, row, i int) address {
	return address{base: x, offset: (row*(k.steps()+1+k.groups()) + i) * f32.size()}
}

// groupSum returns the address of a group's word. With offsets it is the sum of the
// activations, as a float. Otherwise it is the sum of their fields times minus the zero point.
func (k integerKernel) groupSum(x word, row, group int) address {
	return k.activation(x, row, k.steps()+1+group)
}

// decodeBlocks calls use with each run of steps of a panel's blocks, in the form that
// multiply takes; endGroup with the factors of each group, after its steps; and endBlock.
func (k integerKernel) decodeBlocks(use func(step int, run []vector), endGroup func(group int, factors []vector), endBlock func()) {
	floats := k.stream("factors", f32)
	block := func(word func(int) vector) {
		var run []vector
		step := 0
		next := func(v vector) {
			step++
			if run = append(run, v); len(run) == k.run() {
				use(step-len(run), run)
				run = nil
			}
			if step%k.groupSteps() == 0 {
				group, n := step/k.groupSteps()-1, factors(k.Layout)
				endGroup(group, k.readRow(floats, places(group*n, n)))
			}
		}
		k.decodeFields(k.Layout, word, byte(k.zeroPoint()), k.widener(next))
		k.skip([]stream{floats}, k.groups()*factors(k.Layout)*k.lanes())
		endBlock()
	}
	// Nibbles are read two blocks at a time where that makes longer loads. The last may be half used.
	n, blocks := k.arg("blocks"), pick(k.Bits == 4 && k.dots != noDots, k.rowWords(2*k.Bits)/vec4, 1)
	k.increaseBy(n, blocks-1)
	k.alongPanel("fields", n, blocks, blocks*k.Bits*4, prefetchLead, func(word func(int) vector) {
		block(word)
		if blocks == 2 {
			k.unless(n, equal, 2, func() { block(func(i int) vector { return word(k.Bits + i) }) })
		}
	})
	k.setArg("factors", floats.base)
}

// places returns those of n vectors, from one on.
func places(first, n int) []place {
	all := make([]place, n)
	for i := range all {
		all[i].i = first + i
	}
	return all
}

// widener returns a function that passes fields on to next as the processor multiplies
// them. If they are wide, that is 256 times the even ones, and then the odd ones.
func (k integerKernel) widener(next func(vector)) func(fields vector) {
	if !k.wide() {
		return next
	}
	upper := k.bits(0xff00ff00)
	return func(v vector) {
		next(k.shift(leftHalves, v, 8))
		next(k.op(opAnd, v, upper))
	}
}

// multiply adds the products of a run of steps to a row's sums, which a group's first
// step starts. weights has a vector for each step and each sum.
func (k integerKernel) multiply(sums []vector, x word, row, step int, weights [][]vector) {
	at, starts := k.activation(x, row, step), step%k.groupSteps() == 0
	add := func(o opcode, j int, v vector) {
		if starts {
			sums[j] = v
		} else {
			k.update(o, sums[j], v)
		}
	}
	switch {
	case k.dots != noDots:
		for j := 0; j < len(sums) && starts; j++ {
			if k.zeroPoint() == 0 {
				sums[j] = k.zero()
			} else {
				sums[j] = k.broadcast(k.groupSum(x, row, step/k.groupSteps()))
			}
		}
		k.addByteDots(sums, at, weights[0])
	case k.run() > 1:
		for j := range sums {
			pairs := k.op(opDotBytePairs, weights[0][j], k.broadcast(at))
			k.update(opAddHalves, pairs, k.op(opDotBytePairs, weights[1][j], k.broadcast(k.activation(x, row, step+1))))
			add(opAddInt, j, k.addHalves(pairs))
		}
	default:
		fields := k.broadcast(at)
		for j, w := range weights[0] {
			add(pick(k.wide(), opAddInt, opAddHalves), j, k.op(pick(k.wide(), opDotHalves, opDotBytePairs), w, fields))
		}
	}
}

// addHalves returns the sum of each lane's two signed halves.
func (k integerKernel) addHalves(v vector) vector { return k.op(opDotHalves, v, k.bits(0x00010001)) }

// accumulate adds a group's sum, scaled, to total.
func (k integerKernel) accumulate(total, sum vector, x word, row, group int, factors []vector) vector {
	switch {
	case k.wide():
		sum = k.shift(rightSigned, sum, 8)
	case k.dots == noDots && k.run() == 1:
		sum = k.addHalves(sum)
	}
	if k.dots == noDots && k.zeroPoint() != 0 {
		k.update(opAddInt, sum, k.broadcast(k.groupSum(x, row, group)))
	}
	k.addProduct(total, k.op(opFromInt, sum), k.mul(factors[0], k.broadcast(k.activation(x, row, k.steps()))))
	if k.Offsets {
		k.addProduct(total, factors[1], k.broadcast(k.groupSum(x, row, group)))
	}
	return total
}

// streamed is the routine dots, which reads the weights where they lie.
func (k integerKernel) streamed() {
	done := k.newLabel("done")
	for _, rows := range []int{8, 4, 3, 2, 1} {
		if rows > k.mostRows() {
			continue
		}
		k.unless(k.arg("m"), less, rows, func() {
			k.eachPanel("fields", func() {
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
	totals := make([]vector, rows)
	held := 2*rows+k.decodingRegisters() < k.vectorRegisters() // or else the totals stay in c
	if held {
		k.eachOutput(k.arg("c"), rows, func(i int, c stream) { totals[i] = k.read(c, place{}) })
	}
	x, sums := k.arg("x"), make([]vector, rows)
	k.decodeBlocks(func(step int, run []vector) {
		for i := range rows {
			k.multiply(sums[i:i+1], x, i, step, [][]vector{run[:1], run[1:]})
		}
	}, func(group int, factors []vector) {
		if held {
			for i := range rows {
				k.accumulate(totals[i], sums[i], x, i, group, factors)
			}
		} else {
			k.eachOutput(k.arg("c"), rows, func(i int, c stream) {
				k.write(c, place{}, k.accumulate(k.read(c, place{}), sums[i], x, i, group, factors))
			})
		}
	}, func() { k.increase(x, k.stride("xStep", f32)) })
	if held {
		k.eachOutput(k.arg("c"), rows, func(i int, c stream) { k.write(c, place{}, totals[i]) })
	}
}

// packed returns the places of a step in a packed block, across a tile. The groups'
// factors are more steps, after the others.
func (k integerKernel) packed(step int) []place { return places(step*k.tileVectors(), k.tileVectors()) }

func (k integerKernel) packedFactor(group, which int) []place {
	return k.packed(k.steps() + group*factors(k.Layout) + which)
}

func (k integerKernel) skipPacked(b stream) {
	k.skip([]stream{b}, k.packedFactor(k.groups(), 0)[0].i*k.lanes())
}

func (k integerKernel) pack() {
	k.eachPanel("fields", func() {
		dst := k.stream("dst", f32)
		k.decodeBlocks(func(step int, run []vector) {
			for i, v := range run {
				k.write(dst, k.packed(step + i)[0], v)
			}
		}, func(group int, factors []vector) {
			for i, v := range factors {
				k.write(dst, k.packedFactor(group, i)[0], v)
			}
		}, func() { k.skipPacked(dst) })
		k.increaseArg("dst", k.number(k.lanes()*f32.size()))
	})
}

// gemm takes a packed panel down the rows. The integer sums of a tile fill the
// registers, so each group's are added to c where it lies. A long K's activations outgrow
// L2, so it prefetches those that follow its blocks, for the next call.
func (k integerKernel) gemm() {
	nextX, nextC, xStep := k.arg("x"), k.arg("c"), k.stride("xStep", f32)
	k.inBlocks(k.arg("m"), []int{integerRows, 1}, func(rows int) {
		x, b, ahead := k.clone(nextX), k.stream("b", f32), k.arg("blocks")
		k.gen.multiply(ahead, xStep)
		k.countDown(k.arg("blocks"), 1, func() {
			for offset := 0; offset < k.activation(x, rows, 0).offset; offset += cacheLine {
				k.prefetch(address{x, ahead, offset})
			}
			for group := range k.groups() {
				k.addGroup(k.clone(nextC), k.sumGroup(x, b, rows, group), x, b, group)
			}
			k.increase(x, xStep)
			k.skipPacked(b)
		})
		k.increaseBy(nextX, k.activation(x, rows, 0).offset)
		k.increase(nextC, k.times(k.stride("cRow", f32), rows))
	})
}

func (k integerKernel) sumGroup(x word, b stream, rows, group int) [][]vector {
	sums := make([][]vector, rows)
	for i := range sums {
		sums[i] = make([]vector, k.tileVectors())
	}
	for step := group * k.groupSteps(); step < (group+1)*k.groupSteps(); step += k.run() {
		var weights [][]vector
		for i := range k.run() {
			weights = append(weights, k.readRow(b, k.packed(step+i)))
		}
		for i := range sums {
			k.multiply(sums[i], x, i, step, weights)
		}
	}
	return sums
}

func (k integerKernel) addGroup(start word, sums [][]vector, x word, b stream, group int) {
	columns := make([][]vector, k.tileVectors())
	for which := range factors(k.Layout) {
		for j, v := range k.readRow(b, k.packedFactor(group, which)) {
			columns[j] = append(columns[j], v)
		}
	}
	k.eachOutput(start, len(sums), func(i int, c stream) {
		for j, sum := range sums[i] {
			k.write(c, place{i: j}, k.accumulate(k.read(c, place{i: j}), sum, x, i, group, columns[j]))
		}
	})
}
