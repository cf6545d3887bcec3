package speech

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/reprise/reprise/internal/textfile"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/hub"
	"github.com/reprise/reprise/models/internal/setting"
)

const preprocessorFile = "preprocessor_config.json"

// The limits on the sizes that no weight need be large for.
const (
	maxBins           = 1024
	maxSoundPositions = 1 << 15
)

// config is a Whisper model's config.json.
type config struct {
	Type    string   `json:"model_type"`
	Classes []string `json:"architectures"`

	DType       string `json:"dtype"` // of the stored weights
	FormerDType string `json:"torch_dtype"`

	Vocabulary     int    `json:"vocab_size"`
	Bins           int    `json:"num_mel_bins"`
	Width          int    `json:"d_model"`
	SoundPositions int    `json:"max_source_positions"`
	TextPositions  int    `json:"max_target_positions"`
	Activation     string `json:"activation_function"`
	Tied           bool   `json:"tie_word_embeddings"`
	ScaleEmbedding bool   `json:"scale_embedding"`

	EncoderLayers    int `json:"encoder_layers"`
	EncoderHeads     int `json:"encoder_attention_heads"`
	EncoderFeedWidth int `json:"encoder_ffn_dim"`
	DecoderLayers    int `json:"decoder_layers"`
	DecoderHeads     int `json:"decoder_attention_heads"`
	DecoderFeedWidth int `json:"decoder_ffn_dim"`

	Forced [][2]*int32 `json:"forced_decoder_ids"`
}

// window returns how many frames the encoder takes.
func (c config) window() int { return c.SoundPositions * framesPerPosition }

func (c config) activation() setting.Activation { return setting.Activations[c.Activation] }

func readConfig(l *models.Loader) (config, error) {
	c := config{ // transformers' defaults
		Vocabulary: 51865, Bins: 80, Width: 384, SoundPositions: 1500, TextPositions: 448, Activation: "gelu", Tied: true,
		EncoderLayers: 4, EncoderHeads: 6, EncoderFeedWidth: 1536, DecoderLayers: 4, DecoderHeads: 6, DecoderFeedWidth: 1536,
	}
	if err := l.Config(&c); c.Type != "whisper" {
		return c, setting.Refuse(setting.ConfigFile, "model_type", c.Type, "a speech model must be whisper, such as openai/whisper-tiny")
	} else if err != nil {
		return c, err
	}
	for _, class := range c.Classes {
		if class != "WhisperForConditionalGeneration" && class != "WhisperModel" {
			return c, setting.Refuse(setting.ConfigFile, "architectures", class, "it must be WhisperForConditionalGeneration")
		}
	}
	if c.ScaleEmbedding {
		return c, setting.Refuse(setting.ConfigFile, "scale_embedding", true, "")
	}
	if err := cmp.Or(
		setting.CheckActivation("activation_function", c.Activation),
		setting.CheckSize("vocab_size", c.Vocabulary, setting.MaxVocabulary),
		setting.CheckSize("num_mel_bins", c.Bins, maxBins),
		setting.CheckSize("d_model", c.Width, setting.MaxWidth),
		setting.CheckSize("max_source_positions", c.SoundPositions, maxSoundPositions),
		setting.CheckSize("max_target_positions", c.TextPositions, setting.MaxPositions),
		setting.CheckSize("encoder_layers", c.EncoderLayers, setting.MaxLayers),
		setting.CheckSize("decoder_layers", c.DecoderLayers, setting.MaxLayers),
		setting.CheckSize("encoder_ffn_dim", c.EncoderFeedWidth, setting.MaxWidth),
		setting.CheckSize("decoder_ffn_dim", c.DecoderFeedWidth, setting.MaxWidth),
		setting.CheckDivides("encoder_attention_heads", c.EncoderHeads, "d_model", c.Width),
		setting.CheckDivides("decoder_attention_heads", c.DecoderHeads, "d_model", c.Width),
	); err != nil {
		return c, err
	}
	return c, checkPreprocessor(l, c)
}

// checkPreprocessor refuses features other than Whisper's own, which follow from config.json.
func checkPreprocessor(l *models.Loader, c config) error {
	if c.window()*hop%sampleRate != 0 {
		return setting.Refuse(setting.ConfigFile, "max_source_positions", c.SoundPositions, "it must make whole seconds, at 50 to each")
	}
	text, err := l.File(preprocessorFile)
	if errors.Is(err, hub.ErrAbsent) {
		return nil
	} else if err != nil {
		return err
	}
	sizes := struct {
		Bins    int `json:"feature_size"`
		Seconds int `json:"chunk_length"`
	}{c.Bins, c.window() * hop / sampleRate}
	want := sizes
	if err := textfile.DecodeJSON(preprocessorFile, text, &sizes); err != nil {
		return err
	}
	if sizes != want {
		return fmt.Errorf("%s has a feature_size of %d and a chunk_length of %d, and the model takes %d and %d; use the file that was saved with it",
			preprocessorFile, sizes.Bins, sizes.Seconds, want.Bins, want.Seconds)
	}
	return setting.CheckFixed(preprocessorFile, text, setting.Fixed{
		"feature_extractor_type": "WhisperFeatureExtractor",
		"sampling_rate":          float64(sampleRate), "hop_length": float64(hop), "n_fft": float64(frameSize),
		"dither": 0.0, "padding_value": 0.0, "padding_side": "right", "do_normalize": false,
	})
}
