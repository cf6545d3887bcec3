package nn_test

import (
	"cmp"
	"context"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/fixture"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// operands is what reference/layers.py gave one of its cases. Whatever is not
// there is nil.
type operands struct {
	s    *tensor.Scope
	vars map[string]*tensor.Variable
}

func (o operands) get(name string) *tensor.Tensor {
	if o.vars[name] == nil {
		return nil
	}
	return o.vars[name].Get(o.s)
}

type layerCase func(o operands) *tensor.Tensor

func linear(o operands) *tensor.Tensor {
	return (&nn.Linear{Weight: o.vars["w"], Bias: o.vars["b"]}).Forward(o.s, o.get("x"))
}

func embedding(o operands) *tensor.Tensor {
	return (&nn.Embedding{Weight: o.vars["w"]}).Forward(o.s, o.get("ids"))
}

func paddedEmbedding(id int) layerCase {
	return func(o operands) *tensor.Tensor {
		return (&nn.Embedding{Weight: o.vars["w"], PaddingID: &id}).Forward(o.s, o.get("ids"))
	}
}

func layerNorm(epsilon float64) layerCase {
	return func(o operands) *tensor.Tensor {
		return (&nn.LayerNorm{Weight: o.vars["w"], Bias: o.vars["b"], Epsilon: epsilon}).Forward(o.s, o.get("x"))
	}
}

func rmsNorm(o operands) *tensor.Tensor {
	return (&nn.RMSNorm{Weight: o.vars["w"]}).Forward(o.s, o.get("x"))
}

func batchNorm(training bool) layerCase {
	return func(o operands) *tensor.Tensor {
		layer := nn.BatchNorm{Weight: o.vars["w"], Bias: o.vars["b"], RunningMean: o.vars["mean"], RunningVar: o.vars["var"]}
		return layer.Forward(o.s.WithTraining(training), o.get("x"))
	}
}

func conv1D(layer nn.Conv1D) layerCase {
	return func(o operands) *tensor.Tensor {
		layer.Weight, layer.Bias = o.vars["w"], o.vars["b"]
		return layer.Forward(o.s, o.get("x"))
	}
}

func conv2D(layer nn.Conv2D) layerCase {
	return func(o operands) *tensor.Tensor {
		layer.Weight, layer.Bias = o.vars["w"], o.vars["b"]
		return layer.Forward(o.s, o.get("x"))
	}
}

func transposed(layer nn.ConvTranspose2D) layerCase {
	return func(o operands) *tensor.Tensor {
		layer.Weight, layer.Bias = o.vars["w"], o.vars["b"]
		return layer.Forward(o.s, o.get("x"))
	}
}

func conv3D(layer nn.Conv3D) layerCase {
	return func(o operands) *tensor.Tensor {
		layer.Weight, layer.Bias = o.vars["w"], o.vars["b"]
		return layer.Forward(o.s, o.get("x"))
	}
}

func transposed1D(layer nn.ConvTranspose1D) layerCase {
	return func(o operands) *tensor.Tensor {
		layer.Weight, layer.Bias = o.vars["w"], o.vars["b"]
		return layer.Forward(o.s, o.get("x"))
	}
}

func groupNorm(groups int, epsilon float64) layerCase {
	return func(o operands) *tensor.Tensor {
		return (&nn.GroupNorm{Weight: o.vars["w"], Bias: o.vars["b"], Groups: groups, Epsilon: epsilon}).Forward(o.s, o.get("x"))
	}
}

// linears returns the two layers of a case that has two.
func (o operands) linears() (first, second *nn.Linear) {
	return &nn.Linear{Weight: o.vars["w"], Bias: o.vars["b"]}, &nn.Linear{Weight: o.vars["w2"], Bias: o.vars["b2"]}
}

func gru(o operands) *tensor.Tensor {
	var layer nn.GRU
	layer.Input, layer.Hidden = o.linears()
	all, last := layer.Forward(o.s, o.get("x"), o.get("length"), o.get("h"))
	return tensor.Concat(1, all, last.Unsqueeze(1))
}

func lstm(o operands) *tensor.Tensor {
	var layer nn.LSTM
	layer.Input, layer.Hidden = o.linears()
	all, last := layer.Forward(o.s, o.get("x"), o.get("length"), nn.LSTMState{Hidden: o.get("h"), Cell: o.get("c")})
	return tensor.Concat(1, all, tensor.Stack(1, last.Hidden, last.Cell))
}

// gates returns the two parts of a recurrent layer, by PyTorch's name for it.
func (o operands) gates(layer string) (input, hidden *nn.Linear) {
	return &nn.Linear{Weight: o.vars["weight_ih_"+layer], Bias: o.vars["bias_ih_"+layer]},
		&nn.Linear{Weight: o.vars["weight_hh_"+layer], Bias: o.vars["bias_hh_"+layer]}
}

func stackedGRU(o operands) *tensor.Tensor {
	stack := nn.NewStackedGRU(newRand(), 3, 2, 2, nn.Bidirectional())
	for i, name := range []string{"l0", "l1"} {
		stack.Layers[i].Input, stack.Layers[i].Hidden = o.gates(name)
		stack.Reverse[i].Input, stack.Reverse[i].Hidden = o.gates(name + "_reverse")
	}
	all, last := stack.Forward(o.s, o.get("x"), o.get("length"), o.get("h"))
	return tensor.Concat(0, all.Reshape(-1), last.Reshape(-1))
}

func stackedLSTM(o operands) *tensor.Tensor {
	stack := nn.NewStackedLSTM(newRand(), 3, 2, 2)
	for i, name := range []string{"l0", "l1"} {
		stack.Layers[i].Input, stack.Layers[i].Hidden = o.gates(name)
	}
	all, last := stack.Forward(o.s, o.get("x"), o.get("length"), nn.LSTMState{Hidden: o.get("h"), Cell: o.get("c")})
	return tensor.Concat(0, all.Reshape(-1), last.Hidden.Reshape(-1), last.Cell.Reshape(-1))
}

func pool1D(pool func(*tensor.Tensor, int, ...nn.WindowOption) *tensor.Tensor, size int, opts ...nn.WindowOption) layerCase {
	return func(o operands) *tensor.Tensor { return pool(o.get("x"), size, opts...) }
}

func pool2D(pool func(*tensor.Tensor, int, int, ...nn.WindowOption) *tensor.Tensor, height, width int, opts ...nn.WindowOption) layerCase {
	return func(o operands) *tensor.Tensor { return pool(o.get("x"), height, width, opts...) }
}

func pool(pool func(*tensor.Tensor, []int, ...nn.WindowOption) *tensor.Tensor, sizes []int, opts ...nn.WindowOption) layerCase {
	return func(o operands) *tensor.Tensor { return pool(o.get("x"), sizes, opts...) }
}

func adaptive(pool func(*tensor.Tensor, ...int) *tensor.Tensor, sizes ...int) layerCase {
	return func(o operands) *tensor.Tensor { return pool(o.get("x"), sizes...) }
}

func rotary(length int) layerCase {
	return func(o operands) *tensor.Tensor {
		x := o.get("x")
		return nn.NewRotary(nn.RotaryFrequencies(x.Dim(3), 10000), length).Forward(o.s, x, o.get("positions"))
	}
}

func attention(opts ...nn.AttentionOption) layerCase {
	return func(o operands) *tensor.Tensor {
		given := []nn.AttentionOption{nn.Mask(o.get("mask")), nn.ScoreBias(o.get("bias")), nn.KeyLength(o.get("length")), nn.QueryOffset(o.get("offset"))}
		return nn.Attention(o.get("q"), o.get("k"), o.get("v"), append(given, opts...)...)
	}
}

func selfAttention(o operands) *tensor.Tensor {
	layer := nn.SelfAttention{Heads: 3}
	layer.QKV, layer.Out = o.linears()
	return layer.Forward(o.s, o.get("x"), nn.Causal())
}

func loss(fn func(x, y *tensor.Tensor, opts ...nn.LossOption) *tensor.Tensor, opts ...nn.LossOption) layerCase {
	return func(o operands) *tensor.Tensor { return fn(o.get("x"), o.get("y"), opts...) }
}

var byClass = tensor.From([]float32{0.5, 2, 0, 0.25})

var layerCases = map[string]layerCase{
	"linear":           linear,
	"linear vector":    linear,
	"linear empty":     linear,
	"embedding":        embedding,
	"embedding empty":  embedding,
	"embedding padded": paddedEmbedding(4),

	"layer norm":            layerNorm(0),
	"layer norm vector":     layerNorm(0),
	"layer norm plain":      layerNorm(0.1),
	"layer norm empty":      layerNorm(0),
	"rms norm":              rmsNorm,
	"rms norm small":        rmsNorm,
	"rms norm empty":        rmsNorm,
	"batch norm rows":       batchNorm(true),
	"batch norm images":     batchNorm(true),
	"batch norm evaluation": batchNorm(false),
	"batch norm empty":      batchNorm(true),
	"group norm":            groupNorm(2, 0),
	"group norm rows":       groupNorm(0, 0.1),

	"gru":      gru,
	"gru long": gru,
	"lstm":     lstm,

	"stacked gru":  stackedGRU,
	"stacked lstm": stackedLSTM,

	"conv1d":              conv1D(nn.Conv1D{}),
	"conv1d all":          conv1D(nn.Conv1D{Stride: 3, Padding: 2, Dilation: 2, Groups: 2}),
	"conv1d wide padding": conv1D(nn.Conv1D{Stride: 4, Padding: 5}),
	"conv1d one window":   conv1D(nn.Conv1D{Stride: 9, Padding: 1}),
	"conv2d":              conv2D(nn.Conv2D{Padding: [2]int{1, 1}}),
	"conv2d all":          conv2D(nn.Conv2D{Stride: [2]int{2, 3}, Padding: [2]int{1, 2}, Dilation: [2]int{2, 1}, Groups: 2}),
	"conv2d depthwise":    conv2D(nn.Conv2D{Groups: 3}),
	"conv2d patches":      conv2D(nn.Conv2D{Stride: [2]int{2, 2}}),
	"conv2d pointwise":    conv2D(nn.Conv2D{}),
	"conv2d empty":        conv2D(nn.Conv2D{Stride: [2]int{2, 2}}),
	"transposed":          transposed(nn.ConvTranspose2D{Stride: [2]int{2, 2}, Padding: [2]int{1, 1}, OutputPadding: [2]int{1, 1}}),
	"transposed all":      transposed(nn.ConvTranspose2D{Stride: [2]int{3, 2}, Padding: [2]int{0, 3}, OutputPadding: [2]int{2, 0}, Dilation: [2]int{2, 1}, Groups: 2}),
	"transposed dilated":  transposed(nn.ConvTranspose2D{Stride: [2]int{1, 2}, Padding: [2]int{0, 2}, OutputPadding: [2]int{1, 2}, Dilation: [2]int{2, 3}}),
	"transposed empty":    transposed(nn.ConvTranspose2D{}),

	"max1d":       pool1D(nn.MaxPool1D, 3),
	"max1d all":   pool1D(nn.MaxPool1D, 3, nn.Stride(2), nn.Padding(1), nn.Dilation(2)),
	"max2d ties":  pool2D(nn.MaxPool2D, 2, 2),
	"max2d all":   pool2D(nn.MaxPool2D, 3, 2, nn.Stride(2, 1), nn.Padding(1, 0), nn.Dilation(1, 2)),
	"max2d empty": pool2D(nn.MaxPool2D, 2, 2),
	"avg1d":       pool1D(nn.AvgPool1D, 3, nn.Stride(2), nn.Padding(1)),
	"avg2d":       pool2D(nn.AvgPool2D, 2, 3),
	"avg2d all":   pool2D(nn.AvgPool2D, 3, 3, nn.Stride(1, 2), nn.Padding(1)),
	"avg2d empty": pool2D(nn.AvgPool2D, 2, 2),

	"conv1d circular":     conv1D(nn.Conv1D{Padding: 2, PaddingMode: nn.PadWrap}),
	"conv2d reflect":      conv2D(nn.Conv2D{Padding: [2]int{1, 2}, PaddingMode: nn.PadReflect}),
	"conv3d replicate":    conv3D(nn.Conv3D{Padding: [3]int{1, 0, 2}, PaddingMode: nn.PadEdge}),
	"conv3d":              conv3D(nn.Conv3D{Stride: [3]int{2, 1, 1}, Padding: [3]int{1, 0, 1}, Dilation: [3]int{1, 1, 2}, Groups: 2}),
	"transposed1d":        transposed1D(nn.ConvTranspose1D{Stride: 3, Padding: 1, OutputPadding: 2, Dilation: 2, Groups: 2}),
	"max3d ceil":          pool(nn.MaxPool, []int{3, 2, 3}, nn.Stride(2), nn.Padding(1, 1, 0), nn.CeilMode()),
	"avg2d ceil":          pool2D(nn.AvgPool2D, 3, 2, nn.Stride(2), nn.Padding(1), nn.CeilMode()),
	"avg3d excluded":      pool(nn.AvgPool, []int{3, 3, 3}, nn.Stride(2), nn.Padding(1, 0, 1), nn.CeilMode(), nn.ExcludePadding()),
	"adaptive avg":        adaptive(nn.AdaptiveAvgPool, 3, 5),
	"adaptive avg global": adaptive(nn.AdaptiveAvgPool, 1, 1),
	"adaptive avg area":   adaptive(nn.AdaptiveAvgPool, 2, 4, 1),
	"adaptive avg empty":  adaptive(nn.AdaptiveAvgPool, 2),
	"adaptive max ties":   adaptive(nn.AdaptiveMaxPool, 3, 2),

	"rotary":                rotary(9),
	"rotary far":            rotary(20000),
	"rotary by sequence":    rotary(51),
	"rotary empty":          rotary(5),
	"attention":             attention(),
	"attention causal":      attention(nn.Causal(), nn.ScoreScale(0.3)),
	"attention mask":        attention(),
	"attention cache":       attention(nn.Causal()),
	"attention by sequence": attention(nn.Causal()),
	"attention bias":        attention(),
	"attention all":         attention(nn.Causal()),
	"attention empty":       attention(),
	"self attention":        selfAttention,

	"cross entropy":           loss(nn.CrossEntropy),
	"cross entropy bytes":     loss(nn.CrossEntropy, nn.IgnoreLabel(-100)),
	"cross entropy vector":    loss(nn.CrossEntropy),
	"cross entropy large":     loss(nn.CrossEntropy),
	"cross entropy ignored":   loss(nn.CrossEntropy, nn.IgnoreLabel(-100)),
	"cross entropy smoothed":  loss(nn.CrossEntropy, nn.IgnoreLabel(-100), nn.LabelSmoothing(0.2)),
	"cross entropy unreduced": loss(nn.CrossEntropy, nn.IgnoreLabel(-100), nn.LabelSmoothing(0.2), nn.Unreduced()),
	"cross entropy empty":     loss(nn.CrossEntropy, nn.Unreduced()),
	"class weights":           loss(nn.CrossEntropy, nn.ClassWeights(byClass)),
	"class weights smoothed":  loss(nn.CrossEntropy, nn.ClassWeights(byClass), nn.IgnoreLabel(-100), nn.LabelSmoothing(0.2)),
	"class weights unreduced": loss(nn.CrossEntropy, nn.ClassWeights(byClass), nn.IgnoreLabel(-100), nn.LabelSmoothing(0.2), nn.Unreduced()),
	"soft labels":             loss(nn.CrossEntropy),
	"soft labels weighted":    loss(nn.CrossEntropy, nn.ClassWeights(byClass), nn.LabelSmoothing(0.2)),
	"binary weighted":         loss(nn.BinaryCrossEntropy, nn.PositiveWeight(byClass)),
	"l1":                      loss(nn.L1),
	"huber":                   func(o operands) *tensor.Tensor { return nn.Huber(o.get("x"), o.get("y"), 0.7, nn.Unreduced()) },
	"kl":                      loss(nn.KLDivergence),
	"mse":                     loss(nn.MSE),
	"mse unreduced":           loss(nn.MSE, nn.Unreduced()),
	"binary":                  loss(nn.BinaryCrossEntropy),
	"binary extreme":          loss(nn.BinaryCrossEntropy, nn.Unreduced()),
}

const layersFile = "testdata/layers.json.gz"

// under returns the tensors whose names start with a prefix, by the rest of their names.
func under(t *testing.T, f *fixture.File, prefix string) map[string]*tensor.Tensor {
	found := make(map[string]*tensor.Tensor)
	for _, name := range f.Names() {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			found[rest] = f.Tensor(t, name)
		}
	}
	return found
}

// variables returns a case's operands and state. The float operands are trainable.
func variables(t *testing.T, f *fixture.File, name string) map[string]*tensor.Variable {
	vars := make(map[string]*tensor.Variable)
	for key, value := range under(t, f, name+"/in/") {
		if vars[key] = tensor.NewVariable(value); value.DType().IsFloat() {
			vars[key] = tensor.NewParam(value)
		}
	}
	for key, value := range under(t, f, name+"/before/") {
		vars[key] = tensor.NewVariable(value)
	}
	return vars
}

// checkClose allows float32's rounding, at the scale of the tensor's largest
// element: a small one may be the difference of two such.
func checkClose(t *testing.T, f *fixture.File, name string, got *tensor.Tensor) {
	t.Helper()
	largest := 0.0
	for _, v := range enginetest.Floats(t, f.Tensor(t, name)) {
		largest = max(largest, float64(v), float64(-v))
	}
	f.Check(t, name, got, fixture.Tolerance{Abs: 1e-5 * largest})
}

// firstLoss is what the reference takes its first gradients of.
func firstLoss(out, seed *tensor.Tensor) *tensor.Tensor {
	return out.Add(out.Square().Scale(0.5)).Mul(seed).Sum()
}

// gradients returns the gradient by each trainable variable, with zeros for nil.
func gradients(s *tensor.Scope, loss *tensor.Tensor, vars map[string]*tensor.Variable) map[string]*tensor.Tensor {
	grads, named := s.Grad(loss, nn.Params(vars)...), make(map[string]*tensor.Tensor)
	for key, v := range nn.Variables(vars) {
		if v.Trainable() {
			named[key], grads = cmp.Or(grads[0], tensor.Zeros(v.Shape()...)), grads[1:]
		}
	}
	return named
}

// checkLayer compares a case's result, state and gradients up to an order with PyTorch's.
func checkLayer(ctx context.Context, t *testing.T, e *engine.Engine, f *fixture.File, name string, order int) {
	vars := variables(t, f, name)
	fn := engine.Compile(e, func(s *tensor.Scope, seed *tensor.Tensor) map[string]*tensor.Tensor {
		out := layerCases[name](operands{s, vars})
		results := map[string]*tensor.Tensor{"out": out}
		loss := firstLoss(out, seed)
		for _, prefix := range []string{"first/", "second/"}[:order] {
			grads, squares := gradients(s, loss, vars), tensor.Zeros()
			for _, key := range slices.Sorted(maps.Keys(grads)) {
				results[prefix+key], squares = grads[key], squares.Add(grads[key].Square().Sum())
			}
			loss = squares
		}
		return results
	})
	results, err := fn.Call(ctx, f.Tensor(t, name+"/seed"))
	require.NoError(t, err)
	for key := range under(t, f, name+"/after/") {
		results["after/"+key], err = vars[key].Load()
		require.NoError(t, err)
	}
	for key, got := range results {
		checkClose(t, f, name+"/"+key, got)
	}
}

func eachCase(t *testing.T, test func(t *testing.T, name string)) {
	for _, name := range slices.Sorted(maps.Keys(layerCases)) {
		t.Run(name, func(t *testing.T) { test(t, name) })
	}
}

// likeOthers are the cases that have the ops of others, in shaders of their own. Only a long test runs them on Vulkan.
var likeOthers = []string{
	"lstm", "stacked gru", "stacked lstm", "conv1d circular", "conv3d replicate", "transposed1d", "avg3d excluded",
	"adaptive avg area", "adaptive avg global", "class weights", "class weights unreduced", "soft labels",
}

func TestLayersAndTheirGradientsMatchPyTorch(t *testing.T) {
	f := fixture.Load(t, layersFile)
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		e := open()
		for _, name := range slices.Sorted(maps.Keys(layerCases)) {
			if e.Device().Spec == "cpu" || os.Getenv("REPRISE_TEST_LONG") != "" || !slices.Contains(likeOthers, name) {
				t.Run(name, func(t *testing.T) { checkLayer(t.Context(), t, e, f, name, 1) })
			}
		}
	})
}

// These graphs differ by mode and by order, but not by device.
func TestSecondDerivativesMatchPyTorch(t *testing.T) {
	f, e := fixture.Load(t, layersFile), enginetest.Open(t, "cpu")
	for _, mode := range []engine.Mode{engine.Eager, engine.Captured} {
		t.Run(mode.String(), func(t *testing.T) {
			eachCase(t, func(t *testing.T, name string) { checkLayer(engine.WithMode(t.Context(), mode), t, e, f, name, 2) })
		})
	}
}

func TestEveryReferenceCaseIsRun(t *testing.T) {
	for _, name := range fixture.Load(t, layersFile).Names() {
		if name, ok := strings.CutSuffix(name, "/out"); ok {
			assert.Contains(t, layerCases, name)
		}
	}
}

// The reference's weights are exact in 16 bits, so its results still hold.
func TestWeightsMayBeStoredIn16Bits(t *testing.T) {
	f := fixture.Load(t, layersFile)
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		e := open()
		for name, dt := range map[string]tensor.DType{
			"linear": tensor.BFloat16, "embedding": tensor.Float16, "layer norm": tensor.Float16, "rms norm": tensor.BFloat16,
			"batch norm evaluation": tensor.BFloat16, "conv2d": tensor.Float16,
		} {
			vars := variables(t, f, name)
			for key, value := range under(t, f, name+"/in/") {
				if key == "w" || key == "b" {
					vars[key] = tensor.NewParam(value.Cast(dt))
				}
			}
			out, err := engine.Compile(e, func(s *tensor.Scope, _ struct{}) *tensor.Tensor {
				return layerCases[name](operands{s, vars})
			}).Call(t.Context(), struct{}{})
			require.NoError(t, err, name)
			checkClose(t, f, name+"/out", out)
		}
	})
}

func TestResultsKeepTheTypeOfA16BitInput(t *testing.T) {
	f, e := fixture.Load(t, layersFile), enginetest.Open(t, "cpu")
	for _, name := range []string{"linear", "layer norm", "rms norm", "batch norm images", "group norm", "gru", "conv2d", "transposed", "max2d all", "avg2d", "rotary", "attention", "attention bias", "cross entropy ignored", "mse", "binary"} {
		vars := variables(t, f, name)
		for key, value := range under(t, f, name+"/in/") {
			if value.DType().IsFloat() {
				vars[key] = tensor.NewParam(value.Cast(tensor.Float16))
			}
		}
		require.NoError(t, engine.Run(t.Context(), e, func(s *tensor.Scope) error {
			out := layerCases[name](operands{s, vars})
			fixture.Equal(t, f.Tensor(t, name+"/out").Cast(tensor.Float16), out, fixture.Tolerance{Rel: 0x1p-10, Abs: 0x1p-8}, name)
			assert.Equal(t, tensor.Float16, s.Grad(out.Sum(), nn.Params(vars)...)[0].DType(), name)
			return nil
		}), name)
	}
}
