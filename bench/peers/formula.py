"""The formulas for weights and data. bench/formula.go has them too, so all sides start from the same numbers."""

import math

import numpy as np
import numpy.typing as npt

Floats = npt.NDArray[np.float32]

DATA_STREAM = 1 << 16  # the streams below it are the parameters'
BATCHES = 8  # that training goes round
SAMPLE_SIZE = 64  # about how many elements of a result are compared


def hashes(stream: int, count: int) -> npt.NDArray[np.uint32]:
    """Returns the first words of a stream: a counter through MurmurHash3's finaliser."""
    x = np.arange(count, dtype=np.uint32) + np.uint32(stream * 0x9E3779B9 % 2**32)
    for shift, factor in [(16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)]:
        x = (x ^ (x >> np.uint32(shift))) * np.uint32(factor)
    return x


def uniform(stream: int, *shape: int, centre: float = 0, radius: float = 1) -> Floats:
    unit = (hashes(stream, math.prod(shape)) >> 8) / 2**23 - 1
    return (centre + radius * unit).astype(np.float32).reshape(shape)


def classes(stream: int, count: int, *shape: int) -> npt.NDArray[np.int64]:
    """Returns integers below count. Low ones are commoner, so there is something to learn."""
    words = hashes(stream, math.prod(shape)).astype(np.int64)
    return np.reshape(np.minimum((words >> 16) % count, (words & 0xFFFF) % count), shape).astype(np.int64)


def gemm_operands(batch: int, m: int, k: int, n: int, transpose_a: bool, transpose_b: bool) -> tuple[Floats, Floats]:
    """Returns an m×k and a k×n matrix, or batches of them. A transposed one is a view of what is stored."""

    def operand(stream: int, rows: int, columns: int, transposed: bool) -> Floats:
        if transposed:
            return operand(stream, columns, rows, False).swapaxes(-1, -2)
        return uniform(stream, batch, rows, columns) if batch > 1 else uniform(stream, rows, columns)

    return operand(0, m, k, transpose_a), operand(1, k, n, transpose_b)


def sample(result: Floats) -> list[float]:
    """Returns elements from all over a result. An odd stride keeps them out of one column."""
    return [float(x) for x in result.ravel()[:: result.size // SAMPLE_SIZE | 1]]
