// Package client tests models/serve with OpenAI's own client. It is a module of its
// own, so that Reprise does not depend on that client, which is also slow to compile.
package client

import (
	"context"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/test/servetest"
	"github.com/reprise/reprise/models/serve"
)

func start(t *testing.T, change ...func(*servetest.Server)) (*servetest.Server, openai.Client) {
	t.Helper()
	s := servetest.Start(t, "../../../testdata", serve.Options{APIKey: "sesame"}, change...)
	return s, openai.NewClient(option.WithBaseURL(s.URL+"/v1"), option.WithHTTPClient(s.Client()), option.WithAPIKey("sesame"), option.WithMaxRetries(0))
}

func greeting(model string) openai.ChatCompletionNewParams {
	return openai.ChatCompletionNewParams{Model: model, Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("Hi")}, Seed: openai.Int(1)}
}

// bothWays runs a test with a function that gets a whole response, and with one that adds up a stream.
func bothWays(t *testing.T, client *openai.Client, test func(t *testing.T, chat func(openai.ChatCompletionNewParams) *openai.ChatCompletion)) {
	t.Run("whole", func(t *testing.T) {
		test(t, func(p openai.ChatCompletionNewParams) *openai.ChatCompletion {
			r, err := client.Chat.Completions.New(t.Context(), p)
			require.NoError(t, err)
			return r
		})
	})
	t.Run("streamed", func(t *testing.T) {
		test(t, func(p openai.ChatCompletionNewParams) *openai.ChatCompletion {
			p.StreamOptions.IncludeUsage = openai.Bool(true)
			stream := client.Chat.Completions.NewStreaming(t.Context(), p)
			defer stream.Close()
			var sum openai.ChatCompletionAccumulator
			finished := 0
			for stream.Next() {
				require.True(t, sum.AddChunk(stream.Current()))
				if _, ok := sum.JustFinishedToolCall(); ok {
					finished++
				}
			}
			require.NoError(t, stream.Err())
			assert.Len(t, sum.Choices[0].Message.ToolCalls, finished)
			return &sum.ChatCompletion
		})
	})
}

func TestChatCompletions(t *testing.T) {
	s, client := start(t)
	bothWays(t, &client, func(t *testing.T, chat func(openai.ChatCompletionNewParams) *openai.ChatCompletion) {
		p := greeting("llama")
		p.N, p.Temperature, p.MaxCompletionTokens = openai.Int(2), openai.Float(0), openai.Int(32)
		p.Logprobs, p.TopLogprobs = openai.Bool(true), openai.Int(2)
		r := chat(p)
		assert.Regexp(t, `^chatcmpl-\w+ llama$`, r.ID+" "+r.Model)
		assert.NotZero(t, r.Created)
		assert.Equal(t, []int64{20, 64, 84}, []int64{r.Usage.PromptTokens, r.Usage.CompletionTokens, r.Usage.TotalTokens})
		require.Len(t, r.Choices, 2)
		for _, c := range r.Choices {
			assert.Equal(t, []string{"assistant", s.Want.Chat.Text, "length"}, []string{string(c.Message.Role), c.Message.Content, c.FinishReason})
			require.Len(t, c.Logprobs.Content, 32)
			for _, token := range c.Logprobs.Content {
				require.Len(t, token.TopLogprobs, 2)
				assert.Negative(t, token.Logprob)
				assert.Equal(t, []any{token.Bytes, token.Logprob}, []any{token.TopLogprobs[0].Bytes, token.TopLogprobs[0].Logprob})
			}
		}

		p = greeting("llama")
		p.Temperature, p.Stop.OfStringArray = openai.Float(0), []string{"Gx"}
		before, _, _ := strings.Cut(s.Want.Chat.Text, "Gx")
		c := chat(p).Choices[0]
		assert.Equal(t, []string{before, "stop"}, []string{c.Message.Content, c.FinishReason})
	})
}

var city = map[string]any{
	"type": "object", "properties": map[string]any{"city": map[string]any{"const": "Oslo"}}, "required": []string{"city"}, "additionalProperties": false,
}

func TestStructuredOutput(t *testing.T) {
	_, client := start(t)
	bothWays(t, &client, func(t *testing.T, chat func(openai.ChatCompletionNewParams) *openai.ChatCompletion) {
		p := greeting("llama")
		p.ResponseFormat.OfJSONSchema = &openai.ResponseFormatJSONSchemaParam{
			JSONSchema: openai.ResponseFormatJSONSchemaJSONSchemaParam{Name: "city", Strict: openai.Bool(true), Schema: city},
		}
		assert.JSONEq(t, `{"city": "Oslo"}`, chat(p).Choices[0].Message.Content)
	})
}

func TestARoundOfToolCalls(t *testing.T) {
	_, client := start(t)
	bothWays(t, &client, func(t *testing.T, chat func(openai.ChatCompletionNewParams) *openai.ChatCompletion) {
		p := greeting("tools")
		p.Messages = append(p.Messages, openai.DeveloperMessage("Call it"))
		p.Tools = []openai.ChatCompletionToolUnionParam{openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{Name: "weather", Parameters: city})}
		p.ToolChoice = openai.ToolChoiceOptionFunctionToolChoice(openai.ChatCompletionNamedToolChoiceFunctionParam{Name: "weather"})
		c := chat(p).Choices[0]
		require.Len(t, c.Message.ToolCalls, 1)
		call := c.Message.ToolCalls[0]
		assert.Equal(t, []string{"tool_calls", "function", "weather"}, []string{c.FinishReason, call.Type, call.Function.Name})
		assert.JSONEq(t, `{"city": "Oslo"}`, call.Function.Arguments)

		p.Messages = append(p.Messages, c.Message.ToParam(), openai.ToolMessage("rain", call.ID))
		p.ToolChoice = openai.ChatCompletionToolChoiceOptionUnionParam{OfAuto: openai.String("auto")}
		p.LogitBias, p.MaxTokens = servetest.Bias(servetest.Call, 100), openai.Int(2)
		r := chat(p)
		assert.Len(t, r.Choices[0].Message.ToolCalls, 2)
		assert.Positive(t, r.Usage.PromptTokensDetails.CachedTokens)
	})
}

func TestCompletions(t *testing.T) {
	s, client := start(t)
	p := openai.CompletionNewParams{Model: "llama", Temperature: openai.Float(0), MaxTokens: openai.Int(32), Logprobs: openai.Int(1)}
	p.Prompt.OfArrayOfTokenArrays = [][]int64{s.Want.Text.IDs, s.Want.Chat.IDs}
	r, err := client.Completions.New(t.Context(), p)
	require.NoError(t, err)
	assert.Equal(t, []string{s.Want.Text.Text, s.Want.Chat.Text}, []string{r.Choices[0].Text, r.Choices[1].Text})

	p.Prompt = openai.CompletionNewParamsPromptUnion{OfString: openai.String(s.Want.Text.Prompt)}
	stream := client.Completions.NewStreaming(t.Context(), p)
	defer stream.Close()
	var text string
	var logProbs []float64
	for stream.Next() {
		c := stream.Current().Choices[0]
		text, logProbs = text+c.Text, append(logProbs, c.Logprobs.TokenLogprobs...)
	}
	require.NoError(t, stream.Err())
	assert.Equal(t, s.Want.Text.Text, text)
	require.Len(t, logProbs, 32)
	assert.InDeltaSlice(t, r.Choices[0].Logprobs.TokenLogprobs, logProbs, 1e-4)
}

func TestEmbeddings(t *testing.T) {
	s, client := start(t)
	r, err := client.Embeddings.New(t.Context(), openai.EmbeddingNewParams{Model: "bert", Input: openai.EmbeddingNewParamsInputUnion{OfArrayOfStrings: s.Texts[3:]}})
	require.NoError(t, err)
	require.Len(t, r.Data, 3)
	for i, d := range r.Data {
		assert.EqualValues(t, i, d.Index)
		assert.InDeltaSlice(t, s.Vectors[3+i], d.Embedding, 1e-4)
	}
	assert.Positive(t, r.Usage.PromptTokens)
}

func TestModels(t *testing.T) {
	_, client := start(t)
	list, err := client.Models.List(t.Context())
	require.NoError(t, err)
	require.Len(t, list.Data, 4)
	for i, name := range []string{"llama", "tools", "bare-tools", "bert"} {
		m, err := client.Models.Get(t.Context(), name)
		require.NoError(t, err)
		assert.Equal(t, []string{name, name}, []string{list.Data[i].ID, m.ID})
	}
}

func TestErrorsAreRaised(t *testing.T) {
	_, client := start(t)
	for _, c := range []struct {
		option option.RequestOption
		want   []any
	}{
		{option.WithAPIKey("barley"), []any{http.StatusUnauthorized, "invalid_api_key", ""}},
		{option.WithJSONSet("model", "gpt-4o"), []any{http.StatusNotFound, "model_not_found", "model"}},
		{option.WithJSONSet("reasoning_effort", "high"), []any{http.StatusBadRequest, "unsupported_parameter", "reasoning_effort"}},
	} {
		_, whole := client.Chat.Completions.New(t.Context(), greeting("llama"), c.option)
		for _, err := range []error{whole, client.Chat.Completions.NewStreaming(t.Context(), greeting("llama"), c.option).Err()} {
			var e *openai.Error
			require.ErrorAs(t, err, &e)
			assert.Equal(t, c.want, []any{e.StatusCode, e.Code, e.Param})
		}
	}
}

func TestAnErrorInMidStreamIsRaised(t *testing.T) {
	requests, shutDown := context.WithCancel(t.Context())
	defer shutDown()
	hold, _ := servetest.Hold()
	_, client := start(t, hold, func(s *servetest.Server) {
		s.Config.BaseContext = func(net.Listener) context.Context { return requests }
	})
	p := greeting("llama")
	p.LogitBias = servetest.Bias(servetest.End, -100)
	stream := client.Chat.Completions.NewStreaming(t.Context(), p, option.WithHeader("Hold", "1"))
	defer stream.Close()
	require.True(t, stream.Next())
	shutDown()
	for stream.Next() {
		assert.Empty(t, stream.Current().Choices[0].FinishReason)
	}
	assert.ErrorContains(t, stream.Err(), "shuts down")
}
