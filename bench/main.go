// Bench checks and times Reprise on each device and in each mode, alone or beside
// other engines. The binary needs no other file, and no network.
//
//	go run ./bench report                           # all of it, as Markdown to share
//	go run ./bench gpt --mode eager,captured --device cpu,vulkan
//	go run ./bench gemm/square mlp --pytorch python
//	go run ./bench ranks --pytorch python           # two ranks against one, and against DDP
//	go run ./bench decode/stored --profile
//	go run ./bench gpt --device vulkan --as rdna3   # another GPU's kernels, on this device
//	go run ./bench kernels gemm --chip navi31       # counts from a GPU's compiler, with no GPU
//
// Whatever runs one workload is first checked to give the same result, and is
// then timed in turn, round after round, so that a busy machine slows all alike.
// Beside the times it reports counts that do not depend on the machine.
//
// To add a workload, write its file and add it to the table in workload.go. Its
// twin for PyTorch is a method in peers/peer_pytorch.py. A single op is a row of sweep.go.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/vkshaders/gpus"
)

type commandLine struct {
	Run       runCommand       `cmd:"" default:"withargs" help:"Time workloads. This is the default."`
	Check     checkCommand     `cmd:"" help:"Compare each family of kernels with the CPU backend."`
	Start     startCommand     `cmd:"" help:"Time a new process to its first training step, with an empty cache and a filled one."`
	Report    reportCommand    `cmd:"" help:"Do all of the above, and write a Markdown report to share."`
	Ranks     ranksCommand     `cmd:"" help:"Time a training step on one thread, and on several ranks of one thread. It needs MPI."`
	Kernels   kernelsCommand   `cmd:"" help:"Count what a GPU's compiler makes of the default kernels. Nothing is run."`
	Chart     chartCommand     `cmd:"" help:"Draw the ratios to the peers in some --json results, as SVG."`
	OneRank   oneRankCommand   `cmd:"" hidden:""`
	FirstStep firstStepCommand `cmd:"" hidden:""`
}

// console is where a command writes.
type console struct{ out, progress io.Writer }

// engineFlags are the settings of every engine that a command opens.
type engineFlags struct {
	Threads int            `default:"${threads}" help:"Threads of the CPU backend, and of the peers."`
	Tune    *time.Duration `placeholder:"DURATION" help:"How long each engine may spend tuning its kernels. The default is 0s, but 10s in a report on a GPU."`
	As      imitation      `placeholder:"GPU" help:"Run the kernels that another GPU would get (${gpus}), as far as this driver can. The times are still this device's."`
}

func (f engineFlags) imitation() imitation { return f.As }

func (f engineFlags) tune() time.Duration { return *cmp.Or(f.Tune, new(time.Duration)) }

// open opens an engine, with no disk cache unless the options give one.
func (f engineFlags) open(device string, opts ...engine.Option) (*engine.Engine, error) {
	if f.Threads < 1 || f.tune() < 0 {
		return nil, errors.New("--threads must be at least 1, and --tune at least 0s")
	}
	common := []engine.Option{engine.Device(device), engine.Threads(f.Threads), engine.Tune(f.tune()), engine.CacheDir("")}
	return engine.Open(append(common, opts...)...)
}

// resolve returns the device that a spec selects.
func (f engineFlags) resolve(spec string) (engine.DeviceInfo, error) {
	eng, err := f.open(spec)
	if err != nil {
		return engine.DeviceInfo{}, err
	}
	return eng.Device(), eng.Close()
}

// deviceFlags are for the commands that take one device.
type deviceFlags struct {
	Device      string `default:"auto" env:"REPRISE_DEVICE" help:"The device: auto, cpu, vulkan or vulkan:N."`
	engineFlags `embed:""`
}

// args passes the flags on to a child process.
func (f deviceFlags) args() []string {
	return []string{"--device=" + f.Device, "--threads=" + strconv.Itoa(f.Threads), "--tune=" + f.tune().String(), "--as=" + string(f.As)}
}

func execute(ctx context.Context, args []string, c console) error {
	parser := kong.Must(new(commandLine), kong.Name("bench"), kong.Description("Checks and times Reprise."),
		kong.BindTo(ctx, (*context.Context)(nil)), kong.Bind(c), kong.Vars{
			"workloads": strings.Join(workloadNames(), ", "),
			"peers":     strings.Join(peerNames(), ", "),
			"gpus":      strings.Join(gpus.Names(), ", "),
			"chips":     strings.Join(chipNames(), ", "),
			"threads":   strconv.Itoa(runtime.GOMAXPROCS(0)),
		})
	command, err := parser.Parse(args)
	if err != nil {
		return err
	}
	if flags, ok := command.Selected().Target.Interface().(interface{ imitation() imitation }); ok {
		end, err := flags.imitation().begin()
		if err != nil {
			return err
		}
		defer end()
	}
	return command.Run()
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends the program at once
	if err := execute(ctx, os.Args[1:], console{os.Stdout, os.Stderr}); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}
