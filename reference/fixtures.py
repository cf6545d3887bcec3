"""Writes named tensors to a file that the Go package internal/test/fixture reads.

The file is gzipped JSON. Each name has a type, a shape, and the elements as
little-endian bytes in base64, so NaN and Inf survive. The same tensors always
give the same file.
"""

import base64
import gzip
import json
from collections.abc import Mapping
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parent.parent

DTYPES = {
    torch.float32: "float32",
    torch.float16: "float16",
    torch.bfloat16: "bfloat16",
    torch.int32: "int32",
    torch.int64: "int64",
    torch.uint8: "uint8",
    torch.bool: "bool",
    torch.int8: "int8",
    torch.int16: "int16",
    torch.uint16: "uint16",
    torch.uint32: "uint32",
    torch.uint64: "uint64",
}


def encode(tensor: torch.Tensor) -> dict[str, object]:
    """Returns a tensor's entry. Reprise has no float64, so that is rounded to float32."""
    if tensor.dtype == torch.float64:
        tensor = tensor.float()
    flat = torch.empty(tensor.numel(), dtype=tensor.dtype).copy_(tensor.detach().flatten())
    return {
        "dtype": DTYPES[tensor.dtype],
        "shape": list(tensor.shape),
        "data": base64.b64encode(bytes(flat.view(torch.uint8).tolist())).decode(),
    }


def write(path: str, tensors: Mapping[str, torch.Tensor]) -> None:
    """Replaces a file, whose path is from the root of the repository."""
    text = json.dumps({name: encode(t) for name, t in tensors.items()}, sort_keys=True, separators=(",", ":"))
    target = ROOT / path
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_suffix(".partial")
    partial.write_bytes(gzip.compress(text.encode(), mtime=0))
    partial.replace(target)
    print(f"{path}: {len(tensors)} tensors, {target.stat().st_size} bytes")
