package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math/bits"
	"math/rand/v2"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/textfile"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/grammar"
	"github.com/reprise/reprise/models/lora"
	"github.com/reprise/reprise/models/tokenizer"
)

// defaultMaxTokens ends a plain text, which few models end by themselves.
const defaultMaxTokens = 128

// maxSchemaBytes is package grammar's limit.
const maxSchemaBytes = 1 << 20

type generateCommand struct {
	inferenceFlags `embed:""`
	Adapter        string `placeholder:"DIR" help:"A LoRA adapter to apply, as finetune and PEFT save one."`

	Prompt  *string `placeholder:"TEXT" help:"The text to continue, the input of a T5, or with --chat the message to answer."`
	Chat    bool    `help:"Use the model's chat template. Without --prompt, each line of standard input is a turn."`
	System  string  `placeholder:"TEXT" help:"The system message of a chat."`
	Schema  string  `placeholder:"FILE" help:"Write only JSON that satisfies the JSON Schema in this file."`
	Context int     `placeholder:"N" help:"The most tokens in all. The default is as many as a plain text needs, and 4096 for a chat."`

	MaxTokens         *int     `placeholder:"N" group:"Sampling" help:"The most tokens to write. Unless the model says, that is 128, or a whole turn of a chat."`
	Temperature       *float64 `placeholder:"T" group:"Sampling" help:"0 always takes the likeliest token."`
	TopK              *int     `placeholder:"K" group:"Sampling" help:"Draw from the K likeliest tokens; 0 for all."`
	TopP              *float64 `placeholder:"P" group:"Sampling" help:"Draw from the fewest tokens that have this much probability."`
	MinP              *float64 `placeholder:"P" group:"Sampling" help:"Leave out the tokens whose probability is under this share of the greatest."`
	RepetitionPenalty *float64 `placeholder:"R" group:"Sampling" help:"Above 1, tokens that are in the text are less likely."`
	PresencePenalty   float64  `placeholder:"X" group:"Sampling" help:"Taken from the logit of each token that has been written."`
	FrequencyPenalty  float64  `placeholder:"X" group:"Sampling" help:"Taken from a token's logit for each time that it has been written."`
	Stop              []string `placeholder:"TEXT" sep:"none" group:"Sampling" help:"End before this text. It may be given several times."`
	Logprobs          *int     `placeholder:"N" group:"Sampling" help:"With --json, give each token's log-probability, and those of the N likeliest."`
	Seed              *uint64  `placeholder:"N" group:"Sampling" help:"The same seed gives the same text. The default is random."`
	ModelDefaults     bool     `default:"true" negatable:"" group:"Sampling" help:"Take what is not given from the model's generation_config.json."`
}

// Validate is called by kong.
func (g *generateCommand) Validate() error {
	switch {
	case g.Prompt == nil && !g.Chat:
		return errors.New("give --prompt, or --chat")
	case g.System != "" && !g.Chat:
		return errors.New("--system needs --chat")
	case g.Prompt != nil && !utf8.ValidString(*g.Prompt):
		return errors.New("--prompt is not UTF-8; give it in that encoding")
	case !utf8.ValidString(g.System):
		return errors.New("--system is not UTF-8; give it in that encoding")
	case g.MaxTokens != nil && *g.MaxTokens < 1:
		return fmt.Errorf("--max-tokens is %d; it must be at least 1", *g.MaxTokens)
	case g.Logprobs != nil && *g.Logprobs < 0:
		return fmt.Errorf("--logprobs is %d; it must be at least 0", *g.Logprobs)
	case g.Context < 0:
		return fmt.Errorf("--context is %d; it must be at least 1", g.Context)
	}
	return nil
}

// generated is a text, or a turn of a chat.
type generated struct {
	PromptIDs []int32    `json:"prompt_ids"`
	IDs       []int32    `json:"ids"`
	Text      string     `json:"text"`
	End       models.End `json:"end"`
	Seed      uint64     `json:"seed"`

	LogProbs []float64       `json:"logprobs,omitempty"`
	Top      [][]alternative `json:"top_logprobs,omitempty"`
}

type alternative struct {
	ID      int32   `json:"id"`
	LogProb float64 `json:"logprob"`
}

func (g *generated) add(token models.Token) {
	g.IDs, g.End = append(g.IDs, token.ID), token.End
	if p := token.LogProbs; p != nil {
		g.LogProbs = append(g.LogProbs, p.Chosen)
		var top []alternative
		for _, a := range p.Top {
			top = append(top, alternative(a))
		}
		if top != nil {
			g.Top = append(g.Top, top)
		}
	}
}

// String is empty, since people have seen the text as it was written, and it only remains to end the line.
func (generated) String() string { return "" }

func (g *generateCommand) Run(ctx context.Context, c *console) (err error) {
	schema, err := g.grammar()
	if err != nil {
		return err
	}
	eng, err := c.open()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, eng.Close()) }()
	model, err := loadModel(ctx, c, eng, g.Model, append(g.loadOptions(), models.ContextLength(g.Context)), models.LoadLM)
	if errors.Is(err, models.ErrSeq2Seq) {
		return g.runSeq2Seq(ctx, c, eng, schema)
	} else if err != nil {
		return err
	}
	if g.Adapter != "" {
		if _, err := lora.Load(model, g.Adapter); err != nil {
			return err
		}
	}
	var prompt []int32
	if !g.Chat {
		prompt = model.Tokenizer.Encode(*g.Prompt)
	}
	options, err := g.options(model.Defaults, len(prompt))
	if err != nil {
		return err
	}
	options.Grammar = schema

	if g.Chat {
		generator := models.NewGenerator(eng, model, models.Capacity(g.Context))
		err = g.chat(ctx, c, generator.NewConversation(), options)
	} else {
		// A power of two, so that the kernels that one run compiles serve the next.
		needed := 1 << bits.Len(uint(max(len(prompt)+min(cmp.Or(options.MaxTokens, defaultMaxTokens), model.MaxLength()), 511)))
		conversation := models.NewGenerator(eng, model, models.Capacity(cmp.Or(g.Context, needed))).NewConversation()
		_, err = write(c, promptIn(conversation), *g.Prompt, conversation.Generate(ctx, prompt, options), options)
	}
	if errors.Is(err, models.ErrTooLong) {
		return fmt.Errorf("%w; shorten it, or see --context and --max-tokens", err)
	}
	return err
}

// runSeq2Seq is Run for a model that writes a new text from the prompt, and does not continue it.
func (g *generateCommand) runSeq2Seq(ctx context.Context, c *console, eng *engine.Engine, schema *grammar.Grammar) error {
	const refusal = "%s does not apply to %s, which is a sequence-to-sequence model; %s"
	switch {
	case g.Chat:
		return fmt.Errorf(refusal, "--chat", g.Model, "give it only a --prompt")
	case g.Adapter != "":
		return fmt.Errorf(refusal, "--adapter", g.Model, "merge the adapter into the model with PEFT")
	case g.Context != 0:
		return fmt.Errorf(refusal, "--context", g.Model, "--max-tokens limits what it writes")
	}
	model, err := loadModel(ctx, c, eng, g.Model, g.loadOptions(), models.LoadSeq2Seq)
	if err != nil {
		return err
	}
	options, err := g.options(model.Defaults, 1) // the decoder starts from one token
	if err != nil {
		return err
	}
	options.Grammar = schema
	source := func(int) []int32 { return model.Tokenizer.Encode(*g.Prompt) }
	_, err = write(c, source, "", models.NewSeq2SeqGenerator(eng, model).Generate(ctx, *g.Prompt, options), options)
	if errors.Is(err, models.ErrTooLong) {
		return fmt.Errorf("%w; shorten it", err)
	}
	return err
}

// grammar returns nil if no schema was given.
func (g *generateCommand) grammar() (compiled *grammar.Grammar, err error) {
	if g.Schema != "" {
		var schema []byte
		if schema, err = textfile.Read(g.Schema, maxSchemaBytes); err == nil {
			compiled, err = grammar.Compile(schema)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("--schema: %w", err)
	}
	return compiled, nil
}

// options returns a model's recommended options, overridden by the flags, for a text that has so many tokens already.
func (g *generateCommand) options(defaults func() (models.GenerateOptions, error), length int) (o models.GenerateOptions, err error) {
	if g.ModelDefaults {
		if o, err = defaults(); err != nil {
			return o, fmt.Errorf("%w; to do without that file's settings, give --no-model-defaults", err)
		}
	}
	if o.MaxTokens == 0 && !g.Chat {
		// A max_length is often the model's whole context, so it may only shorten a text.
		if o.MaxLength == 0 || o.MaxLength > length+defaultMaxTokens {
			o.MaxTokens = defaultMaxTokens
		}
	}
	if o.Temperature == 0 && (g.TopK != nil || g.TopP != nil || g.MinP != nil) {
		o.Temperature = 1 // or else they would do nothing
	}
	o.Seed = uint64(rand.Uint32()) // so that a reader of JSON that has only floats gets it exactly
	override(&o.Seed, g.Seed)
	override(&o.MaxTokens, g.MaxTokens)
	override(&o.Temperature, g.Temperature)
	override(&o.TopK, g.TopK)
	override(&o.TopP, g.TopP)
	override(&o.MinP, g.MinP)
	override(&o.RepetitionPenalty, g.RepetitionPenalty)
	override(&o.TopLogProbs, g.Logprobs)
	o.PresencePenalty, o.FrequencyPenalty, o.StopStrings, o.LogProbs = g.PresencePenalty, g.FrequencyPenalty, g.Stop, g.Logprobs != nil
	return o, nil
}

func override[T any](setting, flag *T) {
	if flag != nil {
		*setting = *flag
	}
}

// chat answers the prompt if there is one, and otherwise each line of standard input.
func (g *generateCommand) chat(ctx context.Context, c *console, conversation *models.Conversation, o models.GenerateOptions) error {
	var messages []tokenizer.Message
	if g.System != "" {
		messages = append(messages, tokenizer.Message{Role: "system", Content: g.System})
	}
	answer := func(message string) error {
		messages = append(messages, tokenizer.Message{Role: "user", Content: message})
		reply, err := write(c, promptIn(conversation), "", conversation.Reply(ctx, messages, o), o)
		messages = append(messages, tokenizer.Message{Role: "assistant", Content: reply})
		return err
	}
	if g.Prompt != nil {
		return answer(*g.Prompt)
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	feed := feedLines(ctx, "standard input", os.Stdin)
	for {
		if isTerminal(os.Stdin) {
			fmt.Fprint(c.stderr, "> ")
		}
		line, ok, err := feed.next(ctx)
		if !ok {
			return err
		}
		if err := answer(strings.TrimSpace(line.text)); err != nil {
			return err
		}
	}
}

// A promptFunc returns the tokens of a prompt, once so many have been generated from it.
type promptFunc func(generated int) []int32

func promptIn(conversation *models.Conversation) promptFunc {
	return func(generated int) []int32 {
		all := conversation.IDs()
		return all[:len(all)-generated]
	}
}

// write prints what a model generates, and returns its text. People see
// each token as it comes, after the opening. What was written before a failure stays.
func write(c *console, prompt promptFunc, opening string, tokens iter.Seq2[models.Token, error], o models.GenerateOptions) (string, error) {
	live := c.stdout
	if c.JSON {
		live = io.Discard
	}
	result := generated{Seed: o.Seed}
	var text strings.Builder
	var failure error
	for token, err := range tokens {
		if failure = err; err != nil {
			break
		}
		result.add(token)
		text.WriteString(token.Text)
		shown := opening + token.Text
		if opening = ""; isTerminal(live) {
			shown = printable(shown)
		}
		if _, err := io.WriteString(live, shown); err != nil {
			return "", err
		}
	}
	if len(result.IDs) == 0 {
		return "", failure
	}

	result.PromptIDs, result.Text = prompt(len(result.IDs)), text.String()
	err := errors.Join(failure, c.print(result))
	if result.End == models.EndFull {
		c.notef("stopped because the context of %d tokens is full", len(result.PromptIDs)+len(result.IDs)-1)
	} else if result.End == models.EndMaxTokens && o.Grammar != nil {
		c.notef("stopped after %d tokens, so the JSON may be incomplete; raise --max-tokens", len(result.IDs))
	}
	return result.Text, err
}
