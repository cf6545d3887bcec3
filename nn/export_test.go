package nn

import "github.com/reprise/reprise/tensor"

// CrossEntropyInChunks is ChunkedCrossEntropy, given the logits of a chunk.
var CrossEntropyInChunks = chunkedCrossEntropy

// AttentionDropoutInChunks is AttentionDropout with the smallest chunks of queries.
func AttentionDropoutInChunks(s *tensor.Scope, rate float64) AttentionOption {
	return func(o *attentionOptions) { o.dropout = attentionDropout{s, rate, 1} }
}
