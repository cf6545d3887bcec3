"""The workloads in PyTorch. Language models need transformers; lora needs peft, and embed sentence-transformers.

A workload is a method of Workloads. Its keyword arguments are the fields of the Go side's task.
Beside a GPU it runs on PyTorch's accelerator, if there is one, and otherwise on the CPU.
"""

# Where PyTorch is not installed, all of its types are Any.
# mypy: allow-untyped-decorators, no-warn-return-any

import argparse
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy.typing as npt
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from formula import BATCHES, DATA_STREAM, Floats, classes, gemm_operands, uniform
from serve import Peer, Step, Unavailable, serve
from torch_layers import GPT, DiTBlock

Function = Callable[..., Tensor]


@torch.no_grad()
def initialise(model: nn.Module) -> None:
    for stream, (name, p) in enumerate(model.named_parameters()):
        if p.dim() > 1:
            values = uniform(stream, *p.shape, radius=1 / math.sqrt(p.shape[-1]))
        else:
            values = uniform(stream, *p.shape, centre=1 if name.endswith("weight") else 0, radius=0.1)
        p.copy_(torch.from_numpy(values))


@torch.no_grad()
def initialise_adapter(model: nn.Module) -> None:
    """Leaves each B at zero, as PEFT made it."""
    downs = {name: p for name, p in model.named_parameters() if ".lora_A." in name}
    for stream, (_, p) in enumerate(sorted(downs.items())):
        p.copy_(torch.from_numpy(uniform(stream, *p.shape, radius=1 / math.sqrt(p.shape[-1]))))


def cuda_graph(function: Function, examples: Sequence[Tensor]) -> Function:
    """Captures a function, which must first run a few times on a stream other than the default."""
    inputs = [x.clone() for x in examples]
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            function(*inputs)
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = function(*inputs)

    def replay(*arguments: Tensor) -> Tensor:
        for captured, argument in zip(inputs, arguments, strict=True):
            captured.copy_(argument)
        graph.replay()
        return result

    # A graph does not keep alive the tensors that it uses. The function does, and this keeps the function.
    return functools.update_wrapper(replay, function)


@dataclass
class Workloads:
    device: torch.device
    mode: str  # "eager", "compile" or, for training, "graph"

    def tensor(self, values: npt.NDArray[Any]) -> Tensor:
        return torch.from_numpy(values).to(self.device)

    def compile(self, function: Function) -> Function:
        return torch.compile(function, dynamic=False) if self.mode == "compile" else function

    def training(
        self,
        model: nn.Module,
        loss_of: Function,
        batches: Sequence[Sequence[npt.NDArray[Any]]],
        mixed: bool = False,
        initialise: Callable[[nn.Module], None] = initialise,
    ) -> Step:
        """Returns a step of AdamW, which takes each of the batches in turn. They stay on the device."""
        initialise(model.to(self.device))
        data = [[self.tensor(x) for x in batch] for batch in batches]
        trained = [p for p in model.parameters() if p.requires_grad]
        optimizer = torch.optim.AdamW(trained, lr=1e-3, fused=True, capturable=self.mode == "graph")
        scaler = torch.amp.GradScaler(self.device.type, enabled=mixed)  # if not enabled, it passes all through
        if mixed:
            loss_of = torch.autocast(self.device.type, torch.float16)(loss_of)
        loss_of = self.compile(loss_of)

        def update(*batch: Tensor) -> Tensor:
            optimizer.zero_grad()
            loss = loss_of(*batch)
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            return loss.detach()

        step = update
        if self.mode == "graph":
            step = cuda_graph(update, data[0])
            # Warming up trained the model. Undo that in place, since the graph has the addresses.
            initialise(model)
            for state in optimizer.state.values():
                for value in state.values():
                    value.zero_()
        turns = itertools.cycle(data)
        return lambda: step(*next(turns))

    def gemm(self, float16: bool = False, **sizes: Any) -> Step:  # noqa: ANN401
        a, b = (self.tensor(x).to(torch.float16 if float16 else torch.float32) for x in gemm_operands(**sizes))
        multiply = self.compile(lambda a, b: a @ b)
        return lambda: multiply(a, b)

    matvec = gemm

    def mlp(self, batch: int, inputs: int, hidden: int, outputs: int) -> Step:
        model = nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))
        streams = range(DATA_STREAM, DATA_STREAM + 2 * BATCHES, 2)
        batches = [(uniform(s, batch, inputs), classes(s + 1, outputs, batch)) for s in streams]
        return self.training(model, lambda x, y: F.cross_entropy(model(x), y), batches)

    def gpt(
        self, batch: int, tokens: int, length: int, width: int, layers: int, heads: int, mixed: bool = False
    ) -> Step:
        model = GPT(tokens, length, width, layers, heads)

        def loss_of(text: Tensor) -> Tensor:
            return F.cross_entropy(model(text[:, :-1]).flatten(0, 1), text[:, 1:].flatten())

        batches = [(classes(DATA_STREAM + i, tokens, batch, length + 1),) for i in range(BATCHES)]
        return self.training(model, loss_of, batches, mixed)

    def dit(self, batch: int, length: int, width: int, layers: int, heads: int, checkpointed: bool) -> Step:
        blocks = nn.ModuleList(DiTBlock(width, heads) for _ in range(layers))

        def loss_of(x: Tensor, condition: Tensor, target: Tensor) -> Tensor:
            for block in blocks:
                x = checkpoint(block, x, condition, use_reentrant=False) if checkpointed else block(x, condition)
            return F.mse_loss(x, target)

        inputs = [uniform(DATA_STREAM + i, batch, rows, width) for i, rows in enumerate([length, 1, length])]
        return self.training(blocks, loss_of, [inputs])

    def resnet(self, model: str, batch: int, size: int, train: bool) -> Step:
        from resnet import training

        return training(model, [batch, 3, size, size], self.device, self.mode != "eager", self.compile)

    def whisper(self, model: str, speak: list[str], seconds: int) -> Step:
        from whisper_steps import transcription

        return transcription(model, speak, seconds, self.device, None if self.mode == "eager" else self.compile)

    def language_model(self, name: str) -> nn.Module:
        from transformers import AutoModelForCausalLM

        return AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).requires_grad_(False).to(self.device)

    def prefill(self, model: str, tokens: int) -> Step:
        lm = self.language_model(model)
        ids = self.tensor(classes(DATA_STREAM, lm.config.vocab_size, 1, tokens))
        read = self.compile(lambda ids: lm(ids, use_cache=True, logits_to_keep=1).logits)
        return torch.inference_mode()(lambda: read(ids).cpu())

    @torch.inference_mode()
    def decode(self, model: str, position: int) -> Step:
        lm = self.language_model(model)
        ids = self.tensor(classes(DATA_STREAM, lm.config.vocab_size, 1, position + 1))
        cache = lm(ids[:, :-1], use_cache=True, logits_to_keep=1).past_key_values
        read = self.compile(lambda ids: lm(ids, past_key_values=cache).logits)

        def step() -> Tensor:
            logits = read(ids[:, -1:]).cpu()  # as on the Go side: the next token depends on them
            cache.crop(-1)
            return logits

        return torch.inference_mode()(step)

    def lora(self, model: str, batch: int, length: int, rank: int, checkpointed: bool) -> Step:
        from peft import LoraConfig, get_peft_model

        lm = self.language_model(model)
        if checkpointed:
            lm.gradient_checkpointing_enable({"use_reentrant": False})
        adapted = get_peft_model(lm, LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear")).train()

        def loss_of(text: Tensor) -> Tensor:
            return F.cross_entropy(adapted(text[:, :-1], use_cache=False).logits.flatten(0, 1), text[:, 1:].flatten())

        batches = [(classes(DATA_STREAM + i, lm.config.vocab_size, batch, length + 1),) for i in range(BATCHES)]
        return self.training(adapted, loss_of, batches, initialise=initialise_adapter)

    def embed(self, model: str, texts: int, tokens: int, words: list[str]) -> Step:
        from sentence_transformers import SentenceTransformer

        encoder = SentenceTransformer(model, device=self.device.type)
        encoder[0].auto_model.forward = self.compile(encoder[0].auto_model.forward)
        batch = [" ".join(words[i] for i in row) for row in classes(DATA_STREAM, len(words), texts, tokens - 2)]
        return lambda: encoder.encode(batch, batch_size=texts, convert_to_tensor=True).cpu()


class PyTorch(Peer):
    def __init__(self, args: argparse.Namespace) -> None:
        torch.set_num_threads(args.threads)
        torch.set_float32_matmul_precision("highest")  # no TF32
        self.gpu = args.gpu and torch.accelerator.is_available()
        self.device = torch.accelerator.current_accelerator() if self.gpu else torch.device("cpu")
        where = f"the CPU ({args.threads} threads)"
        if self.gpu:
            module = torch.get_device_module(self.device)
            where = module.get_device_name() if hasattr(module, "get_device_name") else self.device.type
        self.name = f"PyTorch {torch.__version__} on {where}"

    def start(self, workload: str, mode: str, sizes: dict[str, Any]) -> Step:
        if mode == "graph" and self.device.type != "cuda":  # which is also ROCm's name
            raise Unavailable
        return getattr(Workloads(self.device, mode), workload)(**sizes)

    def wait(self) -> None:
        if self.gpu:
            torch.accelerator.synchronize()

    def fetch(self, result: Tensor) -> Floats:
        return result.float().cpu().numpy()


if __name__ == "__main__":
    serve(PyTorch)
