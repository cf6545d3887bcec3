package model

// The limits on a file. docs/limits.md states them.
const (
	MaxFile    = 1<<31 - 1 // bytes of a model's own file, as in protobuf, or of any that cannot be mapped
	MaxMemory  = 256 << 20 // bytes that parsing may allocate, beyond the file's size
	MaxNesting = 100       // how deep messages may lie in one another; a subgraph takes three levels
	MaxName    = 4096      // bytes of a name
	MaxFiles   = 8192      // of external data

	maxAxes = 256 // far more than can run, but few enough to print
)

// What is counted against MaxMemory, besides the contents of strings and lists.
const (
	structBytes = 128 // for each message, and once more for the large ones
	stringBytes = 16
)
