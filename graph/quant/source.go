package quant

import "embed"

// Source is this package's code, on which a shader's meaning depends. The linker
// keeps it only in programs that carry kernels in files.
//
//go:embed *.go
var Source embed.FS
