package vkshaders

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/shader"
)

// config is one way in which a template can share out a kernel's work. All the
// configs of a kernel give the same bits, and need the same scratch memory.
type config interface{ name() shader.KernelConfig }

// Configs returns the configs of k that fit a device: the default, and then the
// others, the most promising first. It returns nil if there is only one.
func Configs(k *kernel.Kernel, t shader.Traits) []shader.KernelConfig {
	if list := templateFor(k.Kind).configs; list != nil {
		if configs := list(newLowering(k, t, false), k); len(configs) > 1 {
			return configs
		}
	}
	return nil
}

// LowerAs is as Lower, with one of the kernel's Configs. Any other name means the
// default. The launch says which was taken.
func LowerAs(k *kernel.Kernel, t shader.Traits, generic bool, name shader.KernelConfig) shader.Launch {
	l := newLowering(k, t, generic)
	if templateFor(k.Kind).configs != nil {
		l.launch.Config = name
	}
	l.lower(k)
	return l.launch
}

func namesOf[C config](configs []C) []shader.KernelConfig {
	names := make([]shader.KernelConfig, len(configs))
	for i, c := range configs {
		names[i] = c.name()
	}
	return names
}

// forcedFirst makes the config that Traits.Force names, if any, the default.
func forcedFirst[C config](l *lowering, configs []C) []C {
	forced := func(c C) bool { return l.Force == "" || strings.HasPrefix(string(c.name()), string(l.Force)) }
	if i := slices.IndexFunc(configs, forced); i > 0 {
		configs[0], configs[i] = configs[i], configs[0]
	}
	return configs
}

// pick returns the config that the launch asks for, or else the first, and names
// it in the launch.
func pick[C config](l *lowering, configs []C) C {
	asked, chosen := l.launch.Config, configs[0]
	if l.launch.Config = ""; len(configs) == 1 {
		return chosen
	}
	if i := slices.IndexFunc(configs, func(c C) bool { return asked == "" || c.name() == asked }); i > 0 {
		chosen = configs[i]
	}
	l.launch.Config = chosen.name()
	return chosen
}

// Problem is all that an autotuner needs to know of a kernel.
type Problem struct {
	// Key has what decides which config is fastest: sizes, layouts and types. Kernels
	// with equal keys have equal Configs, and share one tuning.
	Key string

	Configs []shader.KernelConfig

	// Minor says that the configs differ little in speed, so that other problems
	// are a better use of the time.
	Minor bool
}

// ProblemOf returns k's problem, or false if k has only one config.
//
// Generic code serves many sizes, so its key has each extent rounded up to a power
// of two. The lengths of a dynamic axis then make few problems.
func ProblemOf(k *kernel.Kernel, t shader.Traits, generic bool) (Problem, bool) {
	configs, template := Configs(k, t), templateFor(k.Kind)
	if configs == nil {
		return Problem{}, false
	}
	sizes := extentsOf(k)
	if generic {
		for role, n := range sizes {
			sizes[role] = ceilPow2(n)
		}
	}
	key := fmt.Sprintf("%v %v generic:%t %s %q", k.Kind, sizes, generic, template.problem(k), configs)
	return Problem{key, configs, template.minor}, true
}

// layoutOf describes an access for a problem's key. For each role it says whether
// the access is contiguous along it, strided or broadcast. That does not depend on
// how the role is divided into dimensions, which other accesses may decide.
func layoutOf(k *kernel.Kernel, a *kernel.Access) string {
	var layout strings.Builder
	for role := range kernel.K + 1 {
		switch {
		case isContiguous(k, a.Index, role):
			layout.WriteString("c")
		case k.Moves(a.Index, role):
			layout.WriteString("s")
		default:
			layout.WriteString("b")
		}
	}
	fmt.Fprintf(&layout, " bounds:%d gather:%t", len(a.Bounds), a.Dynamic.Limit > 0)
	return layout.String()
}

// expressionOf describes, for a problem's key, a value and all that it is made from:
// their ops, types and layouts, but no constant or offset.
func expressionOf(k *kernel.Kernel, root int) []string {
	var terms []string
	for i, needed := range k.Needed(nil, root) {
		if v := &k.Values[i]; needed {
			term := fmt.Sprint(v.Op, " ", v.DType)
			if v.Index.Strides != nil {
				term += " " + layoutOf(k, &v.Access)
			}
			if v.Op == ir.Dequantize {
				term += fmt.Sprint(" ", v.Weights.Format)
			}
			terms = append(terms, term)
		}
	}
	slices.Sort(terms) // the order of values depends on the rest of the kernel
	return terms
}
