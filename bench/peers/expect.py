"""Rewrites bench/testdata/expected.json with what PyTorch computes, which the Go tests hold the workloads to."""

import json
from pathlib import Path

import torch

from formula import sample
from peer_pytorch import Workloads

GPT = {"batch": 16, "tokens": 256, "length": 64, "width": 128, "layers": 4, "heads": 4}

# A workload, its sizes, and how many calls.
CASES: list[tuple[str, dict[str, int], int]] = [
    ("gemm", {"batch": 1, "m": 33, "k": 17, "n": 21, "transpose_a": True, "transpose_b": False}, 1),
    ("gemm", {"batch": 3, "m": 8, "k": 16, "n": 12, "transpose_a": False, "transpose_b": True}, 1),
    ("mlp", {"batch": 64, "inputs": 784, "hidden": 256, "outputs": 10}, 20),
    ("gpt", GPT, 20),
    ("dit", {"batch": 2, "length": 48, "width": 32, "layers": 3, "heads": 2, "checkpointed": False}, 5),
]


def main() -> None:
    lines = []
    for name, sizes, calls in CASES:
        step = getattr(Workloads(torch.device("cpu"), "eager"), name)(**sizes)
        samples = [sample(step().numpy()) for _ in range(calls)]
        lines.append(json.dumps({"workload": name, "sizes": sizes, "samples": samples}))
    path = Path(__file__).resolve().parents[1] / "testdata" / "expected.json"
    draft = path.with_suffix(".tmp")
    draft.write_text("[\n" + ",\n".join(lines) + "\n]\n")
    draft.replace(path)


if __name__ == "__main__":
    main()
