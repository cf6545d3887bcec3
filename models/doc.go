// Package models runs pretrained transformers: GPT-2 and the Llama family, which
// write text, and BERT, which embeds it.
//
// [LoadLM] and [LoadEncoder] read a model from a folder as transformers saves it,
// or by its name on the Hugging Face hub. A model is only its weights and its
// Forward method, so it can be a part of any function that an engine runs.
// A [Generator] and an [Embedder] are such functions, ready made.
//
// Weights stay in the precision that they are stored in, and are widened as they
// are read. All arithmetic is in float32. The weights are not trainable, and
// dropout is never applied; to fine-tune, give a [Projection] an [Adapter].
//
// To add a kind of language model, give an [Architecture] to [Register]. It makes
// its layers with a [Loader], and its [Decoder] attends through a [Pass], which has
// the KV cache. GPT-2 and Llama are written in that way.
//
// An architecture or a setting that is not implemented is refused by name, with
// an error that matches [errors.ErrUnsupported].
package models
