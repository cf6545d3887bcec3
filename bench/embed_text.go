package main

import (
	"context"
	"encoding/json"
	"fmt"
	"html"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/reprise/reprise/engine"
)

// A query of 16 tokens, with the two that the model puts around it.
const benchQuery = "how do I wait for all the workers to finish before the program ends"

// proseTask is embedding real texts, from the strings to the vectors: some
// paragraphs of the Go specification, or with none, one query.
type proseTask struct{ paragraphs int }

func (t proseTask) amount() float64 { return float64(max(t.paragraphs, 1)) }

func (t proseTask) texts() ([]string, error) {
	if t.paragraphs == 0 {
		return []string{benchQuery}, nil
	}
	all, err := goSpecification()
	if err == nil && len(all) < t.paragraphs {
		err = fmt.Errorf("it has only %d paragraphs", len(all))
	}
	if err != nil {
		return nil, fmt.Errorf("read the Go specification, from the installed Go's doc/go_spec.html: %w", err)
	}
	return all[:t.paragraphs], nil
}

// MarshalJSON gives a peer the texts, and the same model's ONNX export.
func (t proseTask) MarshalJSON() ([]byte, error) {
	texts, err := t.texts()
	if err != nil {
		return nil, err
	}
	return json.Marshal(map[string]any{"model": miniLM, "export": "Xenova/all-MiniLM-L6-v2", "texts": texts})
}

func (t proseTask) start(ctx context.Context, eng *engine.Engine) (job, error) {
	model, err := loadEncoder(ctx, miniLM)
	if err != nil {
		return job{}, err
	}
	texts, err := t.texts()
	return embedding(eng, model, texts), err
}

// goSpecification returns its paragraphs as plain text.
var goSpecification = sync.OnceValues(func() (paragraphs []string, _ error) {
	root, err := exec.CommandContext(context.Background(), "go", "env", "GOROOT").Output()
	if err != nil {
		return nil, err
	}
	page, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(root)), "doc", "go_spec.html"))
	tag := regexp.MustCompile(`<[^>]*>`)
	for _, match := range regexp.MustCompile(`(?s)<p>(.*?)</p>`).FindAllStringSubmatch(string(page), -1) {
		paragraphs = append(paragraphs, strings.Join(strings.Fields(html.UnescapeString(tag.ReplaceAllString(match[1], ""))), " "))
	}
	return paragraphs, err
})
