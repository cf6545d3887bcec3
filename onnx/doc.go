// Package onnx runs models from ONNX files, and takes their gradients.
//
// [Load] reads a [Model], or fails with a list of all that is not supported in it. A [Session] runs
// one on an engine, fused and captured as any compiled function is. [Model.Forward] makes it a
// part of a function of your own, such as a step that trains its [Trainable] weights, and [Model.Save] writes those back.
package onnx
