"""Records onnxruntime's answers for its own layers, and for settings of ONNX's that its cases leave out.

It needs onnx==1.21.0 and onnxruntime 1.24, and writes onnx/testdata/recorded_layers.json.gz.
"""

from functools import partial
from typing import Any

import numpy as np

from onnx_cases import Array, Cases

cases = Cases("layers")
noise, contrib = cases.noise, cases.add
standard = partial(cases.add, domain="")


def ints(*values: object) -> Array:
    """Returns int32, with an element or a row for each argument."""
    return np.array(values, np.int32)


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
        ceil(kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1])
    standard("cubic", "GlobalLpPool", [x], p=3)


def norms() -> None:
    """Records the norms."""
    x = noise(2, 3, 8)
    standard("by_row", "LayerNormalization", [x, noise(3, 8), noise(2, 1, 8)])
    standard("plain", "SimplifiedLayerNormalization", [x, noise(8)], outputs=[0], epsilon=0.01)
    standard("by_channel", "GroupNormalization", [noise(2, 4, 3), noise(4), noise(4)], num_groups=2)
    standard("signed", "LpNormalization", [x], p=1, axis=1)
    skip = [x, noise(3, 8), noise(8), noise(8), noise(8)]
    contrib("all", "SkipLayerNormalization", skip, outputs=[0, 3], epsilon=0.01)
    contrib("least", "SkipLayerNormalization", [x, noise(2, 3, 8), noise(8)])
    contrib("all", "SkipSimplifiedLayerNormalization", skip[:4], outputs=[0, 3])
    contrib("half", "SkipSimplifiedLayerNormalization", [a.astype(np.float16) for a in skip[:3]])
    ids, marks = ints([4, 0, 2], [1, 1, 3]), ints([1, 1, 1], [1, 0, 0])
    words, places, norm = noise(5, 8), noise(4, 8), [noise(8), noise(8)]
    embed = [ids, marks, words, places, noise(2, 8), *norm, marks]
    contrib("masked", "EmbedLayerNormalization", embed, outputs=[0, 1, 2], stored=[2, 3, 4])
    placed = [ids, None, words, places, None, *norm, None, ints([3, 1, 0])]
    contrib("placed", "EmbedLayerNormalization", placed, outputs=[0, 1])


def recurrent() -> None:
    """Records RNN, GRU and LSTM. Those that are long take more steps than are unrolled."""

    def layer(name: str, op: str, steps: int, lengths: Array | None, direction: str, **attributes: object) -> None:
        gates, n = {"RNN": 1, "GRU": 3, "LSTM": 4}[op], 2 if direction == "bidirectional" else 1
        inputs = [noise(steps, 2, 2), noise(n, gates * 3, 2), noise(n, gates * 3, 3) / 2, noise(n, gates * 6)]
        state = [noise(n, 2, 3), noise(n, 2, 3), noise(n, 9)] if op == "LSTM" else [noise(n, 2, 3)]
        settings: dict[str, Any] = {"hidden_size": 3, "direction": direction, **attributes}
        stored = [1, 2, 3] if lengths is None else [1]
        outputs = range(3 if op == "LSTM" else 2)
        standard(name, op, [*inputs, lengths, *state], outputs=outputs, stored=stored, **settings)

    for op in ("RNN", "GRU", "LSTM"):
        layer("padded", op, 4, ints(2, 4), "bidirectional", clip=0.75)
        layer("empty", op, 3, ints(0, 2), "forward")
    layer("long", "LSTM", 70, None, "bidirectional")
    layer("long", "GRU", 40, ints(35, 7), "reverse", linear_before_reset=1)
    layer("coupled", "LSTM", 3, None, "forward", input_forget=1)
    functions = ["HardSigmoid", "LeakyRelu", "Softsign", "Sigmoid", "ScaledTanh", "Elu"]
    parameters = {"activation_alpha": [0.3, 0.1, 1.5, 0.7], "activation_beta": [0.4, 0.6]}
    layer("functions", "LSTM", 3, None, "bidirectional", activations=functions, **parameters)
    parameters = {"activation_alpha": [0.25, 0.5], "activation_beta": [0.1]}
    functions = ["Affine", "Softplus", "Relu", "ThresholdedRelu"]
    layer("functions", "GRU", 3, None, "bidirectional", activations=functions, **parameters)


def attention() -> None:
    """Records Attention and MultiHeadAttention, with 2 sequences, 2 heads of 4, and 3 new tokens."""
    projected = [noise(2, 3, 5), noise(5, 24), noise(24)]
    masks = {
        "ends": ints(2, 0),
        "starts": ints(3, 2, 1, 0),
        "keys": ints([1, 1, 0], [0, 1, 1]),
        "queries": (noise(2, 3, 3) > -0.5).astype(np.int32) | np.eye(3, dtype=np.int32),
    }
    for name, mask in masks.items():  # with no key kept, the penalty would round the scores away
        contrib(name, "Attention", [*projected, mask], num_heads=2, stored=[1, 2], mask_filter_value=-8.0)
    past = [*projected, ints([0, 1, 1, 1, 1], [1, 1, 1, 0, 1]), noise(2, 2, 2, 2, 4)]
    contrib("past", "Attention", past, outputs=[0, 1], num_heads=2, unidirectional=1)
    uneven = [*projected, None, None, noise(1, 2, 3, 3)]
    contrib("uneven", "Attention", uneven, num_heads=2, qkv_hidden_sizes=[6, 6, 12], scale=0.75)

    q, kept = noise(2, 3, 8), ints([1, 1, 0, 1, 1], [0, 1, 1, 1, 0])
    cross = [q, noise(2, 5, 8), noise(2, 5, 6), noise(22), kept, noise(2, 1, 3, 5)]
    contrib("cross", "MultiHeadAttention", cross, num_heads=2)
    contrib("cached", "MultiHeadAttention", [q, noise(2, 2, 5, 4), noise(2, 2, 5, 4), noise(24)], num_heads=2)
    own = [q, noise(2, 3, 8), noise(2, 3, 8), noise(24), None, None, noise(2, 2, 2, 4), noise(2, 2, 2, 4)]
    contrib("past", "MultiHeadAttention", own, outputs=[0, 1, 2], num_heads=2, unidirectional=1)


def grouped() -> None:
    """Records GroupQueryAttention, with 4 heads that share 2."""

    def case(
        name: str,
        steps: int,
        past: int | None,
        lengths: list[int],
        *more: Array | None,
        width: int = 8,
        packed: bool = False,
        **attributes: object,
    ) -> None:
        n = len(lengths)
        qkv = [noise(n, steps, heads * width) for heads in (4, 2, 2)]
        fresh: list[Array | None] = [np.concatenate(qkv, -1), None, None] if packed else [*qkv]
        cache = [None if past is None else noise(n, 2, past, width) for _ in range(2)]
        inputs = [*fresh, *cache, ints(*lengths) - 1, np.array(max(lengths), np.int32), *more]
        settings: dict[str, Any] = {"num_heads": 4, "kv_num_heads": 2, **attributes}
        contrib(name, "GroupQueryAttention", inputs, outputs=[0, 1, 2], **settings)

    tables = [noise(8, 8), noise(8, 8)]
    case("prompt", 3, None, [3, 3], scale=0.5)
    case("token", 1, 3, [4, 2], *tables, width=16, do_rotary=1)
    case("buffer", 2, 6, [4], *tables, width=32, packed=True, do_rotary=1, rotary_interleaved=1)
    case("window", 3, 2, [5], local_window_size=2, softcap=0.5)
    case("biased", 1, 3, [4], *tables, np.array([[6]]), noise(1, 1, 1, 4), width=16, do_rotary=1, softcap=0.5)
    case("sinks", 2, 3, [5], None, None, None, None, noise(4), local_window_size=3)
    case("smooth", 3, 5, [3], smooth_softmax=1)


def fused() -> None:
    """Records the smaller ops."""
    x = noise(2, 3, 8) * 4
    contrib("plain", "Gelu", [x])
    contrib("plain", "BiasGelu", [x, noise(8)])
    contrib("biased", "FastGelu", [x, noise(8)])
    contrib("plain", "QuickGelu", [x])
    contrib("silu", "QuickGelu", [x], alpha=1.0)
    contrib("scaled", "FusedMatMul", [noise(2, 4, 3), noise(5, 4)], transA=1, transB=1, alpha=0.25)
    batches = [noise(4, 2, 3, 5), noise(2, 2, 3, 5)]
    contrib("batches", "FusedMatMul", batches, transBatchA=1, transBatchB=1, transB=1)
    conv = [noise(1, 2, 4, 4), noise(2, 2, 3, 3), noise(2)]
    contrib("residual", "FusedConv", [*conv, noise(1, 2, 4, 4)], pads=[1] * 4, activation="Relu")
    for name, parameters in {"Clip": [-0.5, 0.25], "HardSigmoid": [0.3, 0.4], "LeakyRelu": [0.2]}.items():
        contrib(name, "FusedConv", conv, activation=name, activation_params=parameters)
    positions = np.array([[4, 0, 2], [1, 2, 3]])
    contrib("offset", "RotaryEmbedding", [x, np.array([2]), noise(6, 2), noise(6, 2)])
    contrib("heads", "RotaryEmbedding", [noise(2, 2, 3, 4), positions, noise(6, 2), noise(6, 2)], interleaved=1)
    contrib("part", "RotaryEmbedding", [x, positions, noise(6, 1), noise(6, 1)], num_heads=2, rotary_embedding_dim=2)


def odd_sizes() -> None:
    """Records ops on images whose sizes do not divide evenly."""
    x = noise(2, 2, 5, 7)
    # The last element of each window of 2 by 2.
    places = np.arange(x.size).reshape(x.shape)[:, :, 1:4:2, 1:6:2]
    for name, indices in {"last": places, "first": places - 8}.items():
        unpool = [noise(*places.shape), np.ascontiguousarray(indices), np.array(x.shape)]
        standard(name, "MaxUnpool", unpool, kernel_shape=[2, 2], strides=[2, 2])
    for opset, scale in ((20, 1.5), (18, 0.7)):
        resize = partial(standard, f"corners_{opset}", "Resize", [x, None, np.array([1, 1, scale, scale], np.float32)])
        resize(opset=opset, mode="linear", coordinate_transformation_mode="align_corners")
    standard("by_group", "GroupNormalization", [noise(2, 6, 3), noise(2), noise(2)], opset=18, num_groups=2)


if __name__ == "__main__":
    for record in (windows, norms, recurrent, attention, grouped, fused, odd_sizes):
        record()
    cases.write()
