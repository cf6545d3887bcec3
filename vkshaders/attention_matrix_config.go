package vkshaders

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/shader"
)

// This file chooses the blocking of a pass of matrixTiles, and lays out its shared memory.

// matrixShares is the part of a flashConfig that is for matrix units.
type matrixShares struct {
	shape    shader.MatrixShape
	subgroup int
	vectors  int // of a row
	padded   int // their width
	shares   int
}

// matrixSpan is the most rows of a workgroup. One with fewer steps through the columns of
// the span that it is in, so that every config has the same tiles and gives the same bits.
const matrixSpan = 64

// matrixRows returns the rows that a workgroup on matrix units may have, the default
// first, or nil if the attention is not to run on them.
func (l *lowering) matrixRows(a *kernel.AttentionSpec, backward bool) []int {
	if !a.Half || l.Plain || l.Software || l.attentionMatrix() == (shader.MatrixShape{}) ||
		!l.takes(cooperative{}, l.preference().subgroup > 0 && queryRows(a) > fewRows) {
		return nil
	}
	var all []int
	for rows := matrixSpan; rows >= l.attentionMatrix().M; rows /= 2 {
		s := l.chooseMatrixFlash(a, backward, rows)
		if s.step <= s.size() && s.size() <= l.MaxInvocations && holdsSubgroups(s.size(), s.matrix.subgroup) && s.matrixBytes() <= l.MaxSharedBytes {
			all = append(all, rows)
		}
	}
	// Halving the rows doubles the staging, so it is only for a GPU that would be idle.
	if len(all) > 1 && all[0] == matrixSpan && (queryRows(a) <= all[1] || starved(a, queryRows(a), all[0])) {
		all[0], all[1] = all[1], all[0]
	}
	return all
}

// attentionMatrix returns the device's largest shape whose sides are 8 or 16, or zero.
func (l *lowering) attentionMatrix() (best shader.MatrixShape) {
	for _, s := range l.Matrices {
		usable := !slices.ContainsFunc([]int{s.M, s.N, s.K}, func(n int) bool { return n != 8 && n != 16 })
		if usable && l.Subgroups && s.M <= l.matrixSubgroup() && s.M*s.N*s.K > best.M*best.N*best.K {
			best = s
		}
	}
	return best
}

func (l *lowering) chooseMatrixFlash(a *kernel.AttentionSpec, backward bool, rows int) flashConfig {
	const mostSums, mostStaged = 64, 32 * 256 // in an invocation's registers; halves in a step
	m, width := matrixShares{shape: l.attentionMatrix(), subgroup: l.matrixSubgroup(), vectors: 1 + ir.Flag(backward)}, max(a.Width, a.ValueWidth)
	m.shares = m.vectors * ceilPow2(ceilDiv(m.shape.M*width, mostSums*m.subgroup))
	m.padded = roundUp(width, m.shares*max(m.shape.N, m.shape.K))
	step := min(floorPow2(mostStaged/(m.vectors*m.padded)), 32)
	return flashConfig{rows: rows, held: 1, lanes: m.subgroup * m.shares / m.shape.M, step: step, matrix: m}
}

func (s flashConfig) onMatrices() bool { return s.matrix.shares > 0 }

// These are the cells from one line of shared memory to the next. Each ends in one of
// padding, which avoids bank conflicts.
func (s flashConfig) vectorPitch() int     { return s.matrix.vectors*s.matrix.padded/cellHalves + 1 }
func (s flashConfig) transposedPitch() int { return s.step/cellHalves + 1 }
func (s flashConfig) planePitch() int      { return s.step/cellFloats + 1 }

func (s flashConfig) stageCells() int {
	return max(s.step*s.vectorPitch(), s.matrix.vectors*s.matrix.padded*s.transposedPitch())
}

func (s flashConfig) planeCells() int { return s.rows * s.planePitch() }

func (s flashConfig) matrixBytes() int {
	return 16*(s.stageCells()+s.matrix.shares*s.planeCells()) + 4*s.rows
}
