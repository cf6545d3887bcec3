"""Records onnxruntime's answers for its own layers, and for settings of ONNX's that its cases leave out.

It needs onnx==1.21.0 and onnxruntime 1.24, and writes onnx/testdata/recorded_layers.json.gz.
"""

from functools import partial

import numpy as np
from onnx_cases import Cases

cases = Cases("layers")
noise, contrib = cases.noise, cases.add
standard = partial(cases.add, domain="")


def windows() -> None:
    """Records convolutions and pools."""
    x, cube = noise(2, 4, 5, 6), noise(1, 2, 3, 4, 3)
    standard("same", "Conv", [x, noise(2, 2, 2, 3), noise(2)], auto_pad="SAME_UPPER", strides=[2, 2], group=2)
    standard("uneven", "Conv", [cube, noise(2, 2, 2, 2, 2)], pads=[1, 0, 2, 0, 1, 1], dilations=[1, 2, 1])
    transposed = [noise(1, 4, 3, 2), noise(4, 1, 3, 3), noise(2)]
    standard("uneven", "ConvTranspose", transposed, pads=[2, 0, 1, 1], strides=[2, 3], output_padding=[1, 2], group=2)
    standard("lower", "ConvTranspose", transposed, auto_pad="SAME_LOWER", strides=[2, 2], group=2)
    standard("shape", "ConvTranspose", transposed, output_shape=[4, 4], strides=[2, 2], group=2)
    standard("cube", "ConvTranspose", [cube, noise(2, 1, 2, 3, 2)], strides=[2, 2, 1], pads=[0, 1, 0, 1, 1, 0])
    standard("indices", "MaxPool", [x], outputs=[0, 1], kernel_shape=[2, 3], strides=[2, 2], ceil_mode=1)
    standard("columns", "MaxPool", [cube], outputs=[0, 1], kernel_shape=[2, 2, 2], pads=[1] * 6, storage_order=1)
    standard("int8", "MaxPool", [(x * 50 - 60).astype(np.int8)], kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for count in (0, 1):
        ceil = partial(standard, f"ceil_{count}", "AveragePool", [x], ceil_mode=1, count_include_pad=count)
        ceil(kernel_shape=[3, 3], strides=[3, 2], pads=[1, 1, 1, 1])
    standard("cubic", "GlobalLpPool", [x], p=3)


def norms() -> None:
    """Records the norms."""
    x = noise(2, 3, 8)
    standard("by_row", "LayerNormalization", [x, noise(3, 8), noise(2, 1, 8)])
    standard("plain", "SimplifiedLayerNormalization", [x, noise(8)], outputs=[0], epsilon=0.01)
    standard("by_channel", "GroupNormalization", [noise(2, 4, 3), noise(4), noise(4)], num_groups=2)
    standard("signed", "LpNormalization", [x], p=1, axis=1)


if __name__ == "__main__":
    windows()
    norms()
    cases.write()
