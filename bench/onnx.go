package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/onnx"
	"github.com/reprise/reprise/tensor"
)

// onnxFolder is the variable that names the folder which reference/onnx_models.py wrote. The peer reads it too.
const onnxFolder = "REPRISE_TEST_ONNX_MODELS"

var onnxWorkload = workload{name: "onnx", unit: "texts", ready: func() bool { return os.Getenv(onnxFolder) != "" }, variants: []variant{
	{name: "minilm/float", rivals: inONNXRuntime, task: onnxTask{"minilm", miniLMBatch}},
	{name: "minilm/own", baseline: "minilm/float", task: encoderTask{miniLMBatch}},
	{name: "minilm/quantized", baseline: "minilm/float", rivals: inONNXRuntime, task: onnxTask{"minilm-quantized", miniLMBatch}, tolerance: 0.5},
	{name: "resnet", unit: "images", rivals: inONNXRuntime, task: onnxTask{"resnet-dynamo", []int{1, 3, 224, 224}}},
	{name: "piper", unit: "sentences", rivals: inONNXRuntime, task: onnxTask{"piper", []int{1, 100}}, tolerance: 1e-2},
}}

var miniLMBatch = []int{8, 128}

// onnxTask is running an ONNX file, as far as its first output.
type onnxTask struct {
	Model string `json:"model"`
	Shape []int  `json:"shape"` // of its first input
}

func (t onnxTask) amount() float64 { return float64(t.Shape[0]) }

func wordPieces(shape []int) *tensor.Tensor { return classes(dataStream, 30000, shape...) }

func (t onnxTask) inputs() onnx.Tensors {
	switch t.Model {
	case "resnet-dynamo":
		return onnx.Tensors{"pixels": uniform(dataStream, t.Shape...)}
	case "piper":
		return onnx.Tensors{
			"input": classes(dataStream, 60, t.Shape...).Cast(tensor.Int64), "input_lengths": tensor.From([]int64{int64(t.Shape[1])}),
			"scales": tensor.From([]float32{0, 1, 0}), // no noise
		}
	}
	return onnx.Tensors{
		"input_ids":      wordPieces(t.Shape).Cast(tensor.Int64),
		"attention_mask": tensor.Full(tensor.Int64, 1, t.Shape...), "token_type_ids": tensor.Full(tensor.Int64, 0, t.Shape...),
	}
}

func (t onnxTask) start(ctx context.Context, eng *engine.Engine) (job, error) {
	folder := os.Getenv(onnxFolder)
	if folder == "" {
		return job{}, fmt.Errorf("run reference/onnx_models.py FOLDER, and set %s=FOLDER", onnxFolder)
	}
	model, err := onnx.Load(ctx, filepath.Join(folder, t.Model, "model.onnx"))
	if err != nil {
		return job{}, err
	}
	session, inputs, first := onnx.NewSession(eng, model), t.inputs(), model.Outputs()[0].Name
	call := func(ctx context.Context) (*tensor.Tensor, error) {
		outputs, err := session.Run(ctx, inputs)
		return outputs[first], err
	}
	return job{call: call, plans: func() []engine.PlanInfo { return nil }}, nil
}

// encoderTask is MiniLM's work, in the encoder of package models.
type encoderTask struct{ shape []int }

func (t encoderTask) amount() float64 { return float64(t.shape[0]) }

func (t encoderTask) start(ctx context.Context, eng *engine.Engine) (job, error) {
	model, err := loadEncoder(ctx, miniLM)
	if err != nil {
		return job{}, err
	}
	return cycle(engine.Compile(eng, func(s *tensor.Scope, in [2]*tensor.Tensor) *tensor.Tensor {
		return model.Forward(s, in[0], in[1])
	}, engine.TraceOnce()), [2]*tensor.Tensor{wordPieces(t.shape), tensor.Full(tensor.Int32, float64(t.shape[1]), t.shape[0])}), nil
}
