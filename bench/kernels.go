package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reprise/reprise/backend/vulkan"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/tensor"
	"github.com/reprise/reprise/vkshaders/shader"
)

type kernelsCommand struct {
	Cases    []string `arg:"" optional:"" help:"The cases, by the first parts of their names, in which * matches anything: gemm/f32, 'gemv/*/1'. The default is all."`
	Device   string   `default:"vulkan" help:"The device whose driver compiles them: vulkan or vulkan:N."`
	Chip     []string `help:"Use Mesa's compiler for these in its place, on Linux, with no such GPU: ${chips}."`
	Mesa     string   `default:"~/.cache/reprise-ci-mesa" env:"REPRISE_TEST_MESA" type:"path" help:"The folder that .ci/fetch-mesa printed, for --chip."`
	Config   string   `placeholder:"PREFIX" help:"Use each kernel's first config whose name starts with this, in place of its default."`
	All      bool     `help:"Show every dispatch of a case, and not only the main one."`
	Assembly string   `type:"path" placeholder:"FOLDER" help:"Save the driver's listings of each shader here."`
	List     bool     `help:"Only name the cases."`
	JSON     bool     `help:"Write JSON Lines, not tables."`
}

func (k *kernelsCommand) Run(ctx context.Context, c console) error {
	cases, err := selectKernelCases(k.Cases)
	if err != nil {
		return err
	}
	var scores []score
	switch {
	case k.List:
		for _, each := range cases {
			fmt.Fprintln(c.out, each.name)
		}
	case len(k.Chip) == 0:
		scores, err = k.score(ctx, cases)
	default:
		for _, name := range k.Chip {
			more, failure := k.scoreOn(ctx, c, name)
			scores, err = append(scores, more...), errors.Join(err, failure)
		}
	}
	scores = slices.DeleteFunc(scores, func(s score) bool { return !s.Main && !k.All && s.Error == "" })
	return errors.Join(err, write(c.out, k.JSON, scores, writeScores))
}

// scoreOn runs the command again, with a chip's stub as its device.
func (k *kernelsCommand) scoreOn(ctx context.Context, c console, name string) ([]score, error) {
	target, err := findChip(name)
	if err != nil {
		return nil, err
	}
	m, err := findMesa(k.Mesa, target.architecture)
	if err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	args := append([]string{self, "kernels", "--json", "--all", "--config=" + k.Config}, k.Cases...)
	if k.Assembly != "" {
		args = append(args, "--assembly="+filepath.Join(k.Assembly, name))
	}
	child := m.commandOn(ctx, target, args...)
	child.Stderr = c.progress
	out, err := child.Output()
	scores, readErr := readLines[score](bytes.NewReader(out))
	return scores, errors.Join(err, readErr)
}

// score compiles the cases with the driver at hand.
func (k *kernelsCommand) score(ctx context.Context, cases []kernelCase) (scores []score, err error) {
	var dispatches []vulkan.Compiled
	defer vulkan.Override(func(c *vulkan.Config) {
		c.Adjust = func(t *shader.Traits) { t.Force = shader.KernelConfig(k.Config) }
		c.CompileOnly = &vulkan.CompileOnly{Listings: true, Report: func(d vulkan.Compiled) { dispatches = append(dispatches, d) }}
	})()
	eng, err := engine.Open(engine.Device(k.Device), engine.CacheDir(""))
	if err != nil {
		return nil, fmt.Errorf("%w; the driver must have VK_KHR_pipeline_executable_properties, and --chip needs no GPU", err)
	}
	defer eng.Close()
	if !isVulkan(eng.Device()) {
		return nil, errors.New("the CPU backend has no shaders; use --device vulkan, or --chip")
	}
	for _, c := range cases {
		dispatches = nil
		if err := c.compile(ctx, eng); err != nil {
			return scores, fmt.Errorf("%s: %w", c.name, err)
		}
		// Attention that runs as its definition has no kernel of that name.
		if wanted := func(d vulkan.Compiled) bool { return strings.HasPrefix(d.Name, c.only) }; slices.ContainsFunc(dispatches, wanted) {
			dispatches = slices.DeleteFunc(dispatches, func(d vulkan.Compiled) bool { return !wanted(d) })
		}
		scores = append(scores, c.scores(eng.Device().Name, dispatches)...)
		for i := 0; i < len(dispatches) && k.Assembly != ""; i++ {
			if err := saveListings(filepath.Join(k.Assembly, c.name), fmt.Sprint(i), dispatches[i].Listings); err != nil {
				return scores, err
			}
		}
	}
	return scores, nil
}

// compile has an engine that only compiles load the case's plan.
func (c kernelCase) compile(ctx context.Context, eng *engine.Engine) error {
	rejected := eng.Work().Rejected
	f := engine.Compile(eng, func(s *tensor.Scope, _ struct{}) []*tensor.Tensor { return c.f(s) }, c.options...)
	_, err := f.Call(ctx, struct{}{})
	if err == nil && eng.Work().Rejected > rejected {
		return errors.New("the driver refused a shader")
	}
	return err
}

// saveListings writes each form of a shader to a file, with the form as its extension.
func saveListings(folder, name string, listings map[string]string) error {
	err := os.MkdirAll(folder, 0o777)
	for form, text := range listings {
		err = errors.Join(err, os.WriteFile(filepath.Join(folder, strings.ReplaceAll(name+"."+form, " ", "_")), []byte(text), 0o666))
	}
	return err
}

// writeScores writes a table for each device and kind of kernel.
func writeScores(d document, scores []score) {
	caption := func(s score) string {
		kind, _, _ := strings.Cut(s.Case, "/")
		return fmt.Sprintf("%s, as compiled for %s. These are counts, and not speeds.", kind, s.Device)
	}
	for len(scores) > 0 {
		n := 1
		for n < len(scores) && caption(scores[n]) == caption(scores[0]) {
			n++
		}
		writeTable(d, caption(scores[0]), scoreColumns(scores[0]), scores[:n])
		scores = scores[n:]
	}
}

// scoreColumns has the measures, or a driver's own statistics if its assembly gave none.
func scoreColumns(first score) []column[score] {
	columns := []column[score]{{"Case", func(s score) string { return s.Case }}}
	for _, name := range measureNames {
		columns = append(columns, column[score]{name, func(s score) string {
			if value, ok := s.Measures[name]; ok {
				return formatMeasure(value)
			}
			return ""
		}})
	}
	if _, counted := first.Measures["waves"]; !counted {
		for _, name := range slices.Sorted(maps.Keys(first.Statistics)) {
			columns = append(columns, column[score]{name, func(s score) string { return fmt.Sprint(s.Statistics[name]) }})
		}
	}
	return append(columns, column[score]{"Shader", func(s score) string { return s.Shader }}, column[score]{"Error", func(s score) string { return s.Error }})
}
