package models

import "github.com/reprise/reprise/tensor"

// An encoderFamily is the names and the quirks of one variant of BERT, as transformers has them.
type encoderFamily struct {
	class      string // what its Python classes start with
	prefix     string // before the names of the encoder's tensors, where there is a head
	vocabulary int    // the default size
	block      blockNames
	head       headLayers

	pretraining  []string // the heads of pre-training, which are not read
	relativeBias string   // the name of the table, if there is one

	segments      bool // it has embeddings of a pair's two texts
	countsFromPad bool // positions start after the padding token's id, and that token takes none
	keepsAttended bool // there is no dropout after attention's output layer
}

// blockNames has the name of the list of blocks, and those of a block's layers.
type blockNames struct{ list, q, k, v, out, attendNorm, up, down, feedNorm string }

// headLayers is the head that classifies a text from its first token: dense, activate, dropout and output.
type headLayers struct {
	dense, output string
	activate      func(*tensor.Tensor) *tensor.Tensor

	pooler     bool // dense is a layer of the encoder, and so has its prefix
	dropsFirst bool // there is dropout before dense too
}

// The layers before the blocks, in every family.
const (
	tokensName    = "embeddings.word_embeddings"
	positionsName = "embeddings.position_embeddings"
	segmentsName  = "embeddings.token_type_embeddings"
	normName      = "embeddings.LayerNorm"
)

// tokenHead names the one layer that classifies tokens, in every family.
const tokenHead = "classifier"

var (
	bertBlock = blockNames{
		"encoder.layer", "attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense",
		"attention.output.LayerNorm", "intermediate.dense", "output.dense", "output.LayerNorm",
	}
	robertaHead = headLayers{dense: "classifier.dense", output: "classifier.out_proj", activate: (*tensor.Tensor).Tanh, dropsFirst: true}
)

// encoderFamilies has them by model_type.
var encoderFamilies = map[string]*encoderFamily{
	"bert": {
		class: "Bert", prefix: "bert.", vocabulary: 30522, block: bertBlock, pretraining: []string{"cls"}, segments: true,
		head: headLayers{dense: "pooler.dense", output: "classifier", activate: (*tensor.Tensor).Tanh, pooler: true},
	},
	"distilbert": {
		class: "DistilBert", prefix: "distilbert.", vocabulary: 30522, keepsAttended: true,
		block: blockNames{
			"transformer.layer", "attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.out_lin",
			"sa_layer_norm", "ffn.lin1", "ffn.lin2", "output_layer_norm",
		},
		head:        headLayers{dense: "pre_classifier", output: "classifier", activate: (*tensor.Tensor).ReLU},
		pretraining: []string{"vocab_transform", "vocab_layer_norm", "vocab_projector"},
	},
	"roberta": {
		class: "Roberta", prefix: "roberta.", vocabulary: 50265, block: bertBlock, head: robertaHead, pretraining: []string{"lm_head"},
		segments: true, countsFromPad: true,
	},
	"xlm-roberta": {
		class: "XLMRoberta", prefix: "roberta.", vocabulary: 30522, block: bertBlock, head: robertaHead, pretraining: []string{"lm_head"},
		segments: true, countsFromPad: true,
	},
	"mpnet": {
		class: "MPNet", prefix: "mpnet.", vocabulary: 30527, head: robertaHead, pretraining: []string{"lm_head"},
		block: blockNames{
			"encoder.layer", "attention.attn.q", "attention.attn.k", "attention.attn.v", "attention.attn.o",
			"attention.LayerNorm", "intermediate.dense", "output.dense", "output.LayerNorm",
		},
		relativeBias: "encoder.relative_attention_bias", countsFromPad: true,
	},
}
