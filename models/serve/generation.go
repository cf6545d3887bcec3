package serve

import (
	"context"
	"crypto/rand"
	"iter"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/reprise/reprise/models"
)

// A generation is a request for n texts after each of some prompts. Its choices have
// OpenAI's order: those of the first prompt, then those of the second.
type generation struct {
	slots   *semaphore.Weighted
	name    string
	model   *languageModel
	options models.GenerateOptions

	n                   int
	stream, streamUsage bool

	idPrefix, object, chunkObject string
	prompts                       []prompt
	choices                       []choice
}

// A prompt starts the generation of one text.
type prompt func(context.Context, *models.Conversation, models.GenerateOptions) iter.Seq2[models.Token, error]

// A choice turns the tokens of one text into JSON. It is either streamed or taken whole.
type choice interface {
	// add takes a token, and reports whether the choice has ended.
	add(models.Token) (ended bool)
	// deltas returns what has been added since it was last called, as the choices of some events.
	deltas() []any
	whole() any
}

// completionJSON is a response, or an event of a stream.
type completionJSON struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	Created int64  `json:"created"`
	Model   string `json:"model"`
	Choices []any  `json:"choices"`
	Usage   any    `json:"usage,omitempty"`
}

type usageJSON struct {
	Prompt     int `json:"prompt_tokens"`
	Completion int `json:"completion_tokens"`
	Total      int `json:"total_tokens"`
	Details    struct {
		Cached int `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
}

func (g *generation) answer(ctx context.Context, out *response) error {
	result := completionJSON{ID: g.idPrefix + rand.Text(), Object: g.object, Created: time.Now().Unix(), Model: g.name, Choices: []any{}}
	if g.stream {
		return g.answerInEvents(ctx, out, result)
	}
	usage, err := g.run(ctx, func(choice) error { return nil })
	if err != nil {
		return err
	}
	for _, c := range g.choices {
		result.Choices = append(result.Choices, c.whole())
	}
	result.Usage = usage
	return out.send(http.StatusOK, result)
}

func (g *generation) answerInEvents(ctx context.Context, out *response, chunk completionJSON) error {
	if chunk.Object = g.chunkObject; g.streamUsage {
		chunk.Usage = (*usageJSON)(nil) // which is written as null
	}
	usage, err := g.run(ctx, func(c choice) error {
		event := chunk
		for _, delta := range c.deltas() {
			event.Choices = []any{delta}
			if err := out.event(event); err != nil {
				return err
			}
		}
		return nil
	})
	if chunk.Usage = usage; err == nil && g.streamUsage {
		err = out.event(chunk)
	}
	if err != nil {
		return err
	}
	return out.done()
}

// run generates all the choices, and calls advanced after each token, on that choice's goroutine.
// A prompt's later choices wait for the first token of its first, and so find it in the KV cache.
func (g *generation) run(ctx context.Context, advanced func(choice) error) (total usageJSON, _ error) {
	workers, ctx := errgroup.WithContext(ctx)
	workers.SetLimit(maxWorkers)
	usages := make([]models.Usage, len(g.choices))
	for p := range g.prompts {
		prefilled := make(chan struct{})
		begun := sync.OnceFunc(func() { close(prefilled) })
		for i := p * g.n; i < (p+1)*g.n; i++ {
			generate := func() (err error) {
				usages[i], err = g.generate(ctx, i, func(c choice) error { begun(); return advanced(c) })
				return err
			}
			workers.Go(func() error {
				if i%g.n > 0 {
					<-prefilled
				}
				defer begun()
				return holding(ctx, g.slots, func() error { return recovering(generate) })
			})
		}
	}
	err := workers.Wait()
	for i, u := range usages {
		if total.Completion += u.Generated; i%g.n == 0 {
			total.Prompt += u.Prompt
			total.Details.Cached += u.Reused
		}
	}
	total.Total = total.Prompt + total.Completion
	return total, err
}

// generate writes the choice with an index.
func (g *generation) generate(ctx context.Context, index int, advanced func(choice) error) (models.Usage, error) {
	conversation := g.model.generator.NewConversation()
	defer conversation.Release()
	c, o := g.choices[index], g.options
	o.Seed += uint64(index) * 0x9e3779b97f4a7c15 // far apart, so that requests with nearby seeds share no choice
	for token, err := range g.prompts[index/g.n](ctx, conversation, o) {
		if err != nil {
			return models.Usage{}, err
		}
		ended := c.add(token)
		if err := advanced(c); err != nil {
			return models.Usage{}, err
		}
		if ended {
			break
		}
	}
	return conversation.Usage(), nil
}

// finishReason is empty for a text that goes on.
func finishReason(end models.End) string {
	switch end {
	case "":
		return ""
	case models.EndMaxTokens, models.EndFull:
		return "length"
	}
	return "stop"
}
