"""The training workloads under PyTorch's DistributedDataParallel, with Gloo, on ranks of one thread.

--threads is the number of ranks, among which each batch is split. One rank is plain PyTorch.
This process is rank 0, and tells the others what to do through pipes.
"""

# Where PyTorch is not installed, all of its types are Any.
# mypy: allow-subclassing-any, no-warn-return-any

import argparse
import contextlib
import multiprocessing
import tempfile
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any

import numpy.typing as npt
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from formula import Floats
from peer_pytorch import Function, Workloads, initialise
from serve import Peer, Step, serve


class Loss(nn.Module):
    """A model's loss as a module, since DDP acts around a module's forward."""

    def __init__(self, model: nn.Module, loss_of: Function) -> None:
        super().__init__()
        self.model, self.loss_of = model, loss_of

    def forward(self, *batch: Tensor) -> Tensor:
        return self.loss_of(*batch)


class SplitWorkloads(Workloads):
    def training(
        self,
        model: nn.Module,
        loss_of: Function,
        batches: Sequence[Sequence[npt.NDArray[Any]]],
        mixed: bool = False,
        initialise: Callable[[nn.Module], None] = initialise,
    ) -> Step:
        rank, ranks = dist.get_rank(), dist.get_world_size()
        own = [[x[len(x) * rank // ranks : len(x) * (rank + 1) // ranks] for x in batch] for batch in batches]
        parallel = DistributedDataParallel(Loss(model, loss_of), gradient_as_bucket_view=True)
        step = super().training(model, parallel, own, mixed, initialise)

        def mean_loss() -> Tensor:
            loss = step()
            dist.all_reduce(loss)
            return loss / ranks

        return mean_loss


def join(store: str, rank: int, ranks: int) -> Workloads:
    torch.set_num_threads(1)
    if ranks == 1:
        return Workloads(torch.device("cpu"), "eager")
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=ranks)
    return SplitWorkloads(torch.device("cpu"), "eager")


def follow(store: str, rank: int, ranks: int, orders: Connection) -> None:
    """Starts the workload that rank 0 names, and then takes a step for each further message."""
    workloads = join(store, rank, ranks)
    workload, sizes = orders.recv()
    step = getattr(workloads, workload)(**sizes)
    with contextlib.suppress(EOFError):  # rank 0 has ended
        while orders.recv():
            step()


class DDP(Peer):
    def __init__(self, args: argparse.Namespace) -> None:
        self.name = f"PyTorch {torch.__version__} on {args.threads} ranks"
        self.folder = tempfile.TemporaryDirectory()
        store, context = f"{self.folder.name}/store", multiprocessing.get_context("spawn")
        self.followers = []
        for rank in range(1, args.threads):
            theirs, ours = context.Pipe(duplex=False)
            context.Process(target=follow, args=(store, rank, args.threads, theirs), daemon=True).start()
            self.followers.append(ours)
        self.workloads = join(store, 0, args.threads)

    def tell(self, message: object) -> None:
        for follower in self.followers:
            follower.send(message)

    def start(self, workload: str, mode: str, sizes: dict[str, Any]) -> Step:
        self.tell((workload, sizes))
        own = getattr(self.workloads, workload)(**sizes)

        def step() -> Tensor:
            self.tell("step")
            return own()

        return step

    def fetch(self, result: Tensor) -> Floats:
        return result.numpy()


if __name__ == "__main__":
    serve(DDP)
