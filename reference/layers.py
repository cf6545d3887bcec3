"""Computes with PyTorch what the layers, losses and optimizers of package nn should give.

A case's name and its operands' names are those in nn/reference_test.go, or in
nn/optim/reference_test.go. Everything is computed in float64.
"""

import math
from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.optim.lr_scheduler import LRScheduler
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

import fixtures

source = torch.Generator().manual_seed(0)
layers: dict[str, Tensor] = {}
optimizers: dict[str, Tensor] = {}


def noise(*shape: int) -> Tensor:
    """Returns values in (-2, 2) that even bfloat16 holds exactly."""
    return (torch.randint(-64, 64, shape, generator=source).double() + 0.5) / 32


def ints(*values: object, dtype: torch.dtype = torch.int32) -> Tensor:
    return torch.tensor(values, dtype=dtype)


def case(name: str, fn: Callable[..., Tensor], **operands: Tensor) -> None:
    """Records fn's result, and two orders of gradients by each float operand.

    The first is of sum(seed * (out + out**2 / 2)), and the second of the sum of the first's squares.
    """
    floats = {key: t.requires_grad_() for key, t in operands.items() if t.is_floating_point()}
    out = fn(**operands)
    seed = noise(*out.shape)
    by = list(floats.values())
    first = torch.autograd.grad((seed * (out + out * out / 2)).sum(), by, create_graph=True)
    squares = torch.stack([g.square().sum() for g in first]).sum()
    second = torch.autograd.grad(squares, by, materialize_grads=True)
    layers.update({f"{name}/in/{key}": t for key, t in operands.items()})
    layers.update({f"{name}/out": out, f"{name}/seed": seed})
    for key, g, h in zip(floats, first, second, strict=True):
        layers.update({f"{name}/first/{key}": g, f"{name}/second/{key}": h})


def linear_cases() -> None:
    case("linear", lambda x, w, b: F.linear(x, w, b), x=noise(2, 3, 7), w=noise(5, 7), b=noise(5))
    case("linear vector", lambda x, w: F.linear(x, w), x=noise(7), w=noise(5, 7))
    case("linear empty", lambda x, w, b: F.linear(x, w, b), x=noise(0, 7), w=noise(5, 7), b=noise(5))
    case("embedding", lambda ids, w: F.embedding(ids, w), ids=ints([4, 0, 4], [1, 2, 4]), w=noise(5, 3))
    case("embedding empty", lambda ids, w: w[ids], ids=ints().reshape(0, 2), w=noise(5, 3))


def norm_cases() -> None:
    def layer(x: Tensor, w: Tensor | None = None, b: Tensor | None = None) -> Tensor:
        return F.layer_norm(x, x.shape[-1:], w, b)

    case("layer norm", layer, x=noise(2, 3, 7), w=noise(7), b=noise(7))
    case("layer norm vector", layer, x=noise(7), w=noise(7), b=noise(7))
    case("layer norm plain", lambda x: F.layer_norm(x, [37], eps=0.1), x=noise(3, 37))
    case("layer norm empty", layer, x=noise(0, 7), w=noise(7), b=noise(7))
    case("rms norm", lambda x, w: F.rms_norm(x, [7], w, 2**-23), x=noise(2, 3, 7), w=noise(7))
    case("rms norm small", lambda x: F.rms_norm(x, [7], eps=2**-23), x=noise(3, 7) / 4096)
    case("rms norm empty", lambda x, w: F.rms_norm(x, [7], w, 2**-23), x=noise(0, 7), w=noise(7))

    def batch(name: str, training: bool, *shape: int) -> None:
        mean, var = noise(3), noise(3).abs()
        layers.update({f"{name}/before/mean": mean.clone(), f"{name}/before/var": var.clone()})
        case(name, lambda x, w, b: F.batch_norm(x, mean, var, w, b, training), x=noise(*shape), w=noise(3), b=noise(3))
        layers.update({f"{name}/after/mean": mean, f"{name}/after/var": var})

    batch("batch norm rows", True, 5, 3)
    batch("batch norm images", True, 2, 3, 3, 5)
    batch("batch norm evaluation", False, 2, 3, 5)
    batch("batch norm empty", True, 0, 3)


def window_cases() -> None:
    case("conv1d", lambda x, w, b: F.conv1d(x, w, b), x=noise(2, 3, 7), w=noise(5, 3, 3), b=noise(5))
    case("conv1d all", lambda x, w: F.conv1d(x, w, None, 3, 2, 2, 2), x=noise(2, 4, 12), w=noise(6, 2, 3))
    case("conv1d wide padding", lambda x, w: F.conv1d(x, w, None, 4, 5), x=noise(2, 2, 6), w=noise(3, 2, 2))
    case("conv1d one window", lambda x, w: F.conv1d(x, w, None, 9, 1), x=noise(2, 2, 4), w=noise(3, 2, 5))
    case("conv2d", lambda x, w, b: F.conv2d(x, w, b, 1, 1), x=noise(2, 3, 5, 7), w=noise(4, 3, 3, 3), b=noise(4))
    case(
        "conv2d all",
        lambda x, w: F.conv2d(x, w, None, (2, 3), (1, 2), (2, 1), 2),
        x=noise(2, 4, 8, 7),
        w=noise(6, 2, 3, 2),
    )
    case("conv2d depthwise", lambda x, w: F.conv2d(x, w, groups=3), x=noise(1, 3, 5, 4), w=noise(3, 1, 2, 3))
    case("conv2d patches", lambda x, w: F.conv2d(x, w, None, 2), x=noise(2, 3, 4, 6), w=noise(5, 3, 2, 2))
    case("conv2d pointwise", lambda x, w: F.conv2d(x, w), x=noise(2, 3, 3, 5), w=noise(4, 3, 1, 1))
    case("conv2d empty", lambda x, w, b: F.conv2d(x, w, b, 2), x=noise(0, 3, 5, 5), w=noise(4, 3, 3, 3), b=noise(4))

    case("max1d", lambda x: F.max_pool1d(x, 3), x=noise(2, 3, 11))
    case("max1d all", lambda x: F.max_pool1d(x, 3, 2, 1, 2), x=-noise(2, 2, 9).abs())
    case("max2d ties", lambda x: F.max_pool2d(x, 2), x=noise(2, 3, 5, 6).round())
    case("max2d all", lambda x: F.max_pool2d(x, (3, 2), (2, 1), (1, 0), (1, 2)), x=noise(2, 2, 7, 5))
    case("max2d empty", lambda x: F.max_pool2d(x, 2), x=noise(0, 3, 4, 4))
    case("avg1d", lambda x: F.avg_pool1d(x, 3, 2, 1), x=noise(2, 3, 8))
    case("avg2d", lambda x: F.avg_pool2d(x, (2, 3)), x=noise(2, 3, 5, 7))
    case("avg2d all", lambda x: F.avg_pool2d(x, 3, (1, 2), 1), x=noise(2, 2, 4, 6))
    case("avg2d empty", lambda x: F.avg_pool2d(x, 2), x=noise(0, 3, 4, 4))


def rotate(x: Tensor, positions: Tensor) -> Tensor:
    """Turns each pair of elements, half a head apart, as one complex number."""
    half = x.shape[-1] // 2
    angles = positions.double()[..., None, :, None] * 10000 ** (-torch.arange(half).double() / half)
    turned = torch.complex(x[..., :half], x[..., half:]) * torch.polar(torch.ones_like(angles), angles)
    return torch.cat([turned.real, turned.imag], -1)


def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    bias: Tensor | None = None,
    length: Tensor | None = None,
    offset: Tensor | None = None,
    scale: float | None = None,
) -> Tensor:
    """Is PyTorch's attention, with the settings as one mask. An offset makes it causal."""
    key, query = torch.arange(k.shape[2]), torch.arange(q.shape[2])[:, None]
    seen = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool) if mask is None else mask
    if length is not None:
        seen = seen & (key < length.reshape(-1, 1, 1, 1))
    if offset is not None:
        seen = seen & (key <= query + offset.reshape(-1, 1, 1, 1))
    added = torch.where(seen, torch.zeros((), dtype=torch.float64) if bias is None else bias, -math.inf)
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        return F.scaled_dot_product_attention(q, k, v, added, scale=scale, enable_gqa=True)


def attention_cases() -> None:
    case("rotary", lambda x: rotate(x, torch.arange(5)), x=noise(2, 3, 5, 6))
    case("rotary far", rotate, x=noise(2, 2, 3, 8), positions=ints(19997, 19998, 19999))
    case("rotary by sequence", rotate, x=noise(2, 2, 3, 8), positions=ints([0, 1, 2], [7, 3, 50], dtype=torch.int64))
    case("rotary empty", lambda x: rotate(x, torch.arange(5)), x=noise(0, 3, 5, 6))

    def heads(batch: int = 2) -> dict[str, Tensor]:
        return {"q": noise(batch, 4, 3, 5), "k": noise(batch, 2, 7, 5), "v": noise(batch, 2, 7, 3)}

    mask = noise(2, 1, 3, 7) > -0.5
    mask[1, 0, 1] = False
    case("attention", attend, q=noise(2, 3, 5, 8), k=noise(2, 3, 5, 8), v=noise(2, 3, 5, 8))
    case("attention causal", lambda q, k, v: attend(q, k, v, offset=ints(0), scale=0.3), **heads())
    case("attention mask", attend, **heads(), mask=mask)
    case("attention cache", attend, **heads(), length=torch.tensor(5), offset=torch.tensor(2))
    case("attention by sequence", attend, **heads(), length=ints(7, 2), offset=ints(3, -1))
    case("attention bias", attend, **heads(), bias=noise(4, 3, 7))
    case("attention all", attend, **heads(), bias=noise(7), mask=mask, length=ints(6, 4), offset=ints(4, 1))
    case("attention empty", attend, **heads(0))

    def multihead(x: Tensor, w: Tensor, b: Tensor, w2: Tensor, b2: Tensor) -> Tensor:
        layer = torch.nn.MultiheadAttention(12, 3, batch_first=True)
        weights = {"in_proj_weight": w, "in_proj_bias": b, "out_proj.weight": w2, "out_proj.bias": b2}
        future = torch.ones(5, 5, dtype=torch.bool).triu(1)
        return torch.func.functional_call(layer, weights, (x, x, x), {"attn_mask": future})[0]

    weights = {"w": noise(36, 12) / 4, "b": noise(36), "w2": noise(12, 12) / 4, "b2": noise(12)}
    case("self attention", multihead, x=noise(2, 5, 12), **weights)


def image_cases() -> None:
    case("group norm", lambda x, w, b: F.group_norm(x, 2, w, b), x=noise(2, 6, 3, 5), w=noise(6), b=noise(6))
    case("group norm rows", lambda x: F.group_norm(x, 1, eps=0.1), x=noise(3, 7))
    up = F.conv_transpose2d
    case("transposed", lambda x, w, b: up(x, w, b, 2, 1, 1), x=noise(2, 3, 3, 4), w=noise(3, 2, 3, 3), b=noise(2))
    case(
        "transposed all",
        lambda x, w: up(x, w, None, (3, 2), (0, 3), (2, 0), 2, (2, 1)),
        x=noise(2, 4, 1, 5),
        w=noise(4, 3, 3, 2),
    )
    case("transposed empty", lambda x, w: up(x, w), x=noise(0, 3, 2, 2), w=noise(3, 2, 2, 2))


def edge_cases() -> None:
    case(
        "transposed dilated",
        lambda x, w: F.conv_transpose2d(x, w, None, (1, 2), (0, 2), (1, 2), 1, (2, 3)),
        x=noise(2, 2, 3, 4),
        w=noise(2, 3, 2, 3),
    )


def recurrent_cases() -> None:
    def unrolled(kind: type[torch.nn.GRU] | type[torch.nn.LSTM]) -> Callable[..., Tensor]:
        """Returns the results of all the steps, and after them each tensor of the last state."""

        def forward(x: Tensor, w: Tensor, b: Tensor, w2: Tensor, b2: Tensor, **given: Tensor) -> Tensor:
            layer = kind(w.shape[1], w2.shape[1]).double()
            weights = {"weight_ih_l0": w, "bias_ih_l0": b, "weight_hh_l0": w2, "bias_hh_l0": b2}
            lengths = given.get("length", torch.full(x.shape[:1], x.shape[1]))
            packed = torch.nn.utils.rnn.pack_padded_sequence(x, lengths, True, enforce_sorted=False)
            first: object = given["h"][None] if "h" in given else None
            if "c" in given:
                first = (first, given["c"][None])
            out, last = torch.func.functional_call(layer, weights, (packed, first))
            steps = torch.nn.utils.rnn.pad_packed_sequence(out, True, total_length=x.shape[1])[0]
            return torch.cat([steps, *(t.transpose(0, 1) for t in (last if "c" in given else [last]))], 1)

        return forward

    def weights(gates: int) -> dict[str, Tensor]:
        return {"w": noise(gates * 3, 2), "b": noise(gates * 3), "w2": noise(gates * 3, 3), "b2": noise(gates * 3)}

    case("gru", unrolled(torch.nn.GRU), x=noise(2, 2, 2), **weights(3))
    case(
        "lstm", unrolled(torch.nn.LSTM), x=noise(2, 3, 2), length=ints(1, 3), h=noise(2, 3), c=noise(2, 3), **weights(4)
    )
    case("gru long", unrolled(torch.nn.GRU), x=noise(2, 10, 2), length=ints(9, 4), h=noise(2, 3), **weights(3))


def more_window_cases() -> None:
    def padded(mode: str, padding: Sequence[int]) -> Callable[..., Tensor]:
        conv = (F.conv1d, F.conv2d, F.conv3d)[len(padding) - 1]
        return lambda x, w: conv(F.pad(x, [p for p in reversed(padding) for _ in range(2)], mode), w)

    case("conv1d circular", padded("circular", [2]), x=noise(2, 2, 4), w=noise(3, 2, 3))
    case("conv2d reflect", padded("reflect", [1, 2]), x=noise(1, 2, 3, 4), w=noise(2, 2, 3, 2))
    case("conv3d replicate", padded("replicate", [1, 0, 2]), x=noise(1, 1, 2, 2, 3), w=noise(2, 1, 2, 1, 3))
    case(
        "conv3d",
        lambda x, w, b: F.conv3d(x, w, b, (2, 1, 1), (1, 0, 1), (1, 1, 2), 2),
        x=noise(2, 4, 4, 3, 4),
        w=noise(2, 2, 2, 3, 2),
        b=noise(2),
    )
    case(
        "transposed1d",
        lambda x, w, b: F.conv_transpose1d(x, w, b, 3, 1, 2, 2, 2),
        x=noise(2, 4, 5),
        w=noise(4, 3, 2),
        b=noise(6),
    )

    # The first axis gains a window. The second's would start in the padding, and the third is shorter than one.
    case(
        "max3d ceil", lambda x: F.max_pool3d(x, (3, 2, 3), 2, (1, 1, 0), ceil_mode=True), x=-noise(1, 2, 6, 3, 2).abs()
    )
    case("avg2d ceil", lambda x: F.avg_pool2d(x, (3, 2), 2, 1, ceil_mode=True), x=noise(2, 2, 6, 3))
    case("avg3d excluded", lambda x: F.avg_pool3d(x, 3, 2, (1, 0, 1), True, False), x=noise(1, 2, 6, 4, 5))
    case("adaptive avg", lambda x: F.adaptive_avg_pool2d(x, (3, 5)), x=noise(2, 2, 8, 3))
    case("adaptive avg global", lambda x: F.adaptive_avg_pool2d(x, 1), x=noise(2, 3, 3, 5))
    case("adaptive avg area", lambda x: F.interpolate(x, (2, 4, 1), mode="area"), x=noise(1, 2, 4, 6, 3))
    case("adaptive avg empty", lambda x: F.adaptive_avg_pool1d(x, 2), x=noise(0, 2, 5))
    case("adaptive max ties", lambda x: F.adaptive_max_pool2d(x, (3, 2)), x=noise(2, 2, 7, 4).round())
    case("embedding padded", lambda ids, w: F.embedding(ids, w, 4), ids=ints([4, 0, 4], [1, 2, 1]), w=noise(5, 3))


def loss_cases() -> None:
    def entropy(smoothing: float = 0, reduction: str = "mean") -> Callable[..., Tensor]:
        return lambda x, y: F.cross_entropy(x.movedim(-1, 1), y.long(), label_smoothing=smoothing, reduction=reduction)

    some = ints([6, -100, 0], [-100, 3, 3], dtype=torch.int64)
    case("cross entropy", entropy(), x=noise(3, 37), y=ints(36, 0, 5))
    case("cross entropy bytes", entropy(), x=noise(3, 7), y=ints(6, 0, 5, dtype=torch.uint8))
    case("cross entropy vector", lambda x, y: F.cross_entropy(x, y), x=noise(7), y=torch.tensor(2))
    case("cross entropy large", entropy(), x=noise(3, 7) + 10000, y=ints(6, 0, 5))
    case("cross entropy ignored", entropy(), x=noise(2, 3, 7), y=some)
    case("cross entropy smoothed", entropy(0.2), x=noise(2, 3, 7), y=some)
    case("cross entropy unreduced", entropy(0.2, "none"), x=noise(2, 3, 7), y=some)
    case("cross entropy empty", entropy(0, "none"), x=noise(0, 7), y=ints())

    case("mse", lambda x, y: F.mse_loss(x, y), x=noise(3, 5), y=noise(3, 5))
    case("mse unreduced", lambda x, y: F.mse_loss(x, y, reduction="none"), x=noise(3, 5), y=noise(3, 5))
    binary = F.binary_cross_entropy_with_logits
    case("binary", lambda x, y: binary(x, y), x=noise(3, 5), y=noise(3, 5).abs() / 2)
    extremes = torch.tensor([[-200, -200, 0, 0, 200, 200], [0, 1, 0, 1, 0, 1]], dtype=torch.float64)
    case("binary extreme", lambda x, y: binary(x, y, reduction="none"), x=extremes[0].clone(), y=extremes[1].clone())


def more_loss_cases() -> None:
    weight = torch.tensor([0.5, 2, 0, 0.25], dtype=torch.float64)  # byClass in the test

    def entropy(weight: Tensor | None, smoothing: float = 0, reduction: str = "mean") -> Callable[..., Tensor]:
        def loss(x: Tensor, y: Tensor) -> Tensor:
            y = y.movedim(-1, 1) if y.is_floating_point() else y.long()
            return F.cross_entropy(x.movedim(-1, 1), y, weight, label_smoothing=smoothing, reduction=reduction)

        return loss

    def chances(*shape: int) -> Tensor:
        return (noise(*shape).abs() + 1 / 64) / 2

    some = ints([3, -100, 0], [-100, 2, 1])
    case("class weights", entropy(weight), x=noise(3, 4), y=ints(3, 3, 2))  # they sum to less than 1
    case("class weights smoothed", entropy(weight, 0.2), x=noise(2, 3, 4), y=some)
    case("class weights unreduced", entropy(weight, 0.2, "none"), x=noise(2, 3, 4), y=some)
    case("soft labels", entropy(None), x=noise(3, 4), y=chances(3, 4).round())
    case("soft labels weighted", entropy(weight, 0.2), x=noise(2, 3, 4), y=chances(2, 3, 4))
    binary = F.binary_cross_entropy_with_logits
    case("binary weighted", lambda x, y: binary(x, y, pos_weight=weight), x=noise(3, 4), y=chances(3, 4))
    case("l1", lambda x, y: F.l1_loss(x, y), x=noise(3, 5), y=noise(3, 5))
    case("huber", lambda x, y: F.huber_loss(x, y, "none", 0.7), x=noise(3, 5), y=noise(3, 5))
    case("kl", lambda x, y: F.kl_div(x, y, reduction="batchmean"), x=-noise(3, 5).abs(), y=chances(3, 5))


def stack_case(name: str, layer: torch.nn.GRU | torch.nn.LSTM, **operands: Tensor) -> None:
    """Records a stack's results and last state, end to end. Its weights have PyTorch's names."""

    def forward(x: Tensor, length: Tensor, h: Tensor, c: Tensor | None = None, **weights: Tensor) -> Tensor:
        packed = torch.nn.utils.rnn.pack_padded_sequence(x, length, True, enforce_sorted=False)
        out, last = torch.func.functional_call(layer.double(), weights, (packed, h if c is None else (h, c)))
        steps = torch.nn.utils.rnn.pad_packed_sequence(out, True, total_length=x.shape[1])[0]
        return torch.cat([t.flatten() for t in (steps, *([last] if c is None else last))])

    case(name, forward, **operands, **{key: noise(*w.shape) / 2 for key, w in layer.named_parameters()})


def stack_cases() -> None:
    gru, lstm = torch.nn.GRU(3, 2, 2, bidirectional=True), torch.nn.LSTM(3, 2, 2)
    stack_case("stacked gru", gru, x=noise(2, 2, 3), length=ints(1, 2), h=noise(4, 2, 2))
    stack_case("stacked lstm", lstm, x=noise(2, 3, 3), length=ints(3, 2), h=noise(2, 2, 2), c=noise(2, 2, 2))


STEPS = 6
SHAPES = [(3, 5), (5,), ()]
START = [noise(*shape) for shape in SHAPES]
GRADIENTS = [[noise(*shape) for shape in SHAPES] for _ in range(STEPS)]


def run(
    name: str,
    make: Callable[[list[Tensor]], torch.optim.Optimizer],
    absent: Sequence[int] = (),
    clip: float = math.inf,
    accumulate: int = 1,
    schedule: Callable[[torch.optim.Optimizer], LRScheduler] | None = None,
    decay: float | None = None,
) -> None:
    """Records the parameters after each step, and with a decay their moving averages.

    In the steps that are absent, the second parameter has no gradient.
    """
    model = torch.nn.ParameterList(p.clone() for p in START)
    params: list[Tensor] = list(model)
    average = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(decay or 0))
    optimizer = make(params)
    scheduler = schedule(optimizer) if schedule else None
    for step, grads in enumerate(GRADIENTS):
        for i, (p, g) in enumerate(zip(params, grads, strict=True)):
            if i != 1 or step not in absent:
                p.backward(g / accumulate)
        if (step + 1) % accumulate == 0:
            torch.nn.utils.clip_grad_norm_(params, clip)
            optimizer.step()
            optimizer.zero_grad()
            average.update_parameters(model)
            if scheduler:
                scheduler.step()
        optimizers[f"{name}/{step}"] = torch.cat([p.detach().flatten() for p in params])
        if decay:
            optimizers[f"{name}/average/{step}"] = torch.cat([p.detach().flatten() for p in average.parameters()])


def optimizer_cases() -> None:
    optimizers.update({f"start/{i}": p for i, p in enumerate(START)})
    optimizers.update({f"grad/{step}/{i}": g for step, grads in enumerate(GRADIENTS) for i, g in enumerate(grads)})
    SGD, AdamW, rates = torch.optim.SGD, torch.optim.AdamW, torch.optim.lr_scheduler

    run("sgd", lambda p: SGD(p, 0.1))
    run("sgd momentum", lambda p: SGD(p, 0.1, momentum=0.9, weight_decay=0.1), absent=[0, 3])
    run("sgd nesterov", lambda p: SGD(p, 0.1, momentum=0.8, nesterov=True))
    run("sgd clipped", lambda p: SGD(p, 0.1), clip=5.2)
    run("sgd accumulated", lambda p: SGD(p, 0.1, momentum=0.9), absent=[2], accumulate=3)
    run("averaged", lambda p: SGD(p, 0.1), accumulate=2, decay=0.8)
    run("adamw", lambda p: AdamW(p, 0.1))
    run("adamw absent", lambda p: AdamW(p, 0.1), absent=[0, 1, 4])
    run("adamw settings", lambda p: AdamW(p, 0.1, betas=(0.0, 0.99999), eps=0.1, weight_decay=0.0))
    run(
        "adamw spared",
        lambda p: AdamW([{"params": p[:1], "weight_decay": 0.5}, {"params": p[1:]}], 0.1, weight_decay=0),
    )
    run(
        "adamw accumulated",
        lambda p: AdamW(p, 0.1),
        absent=[0, 1, 3],
        clip=3,
        accumulate=2,
        schedule=lambda o: rates.StepLR(o, 1, 0.5),
    )

    def warm_up(o: torch.optim.Optimizer) -> LRScheduler:
        return rates.SequentialLR(o, [rates.LinearLR(o, 1 / 3, 1, 2), rates.CosineAnnealingLR(o, 3, 0.01)], [3])

    run("warm-up then cosine", lambda p: SGD(p, 0.1), schedule=warm_up)
    run("warm-up", lambda p: SGD(p, 0.1), schedule=lambda o: rates.LinearLR(o, 1 / 4, 1, 3))
    run("linear", lambda p: SGD(p, 0.1), schedule=lambda o: rates.LinearLR(o, 1, 0.2, 4))
    run("step", lambda p: SGD(p, 0.1), schedule=lambda o: rates.StepLR(o, 2, 0.3))


def main() -> None:
    for cases in (linear_cases, norm_cases, window_cases, attention_cases, loss_cases, optimizer_cases):
        cases()
    image_cases()
    recurrent_cases()
    edge_cases()
    more_window_cases()
    more_loss_cases()
    stack_cases()
    fixtures.write("nn/testdata/layers.json.gz", layers)
    fixtures.write("nn/optim/testdata/optimizers.json.gz", optimizers)


if __name__ == "__main__":
    main()
