// Package weights loads and saves models and training state as safetensors.
//
// [Load] and [Save] name each variable as nn.Variables does: by its path of
// fields, such as "Blocks.0.Attn.Weight", in which a tag such as `nn:"q_proj"`
// stands for its field's name. [Open] gives the tensors of a file one by one.
// [SaveState] and [LoadState] add whatever else a run needs to go on exactly.
//
// # Memory
//
// A file is mapped, and a variable that no engine has used yet goes from there
// straight to the device, on its first use. So weights are in memory once. Until
// then a file over 8 MiB stays open. It may be removed, or replaced as
// Save replaces it, but writing into it makes that first use fail.
//
// A variable that is made from [tensor.Full] takes no memory until it is used,
// so that is the way to make one that is going to be loaded.
//
// # Several ranks
//
// Once an optimizer with optim.DataParallel or optim.Sharded has a model, every rank
// must call each load and save of it. The file is the same as one process's, so it
// loads on any number of ranks. Rank 0 writes it, and each rank reads it.
//
// # Limits
//
// A header or an index may have 32 MiB, which is room for some 200,000 tensors.
// A tensor may have 16 axes and 2³¹−1 elements. Sizes are checked against the
// file before anything is allocated for them.
//
// Like [tensor.Variable.Load], everything here is for use between calls.
package weights
