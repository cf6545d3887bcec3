// Reprise lists the devices that the engine can use, and runs models on them.
//
//	reprise devices
//	reprise train --text FILE
//	reprise generate --model MODEL --prompt TEXT
//	reprise embed --model MODEL [FILE]
//	reprise classify --model MODEL [FILE]
//	reprise rerank --model MODEL --query TEXT [FILE]
//	reprise tag --model MODEL [FILE]
//	reprise transcribe --model MODEL FILE.wav
//	reprise serve --model MODEL [--addr HOST:PORT]
//	reprise finetune --model MODEL --data FILE --out DIR
//	reprise run --model MODEL --input FILE --output FILE
//	reprise inspect FILE
//	reprise cache [clear]
//
// With --json, standard output carries JSON Lines and nothing else. Progress
// always goes to standard error.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"runtime/debug"

	"github.com/alecthomas/kong"

	"github.com/reprise/reprise/dist"
	"github.com/reprise/reprise/engine"
)

// commands is the command line. A command is a struct of its flags, in a file
// of its own, with a method Run(context.Context, *console) error.
type commands struct {
	Devices    devicesCommand    `cmd:"" help:"List the devices, the preferred one first."`
	Train      trainCommand      `cmd:"" help:"Train a small GPT on a text file, and print what it writes."`
	Generate   generateCommand   `cmd:"" help:"Continue a text, or chat, with a pretrained language model." set:"example=${language_model}"`
	Embed      embedCommand      `cmd:"" help:"Print a vector for each line of a text." set:"example=sentence-transformers/all-MiniLM-L6-v2"`
	Classify   classifyCommand   `cmd:"" help:"Print the best label for each line of a text, or for each picture." set:"example=distilbert/distilbert-base-uncased-finetuned-sst-2-english or microsoft/resnet-50"`
	Rerank     rerankCommand     `cmd:"" help:"Sort the lines of a text by how well each answers a query." set:"example=cross-encoder/ms-marco-MiniLM-L6-v2"`
	Tag        tagCommand        `cmd:"" help:"Print the entities, such as names and places, in each line of a text." set:"example=dslim/bert-base-NER"`
	Transcribe transcribeCommand `cmd:"" help:"Write down the speech in a WAV file, with its times." set:"example=openai/whisper-base"`
	Serve      serveCommand      `cmd:"" help:"Serve a model through OpenAI's HTTP API." set:"example=${language_model}"`
	Finetune   finetuneCommand   `cmd:"" help:"Train a LoRA adapter for a language model, or a classifier from an encoder. Ctrl-C saves, and the same command resumes." set:"example=${language_model}"`
	RunModel   runCommand        `cmd:"" name:"run" help:"Run an ONNX model on the tensors of a safetensors file."`
	Inspect    inspectCommand    `cmd:"" help:"List what a model's file holds, and all in it that is not supported."`
	Cache      cacheCommand      `cmd:"" help:"Show or clear the cache of compiled kernels."`

	Console console          `embed:""`
	Version kong.VersionFlag `help:"Print the version."`
}

// console is what every command has: the common flags, and the standard streams.
type console struct {
	Device string `placeholder:"SPEC" help:"auto, cpu, vulkan or vulkan:N. The default is $$REPRISE_DEVICE, or else auto."`
	JSON   bool   `help:"Write JSON Lines on standard output."`

	stdout, stderr io.Writer
	world          *dist.World // nil but in a command that runs together
}

// open opens the device that the flags select.
func (c *console) open(opts ...engine.Option) (*engine.Engine, error) {
	return engine.Open(append(opts, engine.Device(c.Device))...)
}

// print writes a result as a line of JSON, or for people.
func (c *console) print(result fmt.Stringer) error {
	if c.JSON {
		encoder := json.NewEncoder(c.stdout)
		encoder.SetEscapeHTML(false)
		return encoder.Encode(result)
	}
	_, err := fmt.Fprintln(c.stdout, result)
	return err
}

// notef writes a line that is no part of the result.
func (c *console) notef(format string, args ...any) { fmt.Fprintf(c.stderr, format+"\n", args...) }

// The exit statuses.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitInterrupted = 130 // as shells have it
)

func main() { os.Exit(run(watchSignals(), os.Args[1:], os.Stdout, os.Stderr)) }

// version is the module's, as the go command recorded it.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Main.Version
	}
	return "unknown"
}

func newParser(ctx context.Context, line *commands) *kong.Kong {
	return kong.Must(line,
		kong.Name("reprise"),
		kong.Description("Runs models on a GPU through Vulkan, or on the CPU."),
		kong.Vars{
			"version":        "reprise " + version(),
			"language_model": "HuggingFaceTB/SmolLM2-135M-Instruct. Or a GGUF file: its path, or OWNER/NAME:Q4_K_M",
		},
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.Writers(line.Console.stdout, line.Console.stderr),
		kong.KindMapper(reflect.String, kong.MapperFunc(exactString)),
		kong.BindTo(ctx, (*context.Context)(nil)),
	)
}

// exactString keeps an argument's bytes. Kong's own way is through JSON, which
// changes those that are not UTF-8, in a path as in a prompt.
func exactString(c *kong.DecodeContext, target reflect.Value) error {
	token, err := c.Scan.PopValue("string")
	if err == nil {
		target.SetString(fmt.Sprint(token.Value))
	}
	return err
}

// explainUsage says what is wrong with a command line, and where its help is. Without a command, it gives the help.
func explainUsage(parser *kong.Kong, err error) {
	help := "reprise --help"
	if mistake, ok := errors.AsType[*kong.ParseError](err); ok && mistake.Context != nil {
		if command := mistake.Context.Selected(); command != nil {
			help = command.FullPath() + " --help"
		} else {
			parser.Stdout = parser.Stderr
			_ = mistake.Context.PrintUsage(false) // there is nowhere else to report a failure
			fmt.Fprintln(parser.Stderr)
		}
	}
	parser.Errorf("%v (see %s)", err, help)
}

// run runs a command line, and returns its exit status.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	line := commands{Console: console{stdout: stdout, stderr: stderr}}
	parser := newParser(ctx, &line)
	command, err := parser.Parse(args)
	if err != nil {
		explainUsage(parser, err)
		return exitUsage
	}
	switch err := command.Run(&line.Console); {
	case errors.Is(err, errReported):
		return exitFailed
	case errors.Is(err, context.Canceled):
		return exitInterrupted
	case err != nil:
		parser.Errorf("%v", err)
		return exitFailed
	}
	return 0
}
