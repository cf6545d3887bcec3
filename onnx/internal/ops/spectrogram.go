package ops

import (
	"math"

	"github.com/reprise/reprise/tensor"
)

// These ops make the constants of a spectrogram, on the host: windows and mel filters.

// maxFilterWeights is the most elements in a window or a mel matrix.
const maxFilterWeights = 1 << 24

func init() {
	register(
		cosineWindowRow("HannWindow", 0.5, 0.5, 0),
		cosineWindowRow("HammingWindow", 25.0/46, 21.0/46, 0),
		cosineWindowRow("BlackmanWindow", 0.42, 0.5, 0.08),
		Row{Name: "MelWeightMatrix", Since: 17, Inputs: 5, Host: []int{0, 1, 2, 3, 4}, Attrs: Attrs{"output_datatype": Int},
			Check: checkOutputDatatype, Run: melWeightMatrix},
	)
}

func checkOutputDatatype(n *Node) { n.CheckDType("output_datatype") }

// cosineWindowRow returns the row of the window a − b·cos θ + c·cos 2θ.
func cosineWindowRow(name string, a, b, c float64) Row {
	run := func(call *Call) *tensor.Tensor {
		size := call.HostInt(0)
		if size < 0 || size > maxFilterWeights {
			call.Failf("the size is %d; it must be from 0 to %d", size, maxFilterWeights)
		}
		period := float64(size)
		if !call.Flag("periodic", true) {
			period--
		}
		window := make([]float32, size)
		for i := range window {
			angle := 2 * math.Pi * float64(i) / period
			window[i] = float32(a - b*math.Cos(angle) + c*math.Cos(2*angle))
		}
		return tensor.From(window).Cast(call.DType("output_datatype", tensor.Float32))
	}
	return Row{Name: name, Since: 17, Inputs: 1, Host: []int{0}, Attrs: Attrs{"periodic": Int, "output_datatype": Int}, Check: checkOutputDatatype, Run: run}
}

// melWeightMatrix returns a triangle for each band, whose corners are whole bins of the spectrum.
func melWeightMatrix(c *Call) *tensor.Tensor {
	bands, length, rate := c.HostInt(0), c.HostInt(1), c.HostInt(2)
	bins := length/2 + 1
	if bands < 0 || length < 1 || rate < 1 || bins > maxFilterWeights/max(bands, 1) {
		c.Failf("there are %d bands, a length of %d and a rate of %d; they must be positive, and make at most %d weights", bands, length, rate, maxFilterWeights)
	}
	binOf := func(hertz float64) float64 { return math.Floor(float64(length+1) * hertz / float64(rate)) }
	low, high := c.HostFloat(3), c.HostFloat(4)
	// The mel scale is proportional to log(1 + hertz/700). As ONNX defines it, the last corner falls a step short of high.
	corner := func(i int) float64 {
		return binOf((700+low)*math.Pow((700+high)/(700+low), float64(i)/float64(bands+2)) - 700)
	}
	if !(low >= 0 && low <= high && corner(bands+1) < float64(bins)) {
		c.Failf("the edges are %v and %v Hz; they must be in order, from 0 to half of the rate, %d", low, high, rate)
	}
	weights := make([]float32, bins*bands)
	for band := range bands {
		left, peak, right := corner(band), corner(band+1), corner(band+2)
		for bin := left; bin < right || bin <= peak; bin++ {
			weight := 1.0
			if bin < peak {
				weight = (bin - left) / (peak - left)
			} else if bin > peak {
				weight = (right - bin) / (right - peak)
			}
			weights[int(bin)*bands+band] = float32(weight)
		}
	}
	return tensor.From(weights, bins, bands).Cast(c.DType("output_datatype", tensor.Float32))
}
