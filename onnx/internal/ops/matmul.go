package ops

import "github.com/reprise/reprise/tensor"

func init() { register(binaryRow("MatMul", 1, (*tensor.Tensor).MatMul)) }
