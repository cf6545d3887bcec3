package onnx

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/reprise/reprise/inspect"
	"github.com/reprise/reprise/internal/atomicfile"
	"github.com/reprise/reprise/onnx/internal/model"
	"github.com/reprise/reprise/onnx/internal/run"
)

// Inspect describes a model that is named as for [Load], and lists all that Load would refuse in it with
// the same options. It fails only if the file cannot be found or parsed.
func Inspect(ctx context.Context, name string, opts ...LoadOption) (*inspect.Report, error) {
	var o loadOptions
	for _, opt := range opts {
		opt(&o)
	}
	path, folder, err := find(ctx, name, o.progress)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	parsed, err := parseAt(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	defer parsed.File.Close()
	r := inspect.NewReport("onnx")
	maps.Copy(r.Metadata, parsed.Metadata)
	r.Metadata["producer"], r.Metadata["ir_version"] = parsed.Producer, strconv.FormatInt(parsed.IRVersion, 10)
	for domain, version := range parsed.Opsets {
		r.Metadata["opset."+cmp.Or(domain, "ai.onnx")] = strconv.Itoa(version)
	}
	for _, v := range run.FedInputs(parsed.Graph) {
		r.Inputs = append(r.Inputs, declaredTensor(v))
	}
	for _, v := range parsed.Graph.Outputs {
		r.Outputs = append(r.Outputs, declaredTensor(v))
	}
	listGraph(r, parsed.Graph)
	for _, fn := range parsed.Functions {
		listGraph(r, &model.Graph{Nodes: fn.Nodes})
	}

	absent := parsed.Attach(folder)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	program, malformed := run.Load(parsed, o.run)
	if err := cmp.Or(absent, malformed); err != nil {
		r.Unsupported = append(r.Unsupported, err.Error())
	}
	if program != nil {
		for _, p := range unsupported(program.Problems).Problems {
			r.Unsupported = append(r.Unsupported, p.String())
		}
	}
	return r, nil
}

func parseAt(path string) (*model.Model, error) {
	f, err := atomicfile.Open(path)
	if err != nil {
		return nil, err
	}
	file, err := model.Map(f)
	if err != nil {
		return nil, err
	}
	parsed, err := model.Parse(file)
	if err != nil {
		file.Close()
	}
	return parsed, err
}

// listGraph adds the initializers and the ops of a graph and of its subgraphs.
func listGraph(r *inspect.Report, g *model.Graph) {
	users := make(map[string]string)
	for _, n := range slices.Backward(g.Nodes) {
		for _, input := range n.Inputs {
			users[input] = n.Name
		}
	}
	for _, t := range g.Initializers {
		stored := inspect.NewTensor(t.Name, t.Elem.String(), t.Dims)
		stored.Node = users[t.Name]
		r.Tensors = append(r.Tensors, stored)
	}
	for _, n := range g.Nodes {
		r.Ops[strings.TrimPrefix(n.Domain+"."+n.Op, ".")]++
		for _, a := range n.Attributes {
			if a.Graph != nil {
				listGraph(r, a.Graph)
			}
		}
	}
}

func declaredTensor(v model.ValueInfo) inspect.Tensor {
	t := inspect.Tensor{Name: v.Name, DType: v.Type.Elem.String()}
	if v.Type.Kind != model.TensorKind {
		t.DType = cmp.Or(string(v.Type.Kind), t.DType)
	}
	if v.Type.Shape != nil {
		t.Shape = []int64{}
	}
	named := slices.ContainsFunc(v.Type.Shape, func(d model.Dim) bool { return d.Name != "" })
	for _, d := range v.Type.Shape {
		if t.Shape = append(t.Shape, d.Size); named {
			t.Axes = append(t.Axes, d.Name)
		}
	}
	return t
}
