package vkshaders

import (
	"fmt"
	"slices"

	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/shader"
)

// attentionConfig is what the autotuner may choose for all the passes of an attention
// kernel. Neither number changes the order of any sum.
type attentionConfig struct {
	sharedBytes int // the most that staged tiles may take
	matrixRows  int // of a workgroup on matrix units, or 0 if they are not used
}

func (c attentionConfig) name() shader.KernelConfig {
	if c.matrixRows > 0 {
		return shader.KernelConfig(fmt.Sprintf("cooperative %d rows", c.matrixRows))
	}
	return shader.KernelConfig(fmt.Sprintf("staged %d KiB", c.sharedBytes>>10))
}

// Amounts of shared memory for staged tiles. More of it takes fewer barriers, but fewer
// workgroups then share a core.
const (
	leastTileBytes = 16 << 10 // which every device has
	usualTileBytes = 28 << 10
	mostTileBytes  = 56 << 10
)

// flashPass is what the shape of a pass depends on, besides the attention's sizes.
type flashPass struct {
	rows     int // for each key head
	sums     int // for each row
	backward bool
}

func queryRows(a *kernel.AttentionSpec) int { return a.Queries * a.Heads / a.KeyHeads }

func forwardPass(a *kernel.AttentionSpec) flashPass {
	return flashPass{queryRows(a), a.ValueWidth, false}
}
func queryGradPass(a *kernel.AttentionSpec) flashPass { return flashPass{queryRows(a), a.Width, true} }
func biasGradPass(a *kernel.AttentionSpec) flashPass  { return flashPass{a.Keys, a.Width, true} }
func keyGradPass(a *kernel.AttentionSpec) flashPass {
	return flashPass{a.Keys, a.Width + a.ValueWidth, true}
}

// chooseFlash returns the shape of a pass in a config.
func (l *lowering) chooseFlash(a *kernel.AttentionSpec, p flashPass, c attentionConfig) flashConfig {
	switch {
	case l.Software:
		return l.chooseRegisterFlash(a, p.backward)
	case c.matrixRows > 0:
		return l.chooseMatrixFlash(a, p.backward, c.matrixRows)
	}
	return l.chooseStagedFlash(a, p, c.sharedBytes)
}

func (l *lowering) attentionConfigs(k *kernel.Kernel) []shader.KernelConfig {
	return namesOf(forcedFirst(l, l.flashConfigs(k)))
}

// flashConfigs returns those of a kernel that fit the device and differ, the default first.
func (l *lowering) flashConfigs(k *kernel.Kernel) []attentionConfig {
	a, backward := k.Attention, k.Kind == kernel.AttentionGrad
	var configs []attentionConfig
	for _, rows := range l.matrixRows(a, backward) {
		configs = append(configs, attentionConfig{leastTileBytes, rows})
	}
	if configs != nil {
		return configs
	}

	passes := []flashPass{forwardPass(a)}
	if backward {
		passes = []flashPass{queryGradPass(a), keyGradPass(a)}
	}
	amounts := []int{leastTileBytes, usualTileBytes, mostTileBytes}
	switch {
	case l.preference().registers.scarce:
		amounts = amounts[:1]
	case l.MaxSharedBytes >= 48<<10: // a core with less would hold one workgroup
		amounts = []int{usualTileBytes, leastTileBytes, mostTileBytes}
	}
	for _, bytes := range amounts {
		c := attentionConfig{sharedBytes: min(bytes, max(l.MaxSharedBytes, leastTileBytes))}
		same := func(other attentionConfig) bool {
			return !slices.ContainsFunc(passes, func(p flashPass) bool { return l.chooseFlash(a, p, c) != l.chooseFlash(a, p, other) })
		}
		if !slices.ContainsFunc(configs, same) {
			configs = append(configs, c)
		}
	}
	return configs
}

// attentionProblem has all the sizes, since an attention kernel has no extents.
// Lengths are rounded up to powers of two, so that those of a dynamic axis make few problems.
func attentionProblem(k *kernel.Kernel) string {
	a := k.Attention
	return fmt.Sprintf("heads:%d×%d/%d lengths:%d×%d widths:%d,%d %v %v %v causal:%t masked:%t biased:%t capped:%t window:%d page:%d",
		ceilPow2(a.Batch), a.Heads, a.KeyHeads, ceilPow2(a.Queries), ceilPow2(a.Keys), a.Width, a.ValueWidth, a.Q.DType, a.K.DType, a.V.DType,
		a.Causal, a.Masked, a.Biased(), a.SoftCap > 0, a.Window, a.PageSize)
}
