package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/reprise/reprise/dist"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/tensor"
)

// ranksCommand times a training step on one thread, and with its batch split among several ranks of one thread.
type ranksCommand struct {
	Workloads []string `arg:"" optional:"" enum:"gpt,lora" default:"gpt,lora" help:"gpt, lora or both."`

	Ranks     int           `default:"2" help:"How many ranks to set against one: 2 or 4."`
	MPIExec   string        `name:"mpiexec" default:"mpiexec" help:"The launcher, with any arguments of its own."`
	Rounds    int           `default:"9" help:"How many times each is timed."`
	RoundTime time.Duration `default:"500ms" help:"About how long a round lasts, if one call takes less."`
	PyTorch   string        `name:"pytorch" placeholder:"PYTHON" help:"Also time PyTorch's DistributedDataParallel."`
	Download  bool          `help:"Download the model. Without it, one that is not on disk gets synthetic weights."`
	JSON      bool          `help:"Write JSON Lines, not a table."`
}

// splitWork is the work that ranks can share. Its batches divide evenly among 2 or 4.
var splitWork = map[string]variant{"gpt": gptWorkload.variants[0], "lora": loraWorkload.variants[0]}

// These peers take their number of ranks as that of their threads.
var (
	ownRanks = &peer{name: "MPI"}
	ddp      = &peer{name: "pytorch", script: "peer_ddp.py"}
)

// scaling is a step's time on so many ranks.
type scaling struct {
	Workload string  `json:"workload"`
	Engine   string  `json:"engine"`
	Ranks    int     `json:"ranks"`
	Median   float64 `json:"median_seconds"`
	Spread   float64 `json:"spread"`
	SpeedUp  float64 `json:"speed_up"` // over the same engine on one rank
}

func (r *ranksCommand) Run(ctx context.Context, c console) error {
	if r.Ranks != 2 && r.Ranks != 4 || r.Rounds < 1 || strings.TrimSpace(r.MPIExec) == "" {
		return errors.New("--ranks must be 2 or 4, --rounds at least 1, and --mpiexec a command")
	}
	scratch, err := os.MkdirTemp("", "reprise-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	if !r.Download {
		os.Setenv("HF_HUB_OFFLINE", "1") // which the ranks inherit
	}
	var rows []scaling
	for _, name := range r.Workloads {
		b := benchmark{runCommand: &runCommand{timingFlags: timingFlags{Download: r.Download}}, progress: c.progress, scratch: scratch}
		measured, err := r.measure(ctx, b, name)
		if err != nil {
			return err
		}
		rows = append(rows, measured...)
	}
	return write(c.out, r.JSON, rows, writeScaling)
}

// measure checks that every contender has the same losses, and times them in turn.
func (r *ranksCommand) measure(ctx context.Context, b benchmark, name string) (rows []scaling, err error) {
	v, model := splitWork[name], ""
	if t, ok := v.task.(modelTask); ok {
		if model, err = b.modelOf(ctx, v); err != nil {
			return nil, err
		}
		v.task = t.withModel(model)
	}
	var contenders []*contender
	for _, who := range []*peer{ownRanks, ddp} {
		if who == ddp && r.PyTorch == "" {
			break
		}
		for _, ranks := range []int{1, r.Ranks} {
			own := b
			own.runCommand = &runCommand{engineFlags: engineFlags{Threads: ranks}}
			p, label := &peerProcess{peer: who, python: r.PyTorch, device: engine.DeviceInfo{Spec: "cpu"}, benchmark: &own}, "PyTorch"
			defer p.close()
			if who == ownRanks {
				if label, err = "Reprise", r.launch(ctx, p, ranks, name, model); err != nil {
					return nil, fmt.Errorf("starting the ranks, which needs Open MPI or MPICH: %w", err)
				}
			}
			c := &contender{variant: v, result: &result{Workload: name, Device: "cpu", Peer: label, Mode: fmt.Sprint(ranks, " ranks")}}
			c.runner = &twin{p, request{Workload: name, Sizes: v.task, Mode: "eager"}, c.result}
			fmt.Fprintf(b.progress, "starting %v\n", c.result)
			if err = c.warmUp(ctx, r.RoundTime); err == nil {
				err = c.check(contenders)
			}
			if err != nil {
				return nil, fmt.Errorf("%v: %w", c.result, err)
			}
			contenders, rows = append(contenders, c), append(rows, scaling{Workload: name, Engine: label, Ranks: ranks})
		}
	}
	for range r.Rounds {
		for _, c := range contenders {
			elapsed, _, err := c.run(ctx, c.calls)
			if err != nil {
				return nil, fmt.Errorf("%v: %w", c.result, err)
			}
			c.Rounds = append(c.Rounds, elapsed.Seconds()/float64(c.calls))
		}
	}
	summarise(workload{name: name}, contenders)
	for i, c := range contenders {
		rows[i].Median, rows[i].Spread, rows[i].SpeedUp = c.Median, c.Spread, contenders[i-i%2].Median/c.Median
	}
	return rows, nil
}

// launch makes this program's ranks the child of p.
func (r *ranksCommand) launch(ctx context.Context, p *peerProcess, ranks int, name, model string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	args := []string{self, "one-rank", name, "--model=" + model}
	if ranks > 1 {
		args = append(append(strings.Fields(r.MPIExec), "-n", strconv.Itoa(ranks)), args...)
	}
	return p.attach(exec.CommandContext(ctx, args[0], args[1:]...))
}

func writeScaling(d document, rows []scaling) {
	writeTable(d, "A training step on the CPU, with one batch split among ranks of one thread. Each speed-up is over the same engine on one rank.", []column[scaling]{
		{"workload", func(s scaling) string { return s.Workload }},
		{"engine", func(s scaling) string { return s.Engine }},
		{"ranks", func(s scaling) string { return fmt.Sprint(s.Ranks) }},
		{"step", func(s scaling) string { return duration(s.Median) }},
		{"spread", func(s scaling) string { return fmt.Sprintf("%.0f%%", 100*s.Spread) }},
		{"speed-up", func(s scaling) string { return fmt.Sprintf("%.2f×", s.SpeedUp) }},
	}, rows)
}

// world is the ranks that share each training step: one, but in oneRankCommand.
var world = new(dist.World)

// oneRankCommand is a rank of a contender. Together they answer requests as a peer does.
type oneRankCommand struct {
	Workload string `arg:"" enum:"gpt,lora"`
	Model    string
}

func (o *oneRankCommand) Run(ctx context.Context, c console) (err error) {
	if world, err = dist.Join(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, world.Close()) }()
	v := splitWork[o.Workload]
	if t, ok := v.task.(modelTask); ok {
		v.task = t.withModel(o.Model)
	}
	s, err := openSession(ctx, engineFlags{Threads: 1}, v, "cpu", engine.Captured)
	if err != nil {
		return err
	}
	defer s.eng.Close()
	for requests := json.NewDecoder(os.Stdin); ; {
		calls, err := nextCalls(ctx, s.eng, requests)
		if err != nil || calls == 0 {
			return err
		}
		var r reply
		if r.Elapsed, r.Sample, err = s.run(ctx, calls); err != nil {
			r.Error = err.Error()
		}
		if world.Rank() == 0 {
			if err := json.NewEncoder(c.out).Encode(r); err != nil {
				return err
			}
		}
	}
}

// nextCalls tells all ranks how many calls rank 0 is asked for, or 0 at the end of its input.
func nextCalls(ctx context.Context, eng *engine.Engine, requests *json.Decoder) (calls int, err error) {
	var q struct{ Calls int32 }
	if world.Rank() == 0 {
		if err := requests.Decode(&q); err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		}
	}
	err = engine.Run(ctx, eng, func(s *tensor.Scope) error {
		values, err := tensor.Values[int32](world.Broadcast(s, tensor.Scalar(q.Calls), 0))
		if err == nil {
			calls = int(values[0])
		}
		return err
	})
	return calls, err
}
