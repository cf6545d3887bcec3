// Package nn has layers and losses, and finds the variables of a model.
//
// A model is a plain struct. [Params] and [Variables] walk its exported fields,
// so there is nothing to register and no interface to implement.
//
// Layers are plain structs too, with PyTorch's layouts, initialisation and
// defaults. A constructor draws new weights; a loader may fill the fields
// itself instead. A Bias may be nil, and a setting left at zero has its default.
// What has no weights, such as [Dropout] or [MaxPool2D], is a function.
// For weights that are computed, [Conv], [LayerNormalize] and their like are the
// layers as functions of tensors.
//
// A layer's result has its input's type. Weights of another type, such as
// bfloat16, are converted as they are read, and stay as they are in memory.
//
// Like the ops of package tensor, everything here panics with a
// [*tensor.Error] when it is used wrongly, and has gradients to any order.
package nn
