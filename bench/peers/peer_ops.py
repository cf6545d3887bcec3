"""Single ops in PyTorch. Each comes from a table in bench/ops.go or bench/sweep.go, as an expression of x, y and z."""

# Where PyTorch is not installed, all of its types are Any.
# mypy: allow-subclassing-any, no-warn-return-any

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from formula import DATA_STREAM, SAMPLE_SIZE, Floats, classes, uniform
from peer_pytorch import PyTorch
from serve import Step, serve


@dataclass
class Draw:
    """Random numbers, of which only the distribution can be compared."""

    values: Tensor


@functools.lru_cache(maxsize=16)  # most ops share theirs
def operand(stream: int, dtype: str, dims: tuple[int, ...], centre: float, below: int, index: bool) -> Tensor:
    if below:
        values = torch.from_numpy(classes(stream, below, *dims)) + int(centre)
    else:
        values = torch.from_numpy(uniform(stream, *dims, centre=centre))
    return values.to(torch.int64 if index else getattr(torch, dtype))


class Ops(PyTorch):
    def start(self, workload: str, mode: str, sizes: dict[str, Any]) -> Step:
        described = [each | {"dims": tuple(each["dims"])} for each in sizes["operands"] or []]
        operands = [operand(stream, **each).to(self.device).detach() for stream, each in enumerate(described)]
        names = ", ".join("xyz"[: len(operands)])
        op = eval(f"lambda {names}: {sizes['expression']}", {"torch": torch, "F": F, "device": self.device})
        if sizes["random"]:
            return lambda: Draw(op(*operands))
        if not sizes["gradients"]:
            return lambda: op(*operands)

        wrt = [x.requires_grad_() for x in operands[: sizes["gradients"]]]
        upstream = torch.as_tensor(uniform(DATA_STREAM, *op(*operands).shape), device=self.device)
        return lambda: torch.autograd.grad(op(*operands), wrt, upstream)[0]

    def fetch(self, result: Tensor | Draw) -> Floats:
        if not isinstance(result, Draw):
            return super().fetch(result)
        values = np.sort(super().fetch(result.values).ravel())
        return values[(2 * np.arange(SAMPLE_SIZE) + 1) * values.size // (2 * SAMPLE_SIZE)]


if __name__ == "__main__":
    serve(Ops)
