// Package vision classifies pictures with pretrained ResNets and Vision Transformers.
//
// [Load] reads a model in transformers' layout, and a [Classifier] gives its labels for
// JPEG, PNG and WebP files, or for any [image.Image]. To train a model, load it with
// [models.Trainable] and call [Model.Preprocess] and [Model.Forward] in a step of your own.
//
// The manual is docs/vision.md.
package vision
