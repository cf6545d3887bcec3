// Package finetune trains a low-rank adapter for a language model, on texts or
// chats, or a classifier on labelled texts, in a run that can be stopped and resumed.
//
// A run lives in a folder, which has the adapter as package lora and PEFT load
// it, and the state of the training. [Open] starts the run or resumes it, and
// [Run.Train] takes it to its end. On one device, a run that was stopped ends with
// the same bits as one that was not. [OpenClassifier] is Open for a classifier.
//
// The model's weights stay frozen in their stored precision, and only as many of its
// blocks are recomputed as the device's memory demands. Batches are padded to a few
// lengths, so a whole run compiles only a few plans.
package finetune
