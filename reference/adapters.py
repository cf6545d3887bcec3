"""Writes the test files of nn/weights, and checks that Python reads what that package writes."""

import json

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import fixtures

WEIGHTS = fixtures.ROOT / "nn/weights/testdata"


def every_type() -> dict[str, torch.Tensor]:
    """Returns the values of everyType in nn/weights' tests."""
    numbers = torch.tensor([[-2.5, 0, 0.125], [1, 3, 200]])
    return {
        "float32": numbers,
        "float16": numbers.half(),
        "bfloat16": numbers.bfloat16(),
        "int32": torch.tensor([-7, 1 << 30, 5], dtype=torch.int32),
        "int64": torch.tensor(-1 << 40),
        "uint8": torch.tensor([0, 1, 255], dtype=torch.uint8),
        "bool": torch.tensor([True, False, True]),
        "empty": torch.zeros(2, 0),
    }


def write_weights() -> None:
    tensors = every_type()
    save_file(tensors, WEIGHTS / "python.safetensors")
    others = {"float64": torch.tensor([0.1, -3], dtype=torch.float64), "int8": torch.tensor([-1], dtype=torch.int8)}
    save_file(others, WEIGHTS / "others.safetensors")

    sharded = WEIGHTS / "sharded"
    sharded.mkdir(exist_ok=True)
    homes = {name: f"model-0000{1 + i % 2}-of-00002.safetensors" for i, name in enumerate(tensors)}
    for home in set(homes.values()):
        save_file({name: t for name, t in tensors.items() if homes[name] == home}, sharded / home, {"format": "pt"})
    index = {"metadata": {"total_size": sum(t.nbytes for t in tensors.values())}, "weight_map": homes}
    (sharded / "model.safetensors.index.json").write_text(json.dumps(index, indent=2) + "\n")


def check_weights() -> None:
    """Reads a file whose bytes a Go test holds equal to what is saved."""
    path = WEIGHTS / "version1.safetensors"
    torch.testing.assert_close(load_file(path), every_type(), rtol=0, atol=0)
    with safe_open(path, "pt") as file:
        assert file.metadata()["reprise.version"] == "1"
    print(f"safetensors reads {path.name}")


if __name__ == "__main__":
    write_weights()
    check_weights()
