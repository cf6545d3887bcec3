package vision

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"math"
	"slices"
	"strings"

	"golang.org/x/image/draw"

	"github.com/reprise/reprise/internal/textfile"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/internal/setting"
)

const preprocessorFile = "preprocessor_config.json"

// The image processors, by the start of their classes' names.
const (
	convNextProcessor = "ConvNext"
	vitProcessor      = "ViT"
)

// processorSuffixes are the ends of those names, in one version of transformers or another.
var processorSuffixes = []string{"ImageProcessor", "ImageProcessorFast", "ImageProcessorPil", "FeatureExtractor"}

// Pillow's numbers for its filters.
const (
	bilinear = 2
	bicubic  = 3
)

var filters = map[int]*draw.Kernel{bilinear: draw.BiLinear, bicubic: draw.CatmullRom}

// convNextWarpsFrom is the size from which ConvNext's processor stretches a picture to a square, and crops nothing.
const convNextWarpsFrom = 384

type preprocessorConfig struct {
	Size      extent     `json:"size"`
	Filter    int        `json:"resample"`
	CropShare float64    `json:"crop_pct"`
	Crop      bool       `json:"do_center_crop"`
	CropSize  extent     `json:"crop_size"`
	Rescale   bool       `json:"do_rescale"`
	Factor    float64    `json:"rescale_factor"`
	Normalize bool       `json:"do_normalize"`
	Mean      perChannel `json:"image_mean"`
	Deviation perChannel `json:"image_std"`
}

// perChannel is a list of numbers, or one number for all the channels.
type perChannel []float64

func (p *perChannel) UnmarshalJSON(text []byte) error {
	var all float64
	switch {
	case string(text) == "null":
		return nil
	case json.Unmarshal(text, &all) == nil:
		*p = slices.Repeat(perChannel{all}, channels)
		return nil
	}
	return json.Unmarshal(text, (*[]float64)(p))
}

// readPreprocessor reads a model's preprocessor_config.json, which is for some processor unless it names another.
func readPreprocessor(l *models.Loader, processor string) (*preprocessor, error) {
	text, err := l.File(preprocessorFile)
	if err != nil {
		return nil, errors.Join(err, errors.New("save the model's image processor beside it, with its save_pretrained"))
	}
	if processor, err = processorIn(text, processor); err != nil {
		return nil, err
	}
	c := preprocessorConfig{ // transformers' defaults
		Size: square(224), Filter: bilinear, CropShare: 0.875, Rescale: true, Factor: 1.0 / 255,
		Normalize: true, Mean: perChannel{0.5, 0.5, 0.5}, Deviation: perChannel{0.5, 0.5, 0.5},
	}
	if processor == convNextProcessor {
		c.Size, c.Filter = square(384), bicubic
	}
	if err := textfile.DecodeJSON(preprocessorFile, text, &c); err != nil {
		return nil, err
	}
	p := &preprocessor{filter: filters[c.Filter]}
	if p.filter == nil {
		return nil, setting.Refuse(preprocessorFile, "resample", c.Filter, "it must be 2, for bilinear, or 3, for bicubic")
	}
	return p, cmp.Or(
		setting.CheckFixed(preprocessorFile, text, setting.Fixed{"do_resize": true, "do_pad": false}),
		c.setSizes(p, processor),
		c.setLevels(p),
	)
}

// processorIn returns the processor that a file names, or else the usual one.
func processorIn(text []byte, usual string) (string, error) {
	var names struct {
		Class  string `json:"image_processor_type"`
		Former string `json:"feature_extractor_type"`
	}
	if err := textfile.DecodeJSON(preprocessorFile, text, &names); err != nil {
		return "", err
	}
	class := cmp.Or(names.Class, names.Former, usual+processorSuffixes[0])
	for _, processor := range []string{convNextProcessor, vitProcessor} {
		if suffix, ok := strings.CutPrefix(class, processor); ok && slices.Contains(processorSuffixes, suffix) {
			return processor, nil
		}
	}
	return "", setting.Refuse(preprocessorFile, "image_processor_type", class, "it must be ConvNextImageProcessor or ViTImageProcessor")
}

func (c *preprocessorConfig) setSizes(p *preprocessor, processor string) error {
	if err := c.Size.check(preprocessorFile, "size", image.Pt(maxSide, maxSide)); err != nil {
		return err
	}
	p.resized, p.size = c.Size.Point, c.Size.Point
	switch {
	case processor == vitProcessor && c.Size.edge && !c.Crop:
		return setting.Refuse(preprocessorFile, "size", "shortest_edge", "without do_center_crop, pictures would differ in shape")
	case processor == vitProcessor:
		p.keepShape = c.Size.edge
	case !c.Size.edge && !c.Size.number:
		return setting.Refuse(preprocessorFile, "size", spell(c.Size.Point), "ConvNext's processor takes a shortest_edge")
	case c.Size.X < convNextWarpsFrom:
		if !(c.CropShare >= 0.1 && c.CropShare <= 1) {
			return fmt.Errorf("%s: crop_pct is %v, and must be from 0.1 to 1", preprocessorFile, c.CropShare)
		}
		edge := int(float64(c.Size.X) / c.CropShare)
		p.resized, p.keepShape = image.Pt(edge, edge), true
	}
	p.window = p.size
	if !c.Crop {
		return nil
	}
	if p.size = c.CropSize.Point; processor == vitProcessor {
		p.window = p.size // it crops only once
	}
	return c.CropSize.check(preprocessorFile, "crop_size", c.Size.Point)
}

func (c *preprocessorConfig) setLevels(p *preprocessor) error {
	if !c.Rescale {
		c.Factor = 1
	}
	if !c.Normalize {
		c.Mean, c.Deviation = perChannel{0, 0, 0}, perChannel{1, 1, 1}
	}
	if len(c.Mean) != channels || len(c.Deviation) != channels {
		return fmt.Errorf("%s: image_mean has %d numbers and image_std has %d; each must have %d", preprocessorFile, len(c.Mean), len(c.Deviation), channels)
	}
	for channel := range p.levels {
		for level := range p.levels[channel] {
			value := (float32(float64(level)*c.Factor) - float32(c.Mean[channel])) / float32(c.Deviation[channel])
			if !(math.Abs(float64(value)) <= math.MaxFloat32) {
				return fmt.Errorf("%s: rescale_factor %v, image_mean %v and image_std %v make pixels that are not finite", preprocessorFile, c.Factor, c.Mean, c.Deviation)
			}
			p.levels[channel][level] = value
		}
	}
	return nil
}
