"""Computes with PyTorch what each op of package tensor should give, and its first two derivatives.

A case is an op's Go name, PyTorch's way to compute it, and the arguments in Go's order. The Go
test calls the op by that name, so adding a case takes one line here and none there.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

import fixtures

Op = Callable[..., Any]
Argument: TypeAlias = Tensor | torch.dtype | bool | int | float | str

INF, NAN = math.inf, math.nan
HALVES = (torch.float16, torch.bfloat16)
INTEGERS = (torch.int32, torch.int64, torch.uint8)
NUMBERS = (torch.float32, *HALVES, *INTEGERS)
TYPES = (*NUMBERS, torch.bool)

# The gradient that a result is given, and then the one that its gradient is. Every float type holds them.
WEIGHTS = torch.tensor([1, -0.5, 0.75, 2, -1.25, 0.25, 1.5, -2, 0.5, -0.75, 1.25], dtype=torch.float64)

expected: dict[str, Tensor] = {}
names: set[str] = set()


def noise(*shape: int, dtype: torch.dtype = torch.float32, seed: int = 0) -> Tensor:
    """Returns arbitrary values. Floats are in (-2, 2) and not 0; integers use all their bits."""
    source = torch.Generator().manual_seed(seed)
    if dtype.is_floating_point:
        return ((torch.randint(-64, 64, shape, generator=source) + 0.5) / 32).to(dtype)
    if dtype == torch.bool:
        return torch.randint(2, shape, generator=source).bool()
    return torch.randint(torch.iinfo(dtype).min, torch.iinfo(dtype).max, shape, generator=source, dtype=dtype)


def floats(*values: float | list[float]) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)


def ints(*values: int | list[int], dtype: torch.dtype = torch.int32) -> Tensor:
    return torch.tensor(values, dtype=dtype)


def weights(like: Tensor, start: int) -> Tensor:
    return WEIGHTS[(torch.arange(like.numel()) + start) % len(WEIGHTS)].reshape(like.shape)


def gradients(of: Sequence[Tensor], seeds: Sequence[Tensor], by: Sequence[Tensor]) -> Sequence[Tensor]:
    loss = sum((t * seed).sum() for t, seed in zip(of, seeds, strict=True))
    nothing = torch.zeros((), requires_grad=True)
    return list(torch.autograd.grad(loss + nothing, by, create_graph=True, materialize_grads=True))


def describe(arg: Argument) -> str:
    if isinstance(arg, Tensor):
        return fixtures.DTYPES[arg.dtype] + str(list(arg.shape)).replace(" ", "")
    return fixtures.DTYPES[arg] if isinstance(arg, torch.dtype) else str(arg)


def stand_in(arg: Argument) -> Tensor:
    """Returns the tensor that an argument is stored as."""
    if isinstance(arg, str):
        return ints(*arg.encode(), dtype=torch.uint8)
    return torch.empty(0, dtype=arg) if isinstance(arg, torch.dtype) else torch.as_tensor(arg)


def case(op: str, fn: Op, *args: Argument, order: int = 2, dtype: torch.dtype | None = None) -> None:
    """Records fn's results and its derivatives up to an order, all computed in float64.

    A float result is then rounded to dtype, by default that of the float arguments.
    """
    name = f"{op}({','.join(map(describe, args))})"
    while name in names:
        name += "'"
    names.add(name)

    def record(kind: str, tensors: Sequence[Tensor], types: Sequence[torch.dtype]) -> None:
        for i, (t, to) in enumerate(zip(tensors, types, strict=True)):
            expected[f"{name}/{kind}{i}"] = t.to(to) if t.is_floating_point() else t

    for i, arg in enumerate(args):
        expected[f"{name}/arg{i}"] = stand_in(arg)
    places = [i for i, arg in enumerate(args) if isinstance(arg, Tensor) and arg.is_floating_point()]
    wide: list[Any] = list(args)
    types = [wide[i].dtype for i in places]
    for i in places:
        wide[i] = wide[i].double().requires_grad_()
    inputs = [wide[i] for i in places]
    dtype = dtype or (types[0] if types else torch.float32)

    result = fn(*wide)
    results = [result] if isinstance(result, Tensor) else list(result)
    record("out", results, [dtype] * len(results))
    results = [t for t in results if t.is_floating_point()]
    if order == 0 or not results or not inputs:
        return
    seeds = [weights(t, i).requires_grad_() for i, t in enumerate(results)]
    record("seed", seeds, [dtype] * len(seeds))
    first = gradients(results, seeds, inputs)
    record("grad", first, types)
    # Sixteen bits leave a second derivative too few digits to judge.
    if order == 2 and {dtype, *types} == {torch.float32}:
        directions = [weights(t, i + 4) for i, t in enumerate(first)]
        record("direction", directions, types)
        second = gradients(first, directions, inputs + seeds)
        record("second", second, [dtype] * len(second))


def functions() -> None:
    x = torch.cat([noise(9), floats(1e-4, -1e-3, 4.5, -5)])
    edges = floats(0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 30, -30, 200, -200, 1e30, INF, -INF, NAN)
    everywhere: dict[str, Op] = {
        "Neg": torch.neg, "Abs": torch.abs, "Square": torch.square, "Sign": torch.sign,
        "Reciprocal": torch.reciprocal, "Exp": torch.exp, "Expm1": torch.expm1,
        "Sin": torch.sin, "Cos": torch.cos, "Tan": torch.tan, "Atan": torch.atan,
        "Sinh": torch.sinh, "Cosh": torch.cosh, "Tanh": torch.tanh, "Erf": torch.erf,
        "Floor": torch.floor, "Ceil": torch.ceil, "Round": torch.round, "Trunc": torch.trunc,
        "Sigmoid": torch.sigmoid, "LogSigmoid": F.logsigmoid, "ReLU": F.relu, "ELU": F.elu,
        "Softplus": F.softplus, "SiLU": F.silu, "GELU": F.gelu,
        "GELUTanh": lambda t: F.gelu(t, approximate="tanh"),
        "StopGrad": torch.detach, "Detach": torch.detach,
    }  # fmt: skip
    positive: dict[str, Op] = {
        "Log": torch.log, "Log1p": torch.log1p, "Log2": torch.log2, "Log10": torch.log10,
        "Sqrt": torch.sqrt, "Rsqrt": torch.rsqrt,
    }  # fmt: skip
    inverse: dict[str, Op] = {"Asin": torch.asin, "Acos": torch.acos}
    ops = everywhere | positive | inverse
    for group, domain in ((everywhere, x), (positive, x.abs()), (inverse, x / 5.125)):
        for op, fn in group.items():
            case(op, fn, domain)
            case(op, fn, edges, order=0)
    for op in ("Abs", "ReLU", "ELU", "Sqrt", "Log", "Asin", "Acos"):
        case(op, ops[op], floats(0, 1), order=1)
    for op in ("Sigmoid", "LogSigmoid", "Tanh", "ELU", "SiLU", "GELU", "GELUTanh"):
        case(op, ops[op], floats(-200, -30, 30, 200))
    for i, op in enumerate(("Exp", "Rsqrt", "Tanh", "Sigmoid", "ReLU", "GELU", "SiLU", "Softplus")):
        case(op, ops[op], (x.abs() if op == "Rsqrt" else x).to(HALVES[i % 2]))
    for op in ("Neg", "Abs", "Square", "Sign", "ReLU"):
        for dtype in INTEGERS:
            case(op, ops[op], noise(7, dtype=dtype))
    case("Exp", torch.exp, noise())
    case("GELU", F.gelu, noise(2, 0))
    case("LeakyReLU", F.leaky_relu, torch.cat([x, floats(0)]), 0.125)
    for op, test in {"IsNaN": torch.isnan, "IsInf": torch.isinf, "IsFinite": torch.isfinite}.items():
        case(op, test, edges)
        case(op, test, edges.half())
    case("IsNaN", torch.isnan, ints(0, 1))


def arithmetic() -> None:
    def divide(a: Tensor, b: Tensor) -> Tensor:
        return a / b if a.is_floating_point() else torch.div(a, b, rounding_mode="trunc")

    ops: dict[str, Op] = {
        "Add": torch.add, "Sub": torch.sub, "Mul": torch.mul, "Div": divide, "Mod": torch.remainder,
        "FloorDiv": lambda a, b: torch.div(a, b, rounding_mode="floor"),
        "Maximum": torch.maximum, "Minimum": torch.minimum,
        "Less": torch.lt, "LessEqual": torch.le, "Greater": torch.gt, "GreaterEqual": torch.ge,
        "Equal": torch.eq, "NotEqual": torch.ne,
    }  # fmt: skip
    edges = floats(0, 1, -1, 0.5, 2, -3, 6, INF, -INF, NAN)
    rows, columns = torch.meshgrid(edges, edges, indexing="ij")
    for i, (op, fn) in enumerate(ops.items()):
        case(op, fn, noise(3, 1, 2), noise(3, 1, seed=1))
        case(op, fn, rows, columns, order=0)
        case(op, fn, noise(7, dtype=HALVES[i % 2]), noise(7, dtype=HALVES[i % 2], seed=1))
        for dtype in INTEGERS:
            a, b = noise(7, dtype=dtype), noise(7, dtype=dtype, seed=1) // 3
            case(
                op, fn, torch.cat([a, ints(6, -6, 7, -7, 3).to(dtype)]), torch.cat([b, ints(3, 3, -2, -2, 3).to(dtype)])
            )
    dividends = floats(1700000128, 1e10, 1, -1, 1, -1e10, 0.3, 5e6, 6)
    divisors = floats(24, 17, 0.1, 0.1, -0.1, 17, 0.1, 1.7, -3)
    for op in ("Mod", "FloorDiv"):
        case(op, ops[op], dividends, divisors)
    case("Mod", torch.remainder, floats(3e38, -1e30, 1e20), floats(7, 0.3, -3e-10), order=0)
    for op in ("Maximum", "Minimum"):
        case(op, ops[op], floats(1, 2, 3), floats(3, 2, 1))
    for op in ("Add", "Mul"):
        case(op, ops[op], noise(), noise(5, seed=1))
        case(op, ops[op], noise(2, 0), noise(2, 1))
    case("Add", torch.add, noise(), noise(seed=1))
    case("Pow", torch.pow, noise(3, 3).abs(), noise(3, seed=1))
    case("Pow", torch.pow, floats(0, 0, 0, 2), floats(0, 1, 2, 0), order=1)
    case("Atan2", torch.atan2, noise(3, 3), noise(3, seed=1))
    case("Atan2", torch.atan2, floats(0, 0, 1), floats(0, -1, 0), order=1)
    for op, fn in {"Pow": torch.pow, "Atan2": torch.atan2}.items():
        case(op, fn, rows, columns, order=0)

    for op, fn in {
        "Scale": torch.mul,
        "MulScalar": torch.mul,
        "AddScalar": torch.add,
        "DivScalar": divide,
        "PowScalar": torch.pow,
    }.items():
        case(op, fn, noise(7).abs(), -1.5)
        case(op, fn, noise(7, dtype=torch.bfloat16).abs(), 1.00390625)
        case(op, fn, noise(7, dtype=torch.int64), 5)
    for power in (0, 1, 2, 3, 7):
        case("PowScalar", torch.pow, torch.cat([noise(6), floats(0)]), power)
    case("PowScalar", torch.pow, noise(7, dtype=torch.float16), 4)
    for lo, hi in ((-1, 0.5), (0, INF), (-INF, 1)):
        case("Clamp", torch.clamp, torch.cat([noise(7), floats(-1, 0, 0.5, 1)]), lo, hi)
    case("Clamp", torch.clamp, edges, -1, 2, order=0)
    case("Clamp", torch.clamp, ints(-5, 0, 9), -1, 3)


def logic() -> None:
    for op, fn in {"And": torch.bitwise_and, "Or": torch.bitwise_or, "Xor": torch.bitwise_xor}.items():
        for dtype in (*INTEGERS, torch.bool):
            case(op, fn, noise(3, 5, dtype=dtype), noise(5, dtype=dtype, seed=1))
    mask = noise(3, 5, dtype=torch.bool)
    case("Not", torch.logical_not, mask)
    for dtype in (*INTEGERS, torch.int8, torch.int16):  # PyTorch has few ops on the other unsigned types
        x, counts = noise(3, 6, dtype=dtype), ints(0, 1, 7, 15, 33, 64, dtype=dtype)
        case("Not", torch.bitwise_not, x)
        case("ShiftLeft", torch.bitwise_left_shift, x, counts)
        case("ShiftRight", torch.bitwise_right_shift, x, counts)
    for source, target in ((torch.int8, torch.uint8), (torch.int16, torch.uint16), (torch.int64, torch.uint64)):
        case("Bitcast", Tensor.view, noise(5, dtype=source), target)
    case("Bitcast", Tensor.view, ints(0x3F800000, -0x40000001), torch.float32)
    case("Bitcast", lambda t, dtype: t.float().view(dtype), noise(5), torch.uint32)
    case("Bitcast", lambda t, dtype: t.half().view(dtype), noise(5, dtype=torch.float16), torch.int16)
    case("Equal", torch.eq, mask, mask[0])
    case("NotEqual", torch.ne, mask, mask[0])
    for dtype in TYPES:
        case("Where", torch.where, mask, noise(5, dtype=dtype), noise(5, dtype=dtype, seed=1)[3])
    case("MaskedFill", torch.masked_fill, noise(3, 5), mask[0], -INF)
    case("MaskedFill", torch.masked_fill, noise(3, 5, dtype=torch.int64), mask, -7)

    def cast(t: Tensor, dtype: torch.dtype) -> Tensor:
        return t.double() if dtype.is_floating_point else t.to(dtype)

    for source in TYPES:
        values = floats(0, 0.3, 1, 2.7, 100.5, 255, 77.7).to(source)
        for target in TYPES:
            case("Cast", cast, values, target, dtype=target)
    for target in (torch.int32, torch.int64, torch.bool):
        case("Cast", cast, floats(-0.0, -0.9, -2.7, 2e9, -2e9), target)
    for target in HALVES:  # ties, and overflow
        case("Cast", cast, floats(2049, 2051, 257, 259, 65519, 65520, -INF, NAN), target, dtype=target, order=0)
    for target in (torch.float32, torch.int32, torch.uint8, torch.bool):
        case("Cast", cast, torch.cat([noise(6, dtype=torch.int64), torch.tensor([1 << 40])]), target)


def total(dtype: torch.dtype) -> torch.dtype | None:
    """Returns the type to ask of a sum or product: PyTorch's own, except that int32 stays int32."""
    return dtype if dtype == torch.int32 else None


def reductions() -> None:
    def prod(t: Tensor, dim: Sequence[int], keepdim: bool) -> Tensor:
        for axis in dim:
            t = t.prod(axis, keepdim=True, dtype=total(t.dtype))
        return t if keepdim else t.squeeze(dim)

    ops: dict[str, Op] = {
        "Sum": lambda t, **how: t.sum(**how, dtype=total(t.dtype)), "Prod": prod, "Max": torch.amax, "Min": torch.amin,
        "Mean": torch.mean, "Var": torch.var, "Std": torch.std, "Norm": torch.linalg.vector_norm,
        "LogSumExp": torch.logsumexp, "Any": torch.any, "All": torch.all,
    }  # fmt: skip

    def reduce(op: str, t: Tensor, *axes: int, order: int = 2) -> None:
        fn, dim = ops[op.removesuffix("Keep")], axes or tuple(range(t.dim()))
        case(op, lambda t, *_: fn(t, dim=dim, keepdim=op.endswith("Keep")), t, *axes, order=order)

    for op in ops:
        t = noise(3, 2, 3, dtype=torch.bool, seed=3) if op in ("Any", "All") else noise(3, 2, 3)
        reduce(op, t, -2)
        reduce(op + "Keep", t, -1, 0)
    for op in ("Sum", "SumKeep", "Max", "Var"):
        reduce(op, noise(3, 5))
    for op in ("Sum", "Prod", "Mean", "LogSumExp", "Norm"):
        reduce(op, noise(2, 0), 1, order=1)
    for op in ("Any", "All"):
        reduce(op, noise(2, 0, dtype=torch.bool), 1)
    reduce("Max", noise(0, 3), 1)
    reduce("Sum", noise())
    reduce("Mean", noise(3, 1), 1)
    reduce("Sum", noise(3, 131), 1, order=0)
    reduce("Max", noise(131, 3), 0, order=0)
    for op in ("Max", "Min"):
        reduce(op, floats([1, 3, 3, 1], [2, 2, 2, 2], [-INF, 0, INF, 0]), 1)
        reduce(op, floats([1, NAN, 3], [-INF, -INF, -INF]), 1, order=0)
    reduce("Prod", floats([2, 0, 3], [0, 5, 0], [0, 0, 0], [1, 2, 3]), 1)
    reduce("Norm", floats([0, 0], [3, 4]), 1, order=1)
    reduce("Std", floats([2, 2], [3, 4]), 1, order=1)
    reduce("Var", floats([30000, 30001, 30002]), 1)
    reduce("LogSumExp", floats([-INF, 1, 2], [500, 501, -500]), 1, order=1)
    reduce("LogSumExp", floats([INF, 1], [NAN, 1], [-INF, -INF], [INF, -INF]), 1, order=0)
    for op in ("Sum", "Prod", "Max", "Min"):
        for dtype in INTEGERS:
            reduce(op, noise(3, 5, dtype=dtype), 1)
    for op in ("Sum", "Prod"):
        reduce(op, ints(200, 200, dtype=torch.uint8))
        reduce(op, noise(5, 2, dtype=torch.bool), 1)
    for dtype in HALVES:
        reduce("Sum", torch.ones(3001, dtype=dtype), order=0)  # stalls if it accumulates in 16 bits
        for op in ("Mean", "Max"):
            reduce(op, noise(3, 5, dtype=dtype), 1)

    for op, scan in {"CumSum": torch.cumsum, "CumProd": torch.cumprod}.items():
        for t, axis in ((noise(3, 5), -1), (floats([2, 0], [0, 3], [4, 0]), 0), (noise(0, 2), 0)):
            case(op, scan, t, axis)
        for dtype in (torch.bfloat16, torch.int64, torch.uint8, torch.bool):
            case(op, scan, noise(7, dtype=dtype), 0)
    case("CumSum", torch.cumsum, noise(301), 0, order=0)
    for op, fn in {"Softmax": torch.softmax, "LogSoftmax": torch.log_softmax}.items():
        case(op, fn, noise(3, 5), -1)
        case(op, fn, floats([1000, -INF], [1001, 0], [-1000, 1]), 0, order=1)
        case(op, fn, noise(2, 0), 1)
        case(op, fn, noise(3, 5, dtype=torch.bfloat16), 1)


def sorting() -> None:
    def sort(t: Tensor, axis: int, descending: bool) -> tuple[Tensor, Tensor]:
        values, positions = t.sort(dim=axis, descending=descending, stable=True)
        return values, positions.int()

    def top(t: Tensor, k: int, axis: int) -> list[Tensor]:
        return [part.narrow(axis, 0, k) for part in sort(t, axis, True)]  # torch.topk leaves ties unordered

    ties = floats([1, 3, 3, 0, -0.0], [NAN, INF, -INF, NAN, 2], [-INF] * 5)
    for t, axis in ((noise(5, 3), 0), (ties, -1), (noise(0, 3), 1), *((noise(7, dtype=d), 0) for d in NUMBERS[1:])):
        case("ArgMax", lambda t, axis: t.argmax(axis).int(), t, axis)
        case("ArgMin", lambda t, axis: t.argmin(axis).int(), t, axis)
        case("ArgSort", lambda *args: sort(*args)[1], t, axis, True)
    case("ArgSort", lambda *args: sort(*args)[1], noise(301), 0, False)
    case("Sort", sort, noise(5, 3), 0, False)
    case("Sort", sort, ties, -1, False, order=1)
    case("Sort", sort, noise(2, 0), 1, True)
    for k in (0, 2):
        case("TopK", top, floats([1, 3, 3, 0, 3], [5, 4, 6, 7, 2]), k, -1)


def statistics() -> None:
    case("Median", lambda t, axis: t.median(axis)[0], noise(4, 3), 0)
    case("Median", lambda t, axis: t.median(axis)[0], floats([1, NAN, 3], [INF, -INF, 2]), 1, order=0)
    case("Median", torch.median, noise(2, 3, dtype=torch.int32))
    case("MedianKeep", lambda t, *_: t.transpose(0, 1).flatten(1).median(1)[0].view(1, 2, 1), noise(3, 2, 1), -1, 0)
    case("Normalize", lambda t, axis: F.normalize(t, dim=axis), noise(2, 3), -1)
    case("Normalize", lambda t, axis: F.normalize(t, dim=axis), floats([0, 300], [0, 400]).half(), 0, order=0)
    case("CosineSimilarity", F.cosine_similarity, noise(2, 1, 3), noise(2, 3, seed=1), -1)
    case("CosineSimilarity", F.cosine_similarity, floats([0, 0], [3, 4]), floats([1], [2]), 1, order=0)


def products() -> None:
    shapes = (
        ((3, 5), (5, 7)), ((5,), (5,)), ((5,), (2, 5, 3)), ((2, 3, 5), (5,)), ((2, 3, 5), (5, 2)),
        ((2, 1, 3, 2), (3, 2, 3)), ((3, 2), (1, 1, 2, 3)), ((2, 0), (0, 3)), ((0, 2, 3), (3, 2)),
    )  # fmt: skip
    for a, b in shapes:
        case("MatMul", torch.matmul, noise(*a), noise(*b, seed=1))
    case("MatMul", torch.matmul, noise(17, 33), noise(33, 19, seed=1), order=0)
    for dtype in NUMBERS[1:]:
        fn: Op = (lambda a, b: a.long() @ b.long()) if dtype == torch.uint8 else torch.matmul  # PyTorch's wraps around
        case("MatMul", fn, noise(3, 5, dtype=dtype), noise(5, 3, dtype=dtype, seed=1))
    equations: dict[str, list[tuple[int, ...]]] = {
        "bhqd, bkhd -> bhqk": [(2, 3, 2, 3), (2, 4, 3, 3)], "i,j": [(3,), (2,)], "ba": [(2, 3)], "ii": [(3, 3)],
        "iji,jk->ki": [(2, 3, 2), (3, 2)], "ni,oij,nj->no": [(2, 3), (2, 3, 2), (2, 2)], "ab,cd,->c": [(2, 2), (3, 2), ()],
        "...ij,j...": [(2, 1, 2, 3), (3, 2)], "i...,ij->j": [(1, 2, 2), (3, 2)], "ij,jk->ik": [(2, 0), (0, 3)],
    }  # fmt: skip
    for equation, operands in equations.items():
        case("Einsum", torch.einsum, equation, *(noise(*shape, seed=i) / 2 for i, shape in enumerate(operands)))
    case("Einsum", torch.einsum, "ij,kj", noise(2, 3, dtype=torch.int64), noise(2, 3, dtype=torch.int64, seed=1))
    pixels = noise(2, 3, dtype=torch.uint8)
    case("Einsum", torch.einsum, "ij->i", pixels)
    case("Einsum", torch.einsum, "ij->ji", pixels)
    case("Einsum", lambda how, *ts: torch.einsum(how, *(t.long() for t in ts)), "ij,i->i", pixels, pixels[:, 0])


def views() -> None:
    def along(t: Tensor, axis: int, *bounds: int) -> Tensor:
        return t.movedim(axis, 0)[slice(*bounds)].movedim(0, axis)

    def pad(t: Tensor, value: float, axis: int, before: int, after: int) -> Tensor:
        return F.pad(t.movedim(axis, -1), (before, after), value=value).movedim(-1, axis)

    x, empty, scalar = noise(2, 3, 3), noise(2, 0, 3), noise()
    table: list[tuple[str, Op, list[tuple[Argument, ...]]]] = [
        ("Reshape", lambda t, *dims: t.reshape(dims), [(x, 3, -1), (x, 2, 3, 3), (empty, 0, 5), (scalar, 1), (noise(1),)]),
        ("Flatten", torch.flatten, [(x, 0), (x, -2), (empty, 1), (scalar, 0)]),
        ("Squeeze", lambda t, *axes: t.squeeze(*axes), [(noise(1, 3, 1),), (noise(1, 3, 1), -1)]),
        ("Unsqueeze", torch.unsqueeze, [(x, 1), (x, -1), (scalar, 0)]),
        ("Transpose", torch.transpose, [(x, 0, -1), (x, 1, 1), (empty, 0, 1)]),
        ("Permute", lambda t, *axes: t.permute(axes), [(x, -1, 0, 1), (scalar,)]),
        ("BroadcastTo", lambda t, *dims: t.expand(dims), [(noise(3, 1), 2, 3, 2), (scalar, 3), (noise(1), 0)]),
        ("Repeat", lambda t, axis, n: t.repeat_interleave(n, axis), [(noise(2, 3), -1, 3), (x, 0, 0)]),
        ("Tile", lambda t, axis, n: torch.cat([t] * n, axis), [(noise(2, 3), -1, 3), (x, 0, 1)]),
        ("Slice", along, [(x, 1, 1, 3), (x, -1, -3, -1), (x, 0, 1, 1), (x, 0, 2, 2)]),
        ("SliceStep", along, [(noise(2, 7), 1, 1, 7, 2), (noise(7), 0, 0, 7, 3), (noise(7), 0, 2, 5, 99)]),
        ("Select", torch.select, [(x, 1, -1), (noise(3), 0, 1)]),
        ("Flip", lambda t, *axes: t.flip(axes or tuple(range(t.dim()))), [(x,), (x, -1, 0), (empty,), (scalar,)]),
        ("Unfold", Tensor.unfold, [(noise(7, 2), 0, 3, 2), (noise(7), -1, 2, 3), (noise(4), 0, 4, 9), (empty, 2, 2, 1)]),
        ("Diagonal", lambda t: t.diagonal(0, -2, -1), [(x,), (noise(2, 5),), (noise(5, 2),), (empty,)]),
        ("Tril", torch.tril, [(x, 0), (noise(3, 5), 1), (noise(3, 2, dtype=torch.bool), -1), (empty, 0)]),
        ("Triu", torch.triu, [(x, 1), (noise(5, 3), -1), (x, 1 << 30)]),
        ("Pad", lambda t, *how: pad(t, 0, *how), [(x, -1, 1, 2), (x, 0, 0, 0), (empty, 1, 1, 1)]),
        ("PadWith", pad, [(noise(2, 3), -INF, 0, 1, 0), (ints(1, 2), -1, 0, 2, 3)]),
        ("Roll", lambda t, axis, shift: t.roll(shift, axis), [(x, 1, 1), (x, -1, -7), (x, 0, 2), (empty, 1, 1)]),
        ("Split", lambda t, axis, *sizes: t.split(sizes, axis), [(noise(2, 5), -1, 2, 0, 3)]),
        ("Chunk", lambda t, axis, n: t.chunk(n, axis), [(noise(6, 2), 0, 3), (empty, 1, 2)]),
        ("Unbind", torch.unbind, [(x, -2), (noise(2), 0)]),
        ("Concat", lambda axis, *parts: torch.cat(parts, axis), [(-2, x, empty, noise(2, 1, 3, seed=1)), (0, x)]),
        ("Stack", lambda axis, *parts: torch.stack(parts, axis), [(-1, x[0], x[1]), (0, scalar, -scalar), (1, x)]),
    ]  # fmt: skip
    for op, fn, calls in table:
        for args in calls:
            case(op, fn, *args)
    for dtype in TYPES[1:]:
        t = noise(3, 5, dtype=dtype)
        case("Transpose", torch.transpose, t, 0, 1)
        case("Concat", lambda axis, *parts: torch.cat(parts, axis), 1, t, t[:, :2])


def indexing() -> None:
    def take(t: Tensor, axis: int, index: Tensor) -> Tensor:
        return t[(slice(None),) * (axis % t.dim()) + (index.long(),)]

    def put(t: Tensor, axis: int, index: Tensor, u: Tensor) -> Tensor:
        return t.index_copy(axis, index.long(), u)

    def gather(t: Tensor, axis: int, index: Tensor) -> Tensor:
        return t.take_along_dim(index.long(), axis)

    def scatter(t: Tensor, axis: int, index: Tensor, u: Tensor) -> Tensor:
        for one, value in zip(index.split(1, axis), u.expand(index.shape).split(1, axis), strict=True):
            t = t.scatter(axis, one.long(), value)  # one at a time, so that the last wins
        return t

    def scatter_add(t: Tensor, axis: int, index: Tensor, u: Tensor) -> Tensor:
        return t.scatter_add(axis, index.long(), u.expand(index.shape))

    def update(t: Tensor, axis: int, start: Tensor, u: Tensor) -> Tensor:
        return t.slice_scatter(u, axis % t.dim(), int(start), int(start) + u.shape[axis])

    x, index, one = noise(3, 5), ints([4, 0, 4], [1, 1, 1], [2, 3, 0]), ints(1)[0]
    for axis, ids in ((0, ints([2, 0], [2, 2])), (-1, ints(4, 1, dtype=torch.int64)), (1, one.byte()), (0, ints())):
        case("Take", take, x, axis, ids)
    for axis, ids in ((-1, ints(4, 0, 2)), (0, ints(1, dtype=torch.int64)), (1, ints())):
        case("Put", put, x, axis, ids, -take(x, axis, ids).flip(0))
    for axis, ids in ((-1, index), (0, ints([2], [0], [2], [1], dtype=torch.int64)), (1, index[:, :0])):
        case("Gather", gather, x, axis, ids)
    for op, fn in {"Scatter": scatter, "ScatterAdd": scatter_add}.items():
        case(op, fn, x, -1, index, noise(3, 3, seed=1))
        case(op, fn, x.T, 0, index.T.long(), noise(seed=1))
        case(op, fn, x, 1, index[:, :0], noise(3, 0))
    for axis, start, n in ((-1, one, 3), (0, ints(2, dtype=torch.int64), 1), (1, ints(5), 0)):
        case("SliceAt", lambda t, axis, start, n: t.narrow(axis, int(start), n), x, axis, start, n)
        case("UpdateSlice", update, x, axis, start, -x.narrow(axis, 0, n))
    for dtype in TYPES[1:]:
        t, u = noise(3, 5, dtype=dtype), noise(3, 3, dtype=dtype, seed=1)
        case("Take", take, t, 1, index[0])
        case("UpdateSlice", update, t, 1, one, u)
        op, fn = ("Scatter", scatter) if dtype == torch.bool else ("ScatterAdd", scatter_add)
        case(op, fn, t, 1, index, u)
    for ids in (index[:2], one.long(), ints()):
        case("OneHot", lambda t, classes: F.one_hot(t.long(), classes).double(), ids, 5)


def paddings() -> None:
    def pad(mode: str) -> Op:
        def along(t: Tensor, axis: int, before: int, after: int) -> Tensor:
            rows = t.movedim(axis, -1)
            return F.pad(rows.flatten(0, -2), (before, after), mode).unflatten(0, rows.shape[:-1]).movedim(-1, axis)

        return along

    def as_numpy(mode: str) -> Op:  # PyTorch refuses padding that is longer than the axis
        numpy_pad: Op = np.pad
        return lambda t, _, before, after: t[numpy_pad(np.arange(len(t)), (before, after), mode)]

    modes = {"PadEdge": ("replicate", "edge"), "PadReflect": ("reflect", "reflect"), "PadWrap": ("circular", "wrap")}
    for op, (mode, numpy_mode) in modes.items():
        case(op, pad(mode), noise(2, 4), -1, 3, 1)
        case(op, pad(mode), noise(3, 2, dtype=torch.int64), 0, 0, 2)
        case(op, as_numpy(numpy_mode), noise(3), 0, 7, 3)
        case(op, as_numpy(numpy_mode), noise(1), 0, 2, 0, order=0)


def transforms() -> None:
    pairs, numbers = torch.view_as_real, torch.view_as_complex
    for op, fn in {"FFT": torch.fft.fft, "IFFT": torch.fft.ifft}.items():
        for t, axis in ((noise(2, 4, 2), -1), (noise(2, 3, 2, 2), 1), (noise(1, 2), 0)):
            case(op, lambda t, axis, fn=fn: pairs(fn(numbers(t), dim=axis)), t, axis)
    case("IFFT", lambda t, axis: pairs(torch.fft.ifft(numbers(t), dim=axis)), noise(2, 36, 2), 1)  # two passes
    case("IFFT", lambda t, axis: pairs(torch.fft.ifft(numbers(t), dim=axis)), noise(67, 2), 0)  # Bluestein's
    for t, axis in ((noise(2, 6), -1), (noise(5, 2), 0), (noise(4, dtype=torch.float16), 0)):
        case("RFFT", lambda t, axis: pairs(torch.fft.rfft(t, dim=axis)), t, axis)
    for n in (1, 4, 7, 11):
        case("IRFFT", lambda t, axis, n: torch.fft.irfft(numbers(t), n, axis), noise(2, 4, 2), -1, n)


def sampling() -> None:
    """The functions of package nn that interpolate. Their options are words."""

    def resize(t: Tensor, how: str, *sizes: int) -> Tensor:
        if how in ("nearest", "exact"):
            return F.interpolate(t, sizes, mode="nearest" if how == "nearest" else "nearest-exact")
        mode = "bicubic" if "cubic" in how else ("linear", "bilinear", "trilinear")[len(sizes) - 1]
        return F.interpolate(t, sizes, mode=mode, align_corners="corners" in how, antialias="antialias" in how)

    def grid_sample(t: Tensor, grid: Tensor, how: str) -> Tensor:
        mode = {"nearest": "nearest", "linear": "bilinear", "cubic": "bicubic"}[how.split()[0]]
        padding = next((word for word in ("border", "reflection") if word in how), "zeros")
        return F.grid_sample(t, grid, mode, padding, "corners" in how)

    def affine_grid(theta: Tensor, how: str, *sizes: int) -> Tensor:
        return F.affine_grid(theta, [len(theta), 1, *sizes], "corners" in how)

    image, volume = noise(2, 2, 3, 5), noise(1, 2, 2, 3, 2)
    for how in ("nearest", "linear", "linear corners", "cubic", "cubic corners", "linear antialias", "cubic antialias"):
        case("Resize", resize, image[:1], how, 5, 2)
    case("Resize", resize, image, "nearest", 6, 5)
    case("Resize", resize, image[:1], "exact", 5, 2, order=1)
    case("Resize", resize, image.half(), "linear corners", 1, 7, order=0)
    case("Resize", resize, noise(1, 1, 7), "linear", 3, order=0)
    case("Resize", resize, volume, "linear", 3, 2, 4, order=0)
    grid = noise(2, 2, 3, 2, seed=1) * floats(0.75, 1.25)
    for mode in ("nearest", "linear", "cubic"):
        for how in ("", " border corners", " reflection", " reflection corners"):
            case("GridSample", grid_sample, image / 4, grid, mode + how, order=int(mode != "nearest"))
    for how in ("linear corners", "linear border", "nearest reflection"):
        case("GridSample", grid_sample, volume, noise(1, 2, 1, 3, 3, seed=1) * 0.75, how, order=1)
    case("AffineGrid", affine_grid, noise(2, 2, 3), "", 3, 2)
    case("AffineGrid", affine_grid, noise(1, 3, 4), "corners", 2, 3, 2)


def constructors() -> None:
    for dtype in TYPES:
        case("Full", lambda dtype, v, *dims: torch.full(dims, v, dtype=dtype), dtype, 3, 1, 5, dtype=dtype)
    case("FullLike", torch.full_like, noise(2, 3), -0.5)
    for dims in ((), (2, 3), (0,)):
        case("Zeros", lambda *dims: torch.zeros(dims), *dims)
        case("Ones", lambda *dims: torch.ones(dims), *dims)
    for n in (0, 1, 7):
        case("Arange", lambda n: torch.arange(n).int(), n)
        case("Eye", torch.eye, n)
        case("Linspace", lambda *args: torch.linspace(*args, dtype=torch.float64), 2.5, -1, n)


def main() -> None:
    for family in (functions, arithmetic, logic, reductions, sorting, products, views, indexing, constructors):
        family()
    for family in (paddings, transforms, sampling, statistics):
        family()
    fixtures.write("internal/test/conformance/testdata/ops.json.gz", expected)


if __name__ == "__main__":
    main()
