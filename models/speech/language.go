package speech

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/reprise/reprise/models/internal/setting"
)

// english is the language of a model that is not multilingual.
const english = "en"

func languageToken(code string) string { return "<|" + code + "|>" }

// languageCode returns the model's code for a language that is given by its code, its English
// name, its token or a locale. For none it returns none, unless the model has only one.
func (g *generationConfig) languageCode(language string) (string, error) {
	code := strings.ToLower(strings.Trim(language, "<|> "))
	code, _, _ = strings.Cut(strings.ReplaceAll(code, "_", "-"), "-")
	code = cmp.Or(languageNames[code], code)
	_, known := g.Languages[languageToken(code)]
	switch {
	case !g.Multilingual && (language == "" || code == english):
		return english, nil
	case !g.Multilingual:
		return "", fmt.Errorf("the model knows only English, not %.40q; use a multilingual one, such as openai/whisper-base", language)
	case language == "" || known:
		return code, nil
	}
	var codes []string
	for _, token := range slices.Sorted(maps.Keys(g.Languages)) {
		codes = append(codes, strings.Trim(token, "<|>"))
	}
	return "", fmt.Errorf("the model has no language %.40q; give %s", language, setting.OneOf(codes))
}

// likeliestLanguage returns the code of a language, given the logits that follow the start token.
func (g *generationConfig) likeliestLanguage(logits []float32) string {
	ids := slices.Sorted(maps.Values(g.Languages))
	return keyOf(g.Languages, slices.MaxFunc(ids, func(a, b int32) int { return cmp.Compare(logits[a], logits[b]) }))
}

// languageNames has Whisper's codes by the names that a fine-tuned model's settings use.
var languageNames = map[string]string{
	"afrikaans": "af", "albanian": "sq", "amharic": "am", "arabic": "ar", "armenian": "hy", "assamese": "as",
	"azerbaijani": "az", "bashkir": "ba", "basque": "eu", "belarusian": "be", "bengali": "bn", "bosnian": "bs",
	"breton": "br", "bulgarian": "bg", "burmese": "my", "cantonese": "yue", "castilian": "es", "catalan": "ca",
	"chinese": "zh", "croatian": "hr", "czech": "cs", "danish": "da", "dutch": "nl", "english": "en",
	"estonian": "et", "faroese": "fo", "finnish": "fi", "flemish": "nl", "french": "fr", "galician": "gl",
	"georgian": "ka", "german": "de", "greek": "el", "gujarati": "gu", "haitian": "ht", "haitian creole": "ht",
	"hausa": "ha", "hawaiian": "haw", "hebrew": "he", "hindi": "hi", "hungarian": "hu", "icelandic": "is",
	"indonesian": "id", "italian": "it", "japanese": "ja", "javanese": "jw", "kannada": "kn", "kazakh": "kk",
	"khmer": "km", "korean": "ko", "lao": "lo", "latin": "la", "latvian": "lv", "letzeburgesch": "lb",
	"lingala": "ln", "lithuanian": "lt", "luxembourgish": "lb", "macedonian": "mk", "malagasy": "mg", "malay": "ms",
	"malayalam": "ml", "maltese": "mt", "mandarin": "zh", "maori": "mi", "marathi": "mr", "moldavian": "ro",
	"moldovan": "ro", "mongolian": "mn", "myanmar": "my", "nepali": "ne", "norwegian": "no", "nynorsk": "nn",
	"occitan": "oc", "panjabi": "pa", "pashto": "ps", "persian": "fa", "polish": "pl", "portuguese": "pt",
	"punjabi": "pa", "pushto": "ps", "romanian": "ro", "russian": "ru", "sanskrit": "sa", "serbian": "sr",
	"shona": "sn", "sindhi": "sd", "sinhala": "si", "sinhalese": "si", "slovak": "sk", "slovenian": "sl",
	"somali": "so", "spanish": "es", "sundanese": "su", "swahili": "sw", "swedish": "sv", "tagalog": "tl",
	"tajik": "tg", "tamil": "ta", "tatar": "tt", "telugu": "te", "thai": "th", "tibetan": "bo",
	"turkish": "tr", "turkmen": "tk", "ukrainian": "uk", "urdu": "ur", "uzbek": "uz", "valencian": "ca",
	"vietnamese": "vi", "welsh": "cy", "yiddish": "yi", "yoruba": "yo",
}
