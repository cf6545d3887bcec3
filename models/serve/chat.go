package serve

import (
	"context"
	"errors"
	"iter"
	"math"
	"time"

	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/internal/stopstring"
	"github.com/reprise/reprise/models/tokenizer"
)

// chat is POST /v1/chat/completions.
func (h *handler) chat(o *object) answer {
	g := h.takeGeneration(o)
	if g == nil {
		return nil
	}
	g.idPrefix, g.object, g.chunkObject = "chatcmpl-", "chat.completion", "chat.completion.chunk"
	s := &g.options
	if older := s.MaxTokens; takeWithin(o, "max_completion_tokens", &s.MaxTokens, 1, math.MaxInt32) && older != 0 && older != s.MaxTokens {
		o.invalid("max_tokens", "differs from max_completion_tokens; give one of them")
	}
	o.take("logprobs", &s.LogProbs)
	if takeWithin(o, "top_logprobs", &s.TopLogProbs, 0, maxTopLogProbs); s.TopLogProbs > 0 && !s.LogProbs {
		o.invalid("top_logprobs", "needs logprobs to be true")
	}
	only(o, "modalities", []string{"text"})
	only(o, "store", false)
	only(o, "verbosity", "medium")
	o.ignore("metadata", "prediction", "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "safety_identifier", "service_tier")
	messages, tools, schema, thinking := takeMessages(o, g.model), takeTools(o), takeResponseFormat(o), takeThinking(o)
	if !o.end() {
		return nil
	}

	// A grammar leaves no room for thoughts, so the template must not invite them.
	if schema != nil || tools.required {
		if thinking != nil && *thinking {
			o.unsupported("chat_template_kwargs.enable_thinking", "is not supported with a response_format, or a tool_choice that forces a call")
		}
		thinking = new(false)
	}
	s.Chat = tokenizer.ChatOptions{GenerationPrompt: true, Tools: tools.offered, Now: time.Now()}
	if thinking != nil {
		s.Chat.Variables = map[string]any{"enable_thinking": *thinking}
	}
	if g.model.checkChat(o, messages, s.Chat); o.failed() {
		return nil
	}
	g.prompts = []prompt{func(ctx context.Context, c *models.Conversation, o models.GenerateOptions) iter.Seq2[models.Token, error] {
		return c.Reply(ctx, messages, o)
	}}
	tools.suit(g.model.tokenizer)
	var stops stopstring.Filter
	if tools.offered != nil { // a call is no part of the text, and its markup may well have a stop string such as "\n"
		stops.Stops, s.StopStrings = s.StopStrings, nil
	}
	for i := range g.n {
		parser := tools.newParser(o, g.model.tokenizer)
		g.choices = append(g.choices, &chatChoice{generation: g, index: i, parser: parser, oneCall: !tools.parallel, stops: stops})
	}
	g.limitLogProbs(o)
	s.Grammar = compileGrammar(o, g.model.tokenizer, tools, schema)
	return g.answer
}

// takeThinking returns nil if the request leaves it to the template. No other variable can
// be set, since one such as "messages" or "bos_token" would change how turns are laid out.
func takeThinking(o *object) (thinking *bool) {
	variables := o.child("chat_template_kwargs")
	variables.take("enable_thinking", &thinking)
	variables.end()
	if effort := ""; o.take("reasoning_effort", &effort) {
		if effort != "none" || thinking != nil && *thinking {
			o.unsupported("reasoning_effort", `is supported only as "none", which turns thinking off`)
		}
		return new(false)
	}
	return thinking
}

// checkChat lays out a chat, to find what its template refuses and whether it fits.
func (l *languageModel) checkChat(o *object, messages []tokenizer.Message, options tokenizer.ChatOptions) {
	switch ids, err := l.tokenizer.EncodeChat(messages, options); {
	case errors.Is(err, tokenizer.ErrNoTools) && options.Tools != nil:
		o.unsupported("tools", "cannot be used: %v", err)
	case errors.Is(err, tokenizer.ErrNoChatTemplate):
		o.invalid("model", "has no chat template; send it plain text at /v1/completions")
	case err != nil:
		o.invalid("messages", "cannot be laid out: %v", err)
	case len(ids) > l.generator.Capacity():
		tooLong(o, "messages", l.generator.Capacity())
	}
}
