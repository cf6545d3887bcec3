package main

import (
	"math/bits"
	"slices"
)

// roundBlocks is simd.RoundBlocks.
func (g *gen) roundBlocks() {
	const shifter = 0x1.8p23 // adding it leaves the nearest integer in the low bits
	x, fields, scales := g.stream("x", f32), g.stream("fields", u8), g.stream("scales", bf16)
	one := g.part(g.number(1))
	g.countDown(g.arg("blocks"), 1, func() {
		// As integers, magnitudes are in order, with NaN above all.
		peak := g.abs(g.read(x, place{}))
		for i := 1; i < blockSize/g.lanes(); i++ {
			g.update(opMaxInt, peak, g.abs(g.read(x, place{i: i})))
		}
		scale := g.op(opAtLeast, g.mul(g.fold(opMaxInt, peak, 1), g.float(1.0/127)), g.float(0x1p-100))
		scale = g.op(opAnd, g.roundToBFloat16(scale), g.bits(0xffff0000))
		g.write(scales, place{part: one}, scale)
		inverse := g.div(g.float(1), scale)
		for i := range blockSize / g.lanes() {
			v := g.mul(g.read(x, place{i: i}), inverse)
			v = g.where(g.compare(equal, v, v), g.add(v, g.float(shifter)), g.zero())
			g.write(fields, place{i: i}, g.op(opAnd, v, g.bits(0xff)))
		}
		g.skip([]stream{x, fields}, blockSize)
		g.skip([]stream{scales}, 1)
	})
}

// layOut is simd.Activations.SetRow. Each 16 bytes of order make 16 of a block's
// fields from each half of it. If they are to be widened, they are put in the upper bytes.
func (k integerKernel) layOut() {
	everywhere := func(a address) vector { return k.loadVec4s(slices.Repeat([]address{a}, k.lanes()/vec4), 1)[0] }
	out, step := k.arg("dst"), k.stride("step", f32)
	fields, scales := k.stream("fields", u8), k.stream("scales", bf16)
	var orders []vector
	for i := range pick(k.wide(), 2, 1) {
		orders = append(orders, everywhere(address{base: k.arg("order"), offset: i * vec4Bytes}))
	}
	k.countDown(k.arg("blocks"), 1, func() {
		for half := range 2 {
			bytes := everywhere(address{base: fields.base, offset: half * vec4Bytes})
			for i, order := range orders {
				v := k.op(opShuffleBytes, bytes, order)
				if k.wide() {
					v = k.shift(rightSignedHalves, v, 8)
				}
				k.storeVec4(k.activation(out, 0, (half*len(orders)+i)*vec4), v, 0)
			}
		}
		scale := k.broadcastHalf(bf16, scales.address())
		k.storeLane(k.activation(out, 0, k.steps()), scale)
		for group := 0; group < k.groups() && (k.Offsets || k.zeroPoint() != 0); group++ {
			sum := k.zero()
			for i := group * k.Group; i < (group+1)*k.Group; i += k.lanes() {
				k.update(pick(k.Offsets, opAddInt, opSubInt), sum, k.signedBytes(address{base: fields.base, offset: i}))
			}
			if sum = k.fold(opAddInt, sum, 1); k.Offsets {
				sum = k.mul(k.op(opFromInt, sum), scale)
			} else {
				sum = k.shift(left, sum, bits.TrailingZeros(uint(k.zeroPoint())))
			}
			k.storeLane(k.groupSum(out, 0, group), sum)
		}
		k.increase(out, step)
		k.skip([]stream{fields}, blockSize)
		k.skip([]stream{scales}, 1)
	})
}
