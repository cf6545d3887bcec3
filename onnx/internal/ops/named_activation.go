package ops

import (
	"math"
	"strings"

	"github.com/reprise/reprise/tensor"
)

// namedActivation is a function that an attribute of a recurrent or a fused op chooses.
type namedActivation struct {
	name        string // in lower case
	alpha, beta float64
}

// activationDefaults has the parameters that each function takes. NaN is one with no default.
var activationDefaults = map[string][]float64{
	"relu": nil, "tanh": nil, "sigmoid": nil, "softsign": nil, "softplus": nil,
	"leakyrelu": {0.01}, "thresholdedrelu": {1}, "elu": {1},
	"affine": {1, 0}, "hardsigmoid": {0.2, 0.5}, "scaledtanh": {math.NaN(), math.NaN()}, "clip": {math.NaN(), math.NaN()},
}

// readActivations is for a Check. Each function that has an alpha, or a beta, takes the next of that list.
func readActivations(n *Node, names []string, alphas, betas []float64) []namedActivation {
	lists := [2][]float64{alphas, betas}
	return convertEach(names, func(name string) namedActivation {
		defaults, ok := activationDefaults[strings.ToLower(name)]
		if !ok {
			n.Refuse("activation %q is not supported", name)
		}
		var parameters [2]float64
		for i, v := range defaults {
			if len(lists[i]) > 0 {
				v, lists[i] = lists[i][0], lists[i][1:]
			}
			parameters[i] = v
		}
		if math.IsNaN(parameters[0]) || math.IsNaN(parameters[1]) {
			n.Refuse("activation %q lacks its parameters", name)
		}
		return namedActivation{strings.ToLower(name), parameters[0], parameters[1]}
	})
}

func (a namedActivation) apply(x *tensor.Tensor) *tensor.Tensor {
	switch a.name {
	case "relu":
		return x.ReLU()
	case "tanh":
		return x.Tanh()
	case "sigmoid":
		return x.Sigmoid()
	case "softsign":
		return x.Div(x.Abs().AddScalar(1))
	case "softplus":
		return x.Softplus()
	case "leakyrelu":
		return x.LeakyReLU(a.alpha)
	case "thresholdedrelu":
		return x.MaskedFill(x.LessEqual(tensor.FullLike(x, a.alpha)), 0)
	case "elu":
		return exponentialLinear(x, a.alpha, 1)
	case "affine":
		return x.Scale(a.alpha).AddScalar(a.beta)
	case "hardsigmoid":
		return x.Scale(a.alpha).AddScalar(a.beta).Clamp(0, 1)
	case "scaledtanh":
		return x.Scale(a.beta).Tanh().Scale(a.alpha)
	}
	return x.Clamp(a.alpha, a.beta)
}
