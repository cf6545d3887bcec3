package main

import (
	"math"
	"slices"
	"strings"

	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// Weights and data come from the formulas in this file. peers/formula.py
// has them too, so both sides start from the same numbers and none are stored.

const (
	dataStream = 1 << 16 // the streams below it are the parameters'
	batches    = 8       // that training goes round
)

// generate returns a tensor of a stream's first words, each converted. A word is
// a counter through MurmurHash3's finaliser.
func generate[T tensor.Element](stream int, dims []int, convert func(uint32) T) *tensor.Tensor {
	count := 1
	for _, d := range dims {
		count *= d
	}
	values := make([]T, count)
	for i := range values {
		x := uint32(i) + uint32(stream)*0x9E3779B9
		x = (x ^ x>>16) * 0x85EBCA6B
		x = (x ^ x>>13) * 0xC2B2AE35
		values[i] = convert(x ^ x>>16)
	}
	return tensor.From(values, dims...)
}

// around returns numbers that are spread evenly about a centre.
func around(centre, radius float64, stream int, dims ...int) *tensor.Tensor {
	return generate(stream, dims, func(word uint32) float32 {
		return float32(centre + radius*(float64(word>>8)/(1<<23)-1))
	})
}

// uniform returns numbers from −1 to 1.
func uniform(stream int, dims ...int) *tensor.Tensor { return around(0, 1, stream, dims...) }

// classes returns integers below count. Low ones are commoner, so there is something to learn.
func classes(stream, count int, dims ...int) *tensor.Tensor {
	return generate(stream, dims, func(word uint32) int32 {
		return int32(min(int(word>>16)%count, int(word&0xFFFF)%count))
	})
}

// parameter returns the first value of a model's variable.
func parameter(name string, stream int, dims ...int) *tensor.Tensor {
	centre, radius := 0.0, 0.1
	if len(dims) > 1 {
		radius = 1 / math.Sqrt(float64(dims[len(dims)-1]))
	} else if strings.HasSuffix(strings.ToLower(name), "weight") {
		centre = 1 // a norm's gain
	}
	return around(centre, radius, stream, dims...)
}

// initialise gives each of a model's variables its own stream, in the order of the fields.
func initialise(model any) error {
	stream := 0
	for name, v := range nn.Variables(model) {
		if err := v.Store(parameter(name, stream, v.Shape()...)); err != nil {
			return err
		}
		stream++
	}
	return nil
}

// sampleOf returns elements from all over a result, or over its first so many if that is not 0.
// An odd stride keeps them out of one column.
func sampleOf(result *tensor.Tensor, first int) ([]float64, error) {
	values, err := floatsOf(result)
	if first > 0 && err == nil {
		values = values[:first]
	}
	var sample []float64
	for i := 0; i < len(values); i += len(values)/sampleSize | 1 {
		sample = append(sample, float64(values[i]))
	}
	return sample, err
}

// quantilesOf returns evenly spaced quantiles of a random draw. They leave out its ends, which vary most.
func quantilesOf(draw *tensor.Tensor) ([]float64, error) {
	values, err := floatsOf(draw)
	if err != nil {
		return nil, err
	}
	slices.Sort(values)
	quantiles := make([]float64, sampleSize)
	for i := range quantiles {
		quantiles[i] = float64(values[(2*i+1)*len(values)/(2*sampleSize)])
	}
	return quantiles, nil
}

// floatsOf converts only what it must, so that no copy is left on the device to disturb the next round.
func floatsOf(t *tensor.Tensor) ([]float32, error) {
	if !t.DType().IsFloat() {
		t = t.Cast(tensor.Float32)
		defer t.Release()
	}
	return tensor.Values[float32](t)
}
