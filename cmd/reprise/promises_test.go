package main

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/reprise/reprise/internal/test/fixture"
	"github.com/reprise/reprise/models"
)

// results has what each command prints with --json.
var results = map[string]any{
	"devices": device{}, "train": trainResult{}, "generate": generated{}, "embed": embedded{}, "serve": serving{},
	"finetune": finetuneResult{}, "cache show": cacheContent{}, "cache clear": cacheCleared{}, "run": ranModel{}, "inspect": inspected{},
	"classify": classified{}, "rerank": ranked{}, "tag": tagged{}, "transcribe": transcript{},
}

func TestTheCommandLineKeepsItsPromises(t *testing.T) {
	lines := []string{
		fmt.Sprint("exit ", exitFailed, " failed"), fmt.Sprint("exit ", exitUsage, " usage"), fmt.Sprint("exit ", exitInterrupted, " interrupted"),
	}
	for _, end := range []models.End{models.EndStop, models.EndMaxTokens, models.EndFull} {
		lines = append(lines, fmt.Sprintf("reprise generate: json end may be %q", end))
	}
	var visit func(n *kong.Node, path string)
	visit = func(n *kong.Node, path string) {
		lines = append(lines, path)
		for _, flag := range n.Flags {
			lines = append(lines, path+" --"+flag.Name+describeValue(flag.Value))
			if flag.Short != 0 {
				lines = append(lines, fmt.Sprintf("%s -%c", path, flag.Short))
			}
			if flag.Tag.Negatable != "" {
				lines = append(lines, path+" --no-"+flag.Name)
			}
		}
		for _, argument := range n.Positional {
			lines = append(lines, path+" <"+argument.Name+">"+describeValue(argument))
		}
		if n.DefaultCmd != nil {
			lines = append(lines, path+" means "+n.DefaultCmd.Name)
		}
		for _, child := range n.Children {
			visit(child, path+" "+child.Name)
		}
		if len(n.Children) > 0 {
			return
		}
		for field := range reflect.TypeOf(results[strings.TrimPrefix(path, "reprise ")]).Fields() {
			name, optional := strings.CutSuffix(field.Tag.Get("json"), ",omitempty")
			line := path + ": json " + name + " " + describeType(field.Type)
			if optional {
				line += ", optional"
			}
			lines = append(lines, line)
		}
	}
	visit(newParser(t.Context(), new(commands)).Model.Node, "reprise")
	fixture.Promised(t, "testdata/promises.txt", "../../CHANGELOG.md", lines, func(line string) string { return line })
}

// describeValue leaves out a default, which may be tuned.
func describeValue(v *kong.Value) string {
	if v.Required {
		return " " + describeType(v.Target.Type()) + ", required"
	}
	return " " + describeType(v.Target.Type())
}

// describeType is in a user's terms, so that Go's types are free to change.
func describeType(t reflect.Type) string {
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Pointer:
		return describeType(t.Elem())
	case t.Kind() == reflect.Slice:
		return "list of " + describeType(t.Elem())
	case zero.CanInt(), zero.CanUint():
		return "integer"
	case zero.CanFloat():
		return "number"
	}
	return t.Kind().String()
}
