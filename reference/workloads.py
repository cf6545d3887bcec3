"""The benchmark's workloads in PyTorch, on the CPU.

    python reference/workloads.py expect   # rewrites bench/testdata/expected.json
    go run ./bench --pytorch python        # starts "workloads.py serve", and times both sides

A workload is a function in WORKLOADS. Its keyword arguments are the fields of the
Go side's sizes, and its numbers come from the formula that bench/formula.go has too.
"""

# Where PyTorch is not installed, all of its types are Any.
# mypy: allow-subclassing-any, allow-untyped-decorators, no-warn-return-any

import argparse
import itertools
import json
import math
import signal
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

Step = Callable[[], Tensor]
Compiler = Callable[[Callable[..., Tensor]], Callable[..., Tensor]]

DATA_STREAM = 1 << 16  # the streams below it are the parameters'
BATCHES = 8  # that training goes round
SAMPLE_SIZE = 64  # about how many elements of a result are compared


def hashes(stream: int, count: int) -> npt.NDArray[np.uint32]:
    """Returns the first words of a stream: a counter through MurmurHash3's finaliser."""
    x = np.arange(count, dtype=np.uint32) + np.uint32(stream * 0x9E3779B9 % 2**32)
    for shift, factor in [(16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)]:
        x = (x ^ (x >> np.uint32(shift))) * np.uint32(factor)
    return x


def uniform(stream: int, *shape: int, centre: float = 0, radius: float = 1) -> Tensor:
    unit = (hashes(stream, math.prod(shape)) >> 8) / 2**23 - 1
    return torch.from_numpy(centre + radius * unit).float().reshape(shape)


def classes(stream: int, count: int, *shape: int) -> Tensor:
    """Returns integers below count. Low ones are commoner, so there is something to learn."""
    words = hashes(stream, math.prod(shape)).astype(np.int64)
    return torch.from_numpy(np.minimum((words >> 16) % count, (words & 0xFFFF) % count)).reshape(shape)


@torch.no_grad()
def initialise(model: nn.Module) -> None:
    for stream, (name, p) in enumerate(model.named_parameters()):
        if p.dim() > 1:
            p.copy_(uniform(stream, *p.shape, radius=1 / math.sqrt(p.shape[-1])))
        else:
            p.copy_(uniform(stream, *p.shape, centre=1 if name.endswith("weight") else 0, radius=0.1))


def training(model: nn.Module, loss_of: Callable[..., Tensor], batches: Sequence[Sequence[Tensor]]) -> Step:
    """Returns a step of AdamW, which takes each of the batches in turn."""
    initialise(model)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3, fused=True)
    turns = itertools.cycle(batches)

    def step() -> Tensor:
        optimizer.zero_grad()
        loss = loss_of(*next(turns))
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def gemm(compiler: Compiler, batch: int, m: int, k: int, n: int, transpose_a: bool, transpose_b: bool) -> Step:
    def operand(stream: int, rows: int, columns: int, transposed: bool) -> Tensor:
        stored = uniform(stream, batch, columns, rows).mT if transposed else uniform(stream, batch, rows, columns)
        return stored.squeeze(0)

    a, b = operand(0, m, k, transpose_a), operand(1, k, n, transpose_b)
    multiply = compiler(lambda a, b: a @ b)
    return lambda: multiply(a, b)


def mlp(compiler: Compiler, batch: int, inputs: int, hidden: int, outputs: int) -> Step:
    model = nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))
    streams = range(DATA_STREAM, DATA_STREAM + 2 * BATCHES, 2)
    batches = [(uniform(s, batch, inputs), classes(s + 1, outputs, batch)) for s in streams]
    return training(model, compiler(lambda x, y: F.cross_entropy(model(x), y)), batches)


class SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int, causal: bool) -> None:
        super().__init__()
        self.heads, self.causal = heads, causal
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (t.unflatten(-1, (self.heads, -1)).transpose(1, 2) for t in self.qkv(x).chunk(3, -1))
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=self.causal)
        return self.out(mixed.transpose(1, 2).flatten(2))


def feed_forward(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, 4 * width), nn.GELU("tanh"), nn.Linear(4 * width, width))


class GPTBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.attend = nn.Sequential(nn.LayerNorm(width), SelfAttention(width, heads, causal=True))
        self.feed = nn.Sequential(nn.LayerNorm(width), feed_forward(width))

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attend(x)
        x = x + self.feed(x)
        return x


class GPT(nn.Module):
    def __init__(self, tokens: int, length: int, width: int, layers: int, heads: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(tokens, width)
        self.positions = nn.Embedding(length, width)
        self.blocks = nn.Sequential(*(GPTBlock(width, heads) for _ in range(layers)))
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, tokens)

    def forward(self, ids: Tensor) -> Tensor:
        return self.head(self.norm(self.blocks(self.tokens(ids) + self.positions.weight)))


def gpt(compiler: Compiler, batch: int, tokens: int, length: int, width: int, layers: int, heads: int) -> Step:
    model = GPT(tokens, length, width, layers, heads)

    def loss_of(text: Tensor) -> Tensor:
        return F.cross_entropy(model(text[:, :-1]).flatten(0, 1), text[:, 1:].flatten())

    batches = [(classes(DATA_STREAM + i, tokens, batch, length + 1),) for i in range(BATCHES)]
    return training(model, compiler(loss_of), batches)


class DiTBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.modulation = nn.Linear(width, 6 * width)
        self.attend = SelfAttention(width, heads, causal=False)
        self.feed = feed_forward(width)

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        shift1, scale1, gate1, shift2, scale2, gate2 = self.modulation(F.silu(condition)).chunk(6, -1)
        x = x + gate1 * self.attend(F.layer_norm(x, x.shape[-1:]) * (1 + scale1) + shift1)
        x = x + gate2 * self.feed(F.layer_norm(x, x.shape[-1:]) * (1 + scale2) + shift2)
        return x


def dit(compiler: Compiler, batch: int, length: int, width: int, layers: int, heads: int, checkpointed: bool) -> Step:
    blocks = nn.ModuleList(DiTBlock(width, heads) for _ in range(layers))

    def loss_of(x: Tensor, condition: Tensor, target: Tensor) -> Tensor:
        for block in blocks:
            x = checkpoint(block, x, condition, use_reentrant=False) if checkpointed else block(x, condition)
        return F.mse_loss(x, target)

    inputs = [uniform(DATA_STREAM + i, batch, rows, width) for i, rows in enumerate([length, 1, length])]
    return training(blocks, compiler(loss_of), [inputs])


def language_model(name: str) -> nn.Module:
    from transformers import AutoModelForCausalLM  # only these workloads need it

    return AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).requires_grad_(False)


def prefill(compiler: Compiler, model: str, tokens: int) -> Step:
    lm = language_model(model)
    ids = classes(DATA_STREAM, lm.config.vocab_size, 1, tokens)
    read = compiler(lambda ids: lm(ids, use_cache=True, logits_to_keep=1).logits)
    return torch.inference_mode()(lambda: read(ids))


@torch.inference_mode()
def decode(compiler: Compiler, model: str, position: int) -> Step:
    lm = language_model(model)
    ids = classes(DATA_STREAM, lm.config.vocab_size, 1, position + 1)
    cache = lm(ids[:, :-1], use_cache=True, logits_to_keep=1).past_key_values
    read = compiler(lambda ids: lm(ids, past_key_values=cache).logits)

    def step() -> Tensor:
        cache.crop(position)
        return read(ids[:, -1:])

    return torch.inference_mode()(step)


def embed(compiler: Compiler, model: str, texts: int, tokens: int, words: list[str]) -> Step:
    from sentence_transformers import SentenceTransformer

    encoder = SentenceTransformer(model, device="cpu")
    encoder[0].auto_model.forward = compiler(encoder[0].auto_model.forward)
    batch = [" ".join(words[i] for i in row) for row in classes(DATA_STREAM, len(words), texts, tokens - 2).tolist()]
    return lambda: encoder.encode(batch, batch_size=texts, convert_to_tensor=True)


WORKLOADS: dict[str, Callable[..., Step]] = {
    "gemm": gemm,
    "mlp": mlp,
    "gpt": gpt,
    "dit": dit,
    "prefill": prefill,
    "decode": decode,
    "embed": embed,
}

COMPILERS: dict[str, Compiler] = {"eager": lambda f: f, "compile": lambda f: torch.compile(f, dynamic=False)}

# What the Go tests hold the workloads to: a name, its sizes, and how many calls.
EXPECTED: list[tuple[str, dict[str, int], int]] = [
    ("gemm", {"batch": 1, "m": 33, "k": 17, "n": 21, "transpose_a": True, "transpose_b": False}, 1),
    ("gemm", {"batch": 3, "m": 8, "k": 16, "n": 12, "transpose_a": False, "transpose_b": True}, 1),
    ("mlp", {"batch": 64, "inputs": 784, "hidden": 256, "outputs": 10}, 20),
    ("gpt", {"batch": 16, "tokens": 256, "length": 64, "width": 128, "layers": 4, "heads": 4}, 20),
    ("dit", {"batch": 2, "length": 48, "width": 32, "layers": 3, "heads": 2, "checkpointed": False}, 5),
]


def sample(result: Tensor) -> list[float]:
    """Returns elements from all over a result. An odd stride keeps them out of one column."""
    return result.flatten()[:: result.numel() // SAMPLE_SIZE | 1].tolist()


def expect(path: Path) -> None:
    cases = []
    for name, sizes, calls in EXPECTED:
        step = WORKLOADS[name](COMPILERS["eager"], **sizes)
        cases.append(json.dumps({"workload": name, "sizes": sizes, "samples": [sample(step()) for _ in range(calls)]}))
    draft = path.with_suffix(".tmp")
    draft.write_text("[\n" + ",\n".join(cases) + "\n]\n")
    draft.replace(path)


def wait_until_idle() -> None:
    """Waits for OpenMP's threads to stop spinning, so that they take nothing from the other side.

    Telling them not to spin would slow PyTorch down instead.
    """
    nap = 0.02
    for _ in range(100):
        before = time.process_time()
        time.sleep(nap)
        if time.process_time() - before < nap / 20:
            return
    raise RuntimeError("PyTorch's threads never rest; unset OMP_WAIT_POLICY, GOMP_SPINCOUNT and KMP_BLOCKTIME")


def serve(threads: int) -> None:
    """Answers each line of JSON on standard input with one on standard output.

    A request names a workload, its sizes and a mode, and says how many calls to time.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which ends this process
    replies, sys.stdout = sys.stdout, sys.stderr
    torch.set_num_threads(threads)
    steps: dict[str, Step] = {}
    for line in sys.stdin:
        request: dict[str, Any] = json.loads(line)
        calls = request.pop("calls")
        key = json.dumps(request)
        if key not in steps:
            steps[key] = WORKLOADS[request["workload"]](COMPILERS[request["mode"]], **request["sizes"])
        step = steps[key]

        start = time.perf_counter_ns()
        for _ in range(calls - 1):
            step()
        result = step()
        elapsed = time.perf_counter_ns() - start

        reply = {"nanoseconds": elapsed, "sample": sample(result), "version": torch.__version__}
        wait_until_idle()
        print(json.dumps(reply), file=replies, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=["expect", "serve"])
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    args = parser.parse_args()
    if args.command == "serve":
        serve(args.threads)
    else:
        expect(Path(__file__).resolve().parents[1] / "bench" / "testdata" / "expected.json")


if __name__ == "__main__":
    main()
