package vkshaders

import (
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/shader"
)

// template is how one kind of kernel becomes dispatches.
type template struct {
	// lower adds the dispatches of k, which may be a piece of a kernel with the given
	// extents. If the template has configs, it calls pick to learn which to use.
	lower func(l *lowering, k *kernel.Kernel, whole extents)

	// configs, if not nil, lists those of k that fit the device, the default first.
	// That is all it takes for them to be checked and tuned.
	configs func(l *lowering, k *kernel.Kernel) []shader.KernelConfig

	// problem goes with configs. It describes what, besides k's extents, decides
	// which of them is fastest.
	problem func(k *kernel.Kernel) string

	minor bool // as in a Problem
}

// templateFor returns the template of a kind of kernel.
func templateFor(kind kernel.Kind) template {
	return [...]template{
		kernel.Map:           {lower: (*lowering).elementwise, configs: (*lowering).elementwiseConfigs, problem: elementwiseProblem, minor: true},
		kernel.Reduce:        {lower: (*lowering).reduction, configs: (*lowering).reductionConfigs, problem: reductionProblem, minor: true},
		kernel.MatMul:        {lower: (*lowering).matmul, configs: (*lowering).matmulConfigs, problem: matmulProblem},
		kernel.Scan:          {lower: (*lowering).scan},
		kernel.Sort:          {lower: (*lowering).sort},
		kernel.Scatter:       {lower: (*lowering).scatter},
		kernel.Attention:     {lower: (*lowering).attention, configs: (*lowering).attentionConfigs, problem: attentionProblem},
		kernel.AttentionGrad: {lower: (*lowering).attention, configs: (*lowering).attentionConfigs, problem: attentionProblem},
	}[kind]
}
