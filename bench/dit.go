package main

import (
	"context"
	"errors"

	"github.com/reprise/reprise/checkpoint"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/gpt"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

var ditWorkload = workload{name: "dit", unit: "tokens", variants: []variant{
	{name: "plain", task: ditTask{ditShape: fullDiT}, rivals: inPyTorch},
	{name: "checkpointed", task: ditTask{ditShape: fullDiT, Checkpointed: true}, baseline: "plain", rivals: inPyTorch},
	{name: "budget", task: ditTask{ditShape: fullDiT, budget: 0.5}, baseline: "plain", runsOn: compiledModes},
}}

var fullDiT = ditShape{Batch: 1, Length: 1024, Width: 256, Layers: 12, Heads: 4}

// compiledModes are those with a plan for a budget to govern.
func compiledModes(_ engine.DeviceInfo, m engine.Mode) bool { return m != engine.Eager }

type ditShape struct {
	Batch  int `json:"batch"`
	Length int `json:"length"`
	Width  int `json:"width"`
	Layers int `json:"layers"`
	Heads  int `json:"heads"`
}

// ditTask is a training step of a diffusion transformer's blocks.
type ditTask struct {
	ditShape
	Checkpointed bool `json:"checkpointed"` // each block

	budget float64 // as a share of the arena that there would be without one; 0 for none
}

type ditBatch struct{ X, Condition, Target *tensor.Tensor }

func (t ditTask) amount() float64 { return float64(t.Batch * t.Length) }

func (t ditTask) start(ctx context.Context, eng *engine.Engine) (job, error) {
	data := ditBatch{
		X:         uniform(dataStream, t.Batch, t.Length, t.Width),
		Condition: uniform(dataStream+1, t.Batch, 1, t.Width),
		Target:    uniform(dataStream+2, t.Batch, t.Length, t.Width),
	}
	var opts []engine.FuncOption
	if t.budget > 0 {
		arena, err := t.freeArena(ctx, eng.Device().Spec, data)
		if err != nil {
			return job{}, err
		}
		opts = append(opts, engine.MemoryBudget(int64(t.budget*float64(arena))))
	}
	step, err := t.step(eng, opts...)
	return cycle(step, data), err
}

// freeArena returns the step's arena without a budget. It uses an engine of its
// own, so as to leave no memory or shader in the one that is measured.
func (t ditTask) freeArena(ctx context.Context, device string, data ditBatch) (_ int64, err error) {
	eng, err := engine.Open(engine.Device(device), engine.CacheDir(""))
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, eng.Close()) }()
	step, err := t.step(eng)
	if err != nil {
		return 0, err
	}
	if _, err := step.Prepare(engine.WithMode(ctx, engine.Compiled), data); err != nil {
		return 0, err
	}
	return step.Plans()[0].Arena, nil
}

func (t ditTask) step(eng *engine.Engine, opts ...engine.FuncOption) (*engine.Func[ditBatch, *tensor.Tensor], error) {
	rng := anyRand()
	blocks := make([]ditBlock, t.Layers)
	for i := range blocks {
		blocks[i] = ditBlock{nn.NewLinear(rng, t.Width, 6*t.Width), nn.NewSelfAttention(rng, t.Width, t.Heads), gpt.NewFeedForward(rng, t.Width)}
	}
	return trainingStep(eng, blocks, func(s *tensor.Scope, data ditBatch) *tensor.Tensor {
		x := data.X
		for _, b := range blocks {
			forward := func(s *tensor.Scope) *tensor.Tensor { return b.forward(s, x, data.Condition) }
			if t.Checkpointed {
				x = checkpoint.Run(s, forward)
			} else {
				x = forward(s)
			}
		}
		return nn.MSE(x, data.Target)
	}, opts...)
}

// ditBlock is a transformer block whose norms take their shift and scale, and
// whose branches their gate, from a condition (adaLN).
type ditBlock struct {
	Modulation *nn.Linear
	Attend     *nn.SelfAttention
	Feed       *gpt.FeedForward
}

func (b ditBlock) forward(s *tensor.Scope, x, condition *tensor.Tensor) *tensor.Tensor {
	var norm nn.LayerNorm
	m := b.Modulation.Forward(s, condition.SiLU()).Chunk(-1, 6)
	x = x.Add(m[2].Mul(b.Attend.Forward(s, norm.Forward(s, x).Mul(m[1].AddScalar(1)).Add(m[0]))))
	return x.Add(m[5].Mul(b.Feed.Forward(s, norm.Forward(s, x).Mul(m[4].AddScalar(1)).Add(m[3]))))
}
