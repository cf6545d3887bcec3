// Package models runs pretrained transformers: GPT-2 and the Llama family, which
// write text, and the BERT family, which embeds, classifies, reranks and tags it.
//
// [LoadLM], [LoadEncoder] and [LoadClassifier] read a model from a folder as transformers
// saves it, or by its name on the Hugging Face hub. A model is only its weights and its
// Forward method, so it can be a part of any function that an engine runs.
// A [Generator], an [Embedder] and a [Predictor] are such functions, ready made.
//
// Weights stay in the precision that they are stored in, and are widened as they
// are read. All arithmetic is in float32. To fine-tune, give a [Projection] an
// [Adapter], or load the model [Trainable]. Only encoders apply dropout.
//
// To add a kind of language model, give an [Architecture] to [Register]. It makes
// its layers with a [Loader], and its [Decoder] attends through a [Pass], which has
// the KV cache. GPT-2 and Llama are written in that way.
//
// An architecture or a setting that is not implemented is refused by name, with
// an error that matches [errors.ErrUnsupported].
package models
