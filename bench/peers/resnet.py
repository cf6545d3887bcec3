"""The workloads of bench/resnet.go, from transformers' model. Both peers need PyTorch and transformers for them."""

# Where PyTorch is not installed, all of its types are Any.
# mypy: no-warn-return-any

import io
import itertools
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import ResNetForImageClassification

from formula import BATCHES, DATA_STREAM, classes, uniform
from serve import Step

Function = Callable[..., Tensor]


def exported(model: str, shape: list[int]) -> bytes:
    """Returns an ONNX file for pixels of just one shape, which lets onnxruntime plan the most."""
    resnet = ResNetForImageClassification.from_pretrained(model, return_dict=False).eval()
    file = io.BytesIO()
    torch.onnx.export(resnet, (torch.zeros(shape),), file, input_names=["pixels"], dynamo=False)
    return file.getvalue()


def training(
    model: str, shape: list[int], device: torch.device, channels_last: bool, compiled: Callable[[Function], Function]
) -> Step:
    """Returns a step of SGD with momentum, which takes each batch in turn. They stay on the device, in its layout."""
    layout = torch.channels_last if channels_last else torch.contiguous_format
    resnet = ResNetForImageClassification.from_pretrained(model).to(device, memory_format=layout).train()
    batches = itertools.cycle(
        [
            (
                torch.from_numpy(uniform(stream, *shape)).to(device, memory_format=layout),
                torch.from_numpy(classes(stream + 1, resnet.num_labels, shape[0])).to(device),
            )
            for stream in range(DATA_STREAM, DATA_STREAM + 2 * BATCHES, 2)
        ]
    )
    optimizer = torch.optim.SGD(resnet.parameters(), lr=1e-4, momentum=0.9, fused=True)
    loss_of = compiled(lambda pixels, labels: F.cross_entropy(resnet(pixels).logits, labels))

    def step() -> Tensor:
        optimizer.zero_grad()
        loss = loss_of(*next(batches))
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step
