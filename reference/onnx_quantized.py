"""Records onnxruntime's answers for its own quantised ops, and for sizes that ONNX's cases leave out.

It needs onnx==1.21.0 and onnxruntime 1.24, and writes onnx/testdata/recorded_quantized.json.gz.
Without VNNI, onnxruntime's sums of uint8 times int8 can saturate, so those int8s have 7 bits.
"""

from functools import partial
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from onnx_cases import Array, Cases

cases = Cases("quantized")
noise, contrib = cases.noise, cases.add
standard = partial(cases.add, domain="")
u8 = partial(np.array, dtype=np.uint8)
i8 = partial(np.array, dtype=np.int8)


def integers(dtype: DTypeLike, low: int, high: int, *shape: int) -> Array:
    """Returns integers from low to high."""
    return np.asarray(cases.rng.integers(low, high + 1, shape)).astype(dtype)


unsigned = partial(integers, np.uint8, 0, 255)
signed = partial(integers, np.int8, -64, 63)


def scales(*shape: int, near: float = 0.02) -> Array:
    """Returns scales that need all of float32's bits."""
    return np.asarray(cases.rng.uniform(0.5 * near, 1.5 * near, shape), np.float32)


def linear() -> None:
    """Records rounding, its inverse, and arithmetic between them."""
    x = noise(2, 3, 5)
    contrib("axis", "QuantizeLinear", [x, scales(3, near=0.005), signed(3)], axis=1)
    contrib("tensor", "DequantizeLinear", [unsigned(2, 3), scales(), unsigned()])
    standard("ties", "QuantizeLinear", [x, np.array(1 / 16, np.float32), i8(3)], stored=[1, 2])
    standard("last_block_short", "QuantizeLinear", [x, scales(2, 3, 3), unsigned(2, 3, 3)], axis=-1, block_size=2)
    standard("bias", "DequantizeLinear", [integers(np.int32, -(10**6), 10**6, 4), scales(4)], axis=0)
    for dtype, low in ((ml_dtypes.int4, -8), (ml_dtypes.uint4, 0)):
        nibbles = partial(integers, dtype, low, low + 15)
        blocked = [nibbles(5, 3), scales(3, 3), nibbles(3, 3)]
        standard(dtype.__name__, "DequantizeLinear", blocked, stored=[0, 1, 2], axis=0, block_size=2)
    standard("zeros", "DynamicQuantizeLinear", [0 * x], outputs=[0, 1, 2])
    for op in ("QLinearAdd", "QLinearMul"):
        contrib("uint8", op, [unsigned(3, 8), scales(), u8(120), unsigned(8), scales(), u8(99), scales(), u8(130)])
        contrib("int8", op, [signed(3, 8), scales(), i8(0), signed(3, 1), scales(), i8(-5), scales(near=0.005), i8(9)])
    for last in (0, 1):
        pooled = [unsigned(2, 3, 4, 5), scales(), u8(120), scales(near=0.005), u8(100)]
        contrib(f"channels_last_{last}", "QLinearGlobalAveragePool", pooled, channels_last=last)


def matmuls() -> None:
    """Records matmuls of bytes, with the right operand both stored and given."""
    for how, keep in (("stored", True), ("given", False)):
        b, b3 = ([1], [3]) if keep else ([], [])
        standard(f"columns_{how}", "MatMulInteger", [unsigned(2, 3, 40), unsigned(40, 5), u8(7), unsigned(5)], stored=b)
        standard(f"vector_{how}", "MatMulInteger", [signed(300), signed(300, 2)], stored=b)
        quantized = [unsigned(3, 64), scales(), u8(120), signed(64, 5), scales(5), signed(5), scales(near=0.1), u8(99)]
        standard(f"saturates_{how}", "QLinearMatMul", quantized, stored=b3)
        contrib(
            how, "DynamicQuantizeMatMul", [noise(2, 3, 33), signed(33, 4), scales(4), signed(4), noise(4)], stored=b
        )
        to_float = [unsigned(3, 32), signed(32, 4), scales(), scales(4), u8(100), None, noise(4)]
        contrib(how, "MatMulIntegerToFloat", to_float, stored=b)
        gemm = [
            unsigned(35, 3),
            scales(),
            u8(120),
            signed(4, 35),
            scales(4),
            signed(4),
            integers(np.int32, -999, 999, 4),
        ]
        contrib(f"floats_{how}", "QGemm", gemm, stored=b3, transA=1, transB=1, alpha=0.75)
        contrib(f"bytes_{how}", "QGemm", [*gemm, scales(near=0.2), u8(128)], stored=b3, transA=1, transB=1)
    standard("batches", "MatMulInteger", [unsigned(2, 1, 2, 259), unsigned(3, 259, 2), u8(1), u8(2)])


def convolutions() -> None:
    """Records convolutions of bytes, some of whose sums are too large for float32."""
    large = partial(integers, np.uint8, 252, 255)
    standard("deep", "ConvInteger", [large(1, 130, 3, 4), large(4, 65, 3, 3), u8(1)], group=2, pads=[1, 0, 1, 1])
    standard("wide", "ConvInteger", [large(2, 2, 304), large(2, 2, 301), None, u8(1)], strides=[2])
    x, w, bias = unsigned(1, 4, 5, 5), signed(6, 2, 3, 3), integers(np.int32, -9999, 9999, 6)
    inputs = [x, scales(), u8(120), w, scales(6), i8([0] * 6), scales(near=0.08), u8(99), bias]
    standard("by_channel", "QLinearConv", inputs, stored=range(1, 9), group=2, auto_pad="SAME_UPPER", strides=[2, 2])


def blocks() -> None:
    """Records the ops whose weights have a scale for each block."""
    for bits, block, k in ((4, 32, 96), (4, 64, 150), (4, 16, 48), (8, 32, 96), (2, 16, 48)):
        sizes: dict[str, Any] = {"K": k, "N": 3, "bits": bits, "block_size": block}
        x, b, wide, zeros = (
            noise(2, 2, k),
            unsigned(3, 3, block * bits // 8),
            scales(3, 3),
            unsigned(3, -(-3 * bits // 8)),
        )
        half, name = wide.astype(np.float16), f"{bits}_bits_by_{block}"
        contrib(name, "MatMulNBits", [x, b, wide, zeros, None, noise(3)], stored=[1, 2, 3, 5], **sizes)
        if block == 32:
            tiny = (wide / 2**12).astype(ml_dtypes.bfloat16).astype(np.float32)
            contrib(f"{name}_bfloat16_scales", "MatMulNBits", [x * 2**12, b, tiny], stored=[1, 2], **sizes)
            contrib(f"{name}_given", "MatMulNBits", [x, b, wide.ravel()], **sizes)
        if block >= 32:
            contrib(
                f"{name}_float16_scales", "MatMulNBits", [x, b, half.astype(np.float32), zeros], stored=[1, 2], **sizes
            )
        if block == 64:
            contrib(f"{name}_float16", "MatMulNBits", [x.astype(np.float16), b, half], stored=[1, 2], **sizes)
            contrib(f"{name}_float_zeros", "MatMulNBits", [x, b, wide, noise(3, 3) + 8], stored=[1, 2, 3], **sizes)

    gather = partial(contrib, op="GatherBlockQuantized", block_size=16)
    indices = np.array([[2, -1], [0, 2]])
    for dtype, low in ((ml_dtypes.int4, -8), (ml_dtypes.uint4, 0)):
        nibbles, name = partial(integers, dtype, low, low + 15), dtype.__name__
        gather(name, inputs=[nibbles(4, 48), indices, scales(4, 3)], stored=[0, 2])
        odd = [nibbles(3, 35), indices, scales(3, 3), nibbles(3, 3)]
        gather(f"{name}_odd", inputs=odd, stored=[0, 2, 3])
        gather(f"{name}_across_blocks", inputs=[odd[0], indices * 11, *odd[2:]], stored=[0, 2, 3], gather_axis=1)
    for bits in (4, 8):
        table = [unsigned(4, 8 * bits), indices, scales(4, 4)]
        gather(f"{bits}_bits", inputs=table, stored=[0, 2], bits=bits)
        gather(f"{bits}_bits_zeros", inputs=[*table, unsigned(4, bits // 2)], stored=[0, 2, 3], bits=bits)


if __name__ == "__main__":
    linear()
    matmuls()
    convolutions()
    blocks()
    cases.write()
