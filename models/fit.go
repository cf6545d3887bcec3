package models

import (
	"fmt"
	"slices"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/graph/quant"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/models/internal/footprint"
	"github.com/reprise/reprise/tensor"
)

// ForDevice makes loading fail, before the weights are read or quantised, if they would
// not fit in a device's memory. The error is that of [LM.CheckFit]. Without this option,
// a [Generator] or an [Embedder] gives it at its first use.
func ForDevice(d engine.DeviceInfo) LoadOption { return func(o *loadOptions) { o.device = d } }

// CheckFit fails if the model's weights are larger than a device's memory. The error matches
// [engine.ErrOutOfMemory], and has both sizes and what would fit. It reads no weight.
func (m *LM) CheckFit(d engine.DeviceInfo) error { return checkFit(m, 0, d) }

// checkFit is CheckFit for a model that is yet to be quantised to some bits, or for 0 is not.
func checkFit(m quantizable, bits int, d engine.DeviceInfo) error {
	if d.Memory == 0 {
		return nil
	}
	size, usable := weightBytes(m, bits), d.Memory
	switch {
	case d.Kind == "CPU" || d.Software:
		usable = exec.HostCapacity(size)
	case d.Kind != "discrete GPU": // it may use the host's memory too
		usable = max(usable, exec.HostCapacity(size))
	}
	if size <= usable {
		return nil
	}
	has := inUnits(d.Memory) + " of memory"
	if usable != d.Memory {
		has += ", and can be given " + inUnits(usable)
	}
	room := usable - usable/10 // the rest is for a KV cache and activations
	return tooLarge(fmt.Sprintf("the model's weights take %s, and %v has %s; %s", inUnits(size), d, has, whatWouldFit(m, room)))
}

// tooLarge is the error for a model that does not fit.
type tooLarge string

func (e tooLarge) Error() string { return string(e) }
func (tooLarge) Unwrap() error   { return engine.ErrOutOfMemory }

// ggufSizes has the bits that a weight takes, on average, in llama.cpp's usual files of Llama 3.1 8B.
var ggufSizes = []struct {
	name string
	bits float64
}{{"Q8_0", 8.5}, {"Q6_K", 6.6}, {"Q5_K_M", 5.7}, {"Q4_K_M", 4.9}, {"Q3_K_M", 4.0}, {"Q2_K", 3.2}}

// whatWouldFit names the most exact form of a model that has room.
func whatWouldFit(m quantizable, room int64) string {
	all := m.matrices()
	if !slices.ContainsFunc(all.layers, func(p *Projection) bool { return p.Quantized != nil }) {
		for _, bits := range []int{8, 4} {
			if smaller := weightBytes(m, bits); smaller <= room {
				return fmt.Sprintf("in %d bits they would take %s, so give --quantize %[1]d or models.Quantize(%[1]d)", bits, inUnits(smaller))
			}
		}
	}
	if _, isLM := m.(*LM); isLM {
		weights := float64(all.count())
		others := footprint.Of(m) - footprint.Of([]any{all.tokens, all.output, all.layers})
		for _, file := range ggufSizes {
			if smaller := int64(weights*file.bits/8) + others; smaller <= room {
				return fmt.Sprintf("a %s file of it in GGUF would take about %s, and fit", file.name, inUnits(smaller))
			}
		}
	}
	return fmt.Sprintf("use a model of up to %s, or a device with more memory", inUnits(room))
}

// count returns how many weights the matrices have. A table that is tied to the output layer counts once.
func (all matrices) count() (weights int64) {
	layers := slices.Concat(all.output, all.layers)
	for _, e := range all.tokens {
		if !slices.ContainsFunc(all.output, func(p *Projection) bool { return p.Weight == e.Weight && p.Quantized == e.Quantized }) {
			layers = append(layers, &Projection{Weight: e.Weight, Quantized: e.Quantized})
		}
	}
	for _, p := range layers {
		in, out := p.Features()
		weights += int64(in) * int64(out) * int64(max(p.Experts, 1))
	}
	return weights
}

// weightBytes returns the size that a model's variables have once it is quantised to some bits, or for 0 as they are.
func weightBytes(m quantizable, bits int) int64 {
	total := footprint.Of(m)
	if bits == 0 {
		return total
	}
	for _, t := range m.matrices().targets(bits) {
		weights := footprint.Elements(t.Weight)
		total += weights*int64(t.bits)/8 + weights/quant.MinBlock*int64(tensor.BFloat16.Size()) - footprint.Of(t.Weight)
	}
	return total
}

func inUnits(bytes int64) string {
	size, units := float64(bytes)/1024, []string{"KiB", "MiB", "GiB"}
	for ; size >= 1024 && len(units) > 1; units = units[1:] {
		size /= 1024
	}
	return fmt.Sprintf("%.1f %s", size, units[0])
}
