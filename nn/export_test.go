package nn

// CrossEntropyInChunks is ChunkedCrossEntropy, given the logits of a chunk.
var CrossEntropyInChunks = chunkedCrossEntropy
