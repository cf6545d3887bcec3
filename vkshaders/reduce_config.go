package vkshaders

import (
	"fmt"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/shader"
)

// reduceConfig is the config of a reduction. None changes which lane takes which
// elements, or in what order, so all give the same bits.
type reduceConfig struct {
	size    int // the invocations of a workgroup
	columns int // the neighbouring rows that an invocation takes, down a K that is not contiguous
	unroll  int // the steps in a turn of the loop along K, or inRegisters
}

// inRegisters is the unroll of a K that is walked with no loop. The passes along it then
// share their loads and what is computed from them, so a row is read from memory once.
const inRegisters = 0

// mostHeld is how many elements an invocation may keep in registers between passes.
const mostHeld = 32

func (c reduceConfig) name() shader.KernelConfig {
	if c.unroll == inRegisters {
		return shader.KernelConfig(fmt.Sprintf("reduce held %dx%d", c.size, c.columns))
	}
	return shader.KernelConfig(fmt.Sprintf("reduce loop %dx%dx%d", c.size, c.columns, c.unroll))
}

// steps returns how many a lane takes along a part of k's K.
func (o order) steps(k *kernel.Kernel) int {
	return ceilDiv(min(o.length, k.Extent(kernel.K)), o.lanes*o.width)
}

// reduceConfigs returns those of a pass that fit the device, the default first.
func (l *lowering) reduceConfigs(k *kernel.Kernel, o order) []reduceConfig {
	rows, preferred := k.Extent(kernel.Row), l.preference()
	usual := reduceConfig{size: o.lanes, columns: 1, unroll: 1}
	if o.lanes == 1 {
		usual.size = l.groupSize(true)
	}
	if o.width == 1 && !k.Inner && !l.Plain && !preferred.registers.scarce && rows >= 128 && anyVec4(k, kernel.Row) {
		usual.columns = 4
	}
	looped := usual

	// Unrolled code is for one length of K, and takes registers.
	unrolls := !l.Plain && !preferred.registers.scarce
	if loads := loadsAlongK(k); loads > 0 && unrolls && !l.Software && !l.generic && o.parts == 1 {
		switch taps := k.Dims[len(k.Dims)-1]; {
		case o.lanes > 1 && o.steps(k)*o.width*usual.columns*loads <= mostHeld:
			usual.unroll = inRegisters
		case o.lanes == 1 && !k.Inner && slides(k) && taps.Size*loads <= mostHeld:
			usual.unroll = taps.Size
		}
	}
	all := []reduceConfig{usual}
	if l.Plain || rows*k.Extent(kernel.K) < minTunedPoints || storesAtComputedIndex(k) && o.parts == 1 {
		return all
	}

	others := []reduceConfig{looped, {looped.size, 1, 1}}
	if unrolls && o.steps(k) >= 8 && !preferred.rolled {
		others = append(others, reduceConfig{looped.size, looped.columns, 2}, reduceConfig{looped.size, 1, 4})
	}
	if o.lanes == 1 {
		others = append(others, reduceConfig{l.fit(256), usual.columns, usual.unroll})
	}
	for _, c := range others {
		if !slices.Contains(all, c) {
			all = append(all, c)
		}
	}
	return forcedFirst(l, all)
}

// loadsAlongK counts the loads whose element changes along K.
func loadsAlongK(k *kernel.Kernel) (n int) {
	for i, varies := range k.Varying(kernel.K) {
		if op := k.Values[i].Op; varies && (op == ir.Load || op == ir.Dequantize) {
			n++
		}
	}
	return n
}

// slides reports whether some load reads windows that overlap, as a depthwise convolution
// does: its next element along K is a later one's of the same row of outputs. With K's last
// dimension unrolled, an invocation's columns then share their loads.
func slides(k *kernel.Kernel) bool {
	_, rows := dimsOf(k, kernel.Row)
	last := len(k.Dims) - 1
	return rows > 0 && rows <= last && slices.ContainsFunc(k.Values, func(v kernel.Value) bool {
		if v.Op != ir.Load {
			return false
		}
		column, tap := v.Index.Strides[rows-1], v.Index.Strides[last]
		return column > 0 && tap > 0 && max(column, tap) <= 4
	})
}

func (l *lowering) orderOf(k *kernel.Kernel, whole extents) order {
	return l.reduceOrder(whole[kernel.Row], whole[kernel.K], k.Inner)
}

func (l *lowering) reductionConfigs(k *kernel.Kernel) []shader.KernelConfig {
	return namesOf(l.reduceConfigs(k, l.orderOf(k, extentsOf(k))))
}

// reductionProblem describes the loads and stores, and how often they are passed over.
func reductionProblem(k *kernel.Kernel) string {
	return fmt.Sprintf("%s, inner:%t passes:%d", elementwiseProblem(k), k.Inner, slices.Max(stagesOf(k)))
}
