"""Fetches or exports real ONNX models, and records what onnxruntime makes of them, for the Go package onnx.

    python reference/onnx_models.py FOLDER [NAME...]

Each model gets a folder in the layout of ONNX's own test data: model.onnx, and a test_data_set_N for each input size.
One that is there already is kept. It needs `pip install torch transformers onnx onnxscript onnxruntime`.
"""

# mypy: disable-error-code="import-not-found, import-untyped, no-untyped-call, misc"

import argparse
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
import transformers
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

Inputs = dict[str, NDArray[Any]]
Axes = dict[str, dict[int, str]]  # the axes of each input that vary, and their names

KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"
LAYERS, KEY_HEADS, HEAD_WIDTH, VOCABULARY = 2, 2, 32, 500  # of the decoder
PAST = [f"past.{layer}.{part}" for layer in range(LAYERS) for part in ["key", "value"]]


def fetch(repository: str, file: str, path: Path) -> None:
    path.symlink_to(Path(hf_hub_download(repository, file)).resolve())


def kokoro_without_phases(path: Path) -> None:
    """Writes Kokoro with its one Atan, and the turns by π after that, replaced by magnitudes, which are continuous."""
    model = onnx.load(hf_hub_download(*KOKORO))
    values = {node.output[0] for node in model.graph.node if node.op_type == "Atan"}
    for node in model.graph.node:
        if node.op_type == "Concat" and node.input[-1] in values:
            node.input[1] = node.input[0]
            break
        if values.intersection(node.input):
            values.update(node.output)
    onnx.save(model, path)


def export(
    module: torch.nn.Module, example: Inputs, axes: Axes, outputs: list[str], path: Path, *, dynamo: bool
) -> None:
    """Writes a module, whose forward takes one tuple, with torch.export's exporter or TorchScript's."""
    options: dict[str, Any] = {"dynamic_axes": axes, "opset_version": 13}  # which spells out the norms
    if dynamo:
        shapes = tuple(dict.fromkeys(axes[name], torch.export.Dim.DYNAMIC) for name in example)
        options = {"dynamic_shapes": (shapes,), "verbose": False}
    elif isinstance(module, Decoder):
        options["opset_version"] = 17
    arguments = (tuple(torch.from_numpy(x) for x in example.values()),)
    torch.onnx.export(
        module.eval(), arguments, path, input_names=list(example), output_names=outputs, dynamo=dynamo, **options
    )


class Classifier(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, inputs: tuple[torch.Tensor]) -> torch.Tensor:
        return self.model(*inputs).logits


class Decoder(torch.nn.Module):
    """A small Llama, which takes the keys and values of the past and returns them with those of its tokens."""

    def __init__(self) -> None:
        super().__init__()
        config = transformers.LlamaConfig(
            vocab_size=VOCABULARY,
            hidden_size=4 * HEAD_WIDTH,
            intermediate_size=192,
            num_hidden_layers=LAYERS,
            num_attention_heads=4,
            num_key_value_heads=KEY_HEADS,
        )
        self.model = seeded(transformers.LlamaForCausalLM(config))

    def forward(self, inputs: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
        tokens, mask, positions, *past = inputs
        cache = transformers.DynamicCache()
        for layer in range(LAYERS):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = self.model(tokens, attention_mask=mask, position_ids=positions, past_key_values=cache).logits
        return logits, *(part for layer in cache.layers for part in [layer.keys, layer.values])


def seeded(model: torch.nn.Module) -> torch.nn.Module:
    """Gives a model weights with which every gain, bias and attention score matters, as its first ones do not."""
    generator = torch.Generator().manual_seed(1)
    for name, p in model.named_parameters():
        noise = torch.randn(p.shape, generator=generator)
        p.data = noise * p[0].numel() ** -0.5 if p.dim() > 1 else noise * 0.2 + name.endswith("weight")
    return model


def resnet(path: Path, *, dynamo: bool) -> None:
    model = Classifier(transformers.ResNetForImageClassification.from_pretrained("microsoft/resnet-50"))
    axes = {"pixels": {0: "batch", 2: "height", 3: "width"}}
    export(model, next(images((2, 224, 192))), axes, ["logits"], path, dynamo=dynamo)


def vit(path: Path, *, dynamo: bool) -> None:
    config = transformers.ViTConfig(
        hidden_size=192, intermediate_size=768, num_hidden_layers=2, num_attention_heads=3, num_labels=100
    )
    config._attn_implementation = "sdpa" if dynamo else "eager"
    model = Classifier(seeded(transformers.ViTForImageClassification(config)))
    export(model, next(images((2, 224, 224))), {"pixels": {0: "batch"}}, ["logits"], path, dynamo=dynamo)


def decoder(path: Path, *, dynamo: bool) -> None:
    axes = {"tokens": {0: "batch", 1: "new"}, "mask": {0: "batch", 1: "all"}, "positions": {0: "batch", 1: "new"}}
    axes |= {name: {0: "batch", 2: "past"} for name in PAST}
    outputs = ["logits", *(name.replace("past", "present") for name in PAST)]
    export(Decoder(), next(steps((2, 5, 3))), axes, outputs, path, dynamo=dynamo)


def images(*sizes: tuple[int, int, int]) -> Iterator[Inputs]:
    rng = np.random.default_rng(1)
    for batch, height, width in sizes:
        yield {"pixels": rng.standard_normal((batch, 3, height, width), dtype=np.float32)}


def texts(*sizes: tuple[int, int]) -> Iterator[Inputs]:
    """Yields batches in which each text is shorter than the one before, and is padded."""
    rng = np.random.default_rng(1)
    for batch, length in sizes:
        mask = (np.arange(length) < length - 3 * np.arange(batch)[:, None]).astype(np.int64)
        ids = rng.integers(2000, 20000, mask.shape) * mask
        yield {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def steps(*sizes: tuple[int, int, int]) -> Iterator[Inputs]:
    """Yields batches of new tokens after some past ones, with more padding at the start of each later row."""
    rng = np.random.default_rng(1)
    for batch, past, new in sizes:
        mask = (np.arange(past + new) >= np.arange(batch)[:, None]).astype(np.int64)
        tokens, positions = rng.integers(0, VOCABULARY, (batch, new)), mask.cumsum(1)[:, past:] - 1
        cache = {name: rng.standard_normal((batch, KEY_HEADS, past, HEAD_WIDTH), dtype=np.float32) for name in PAST}
        yield {"tokens": tokens, "mask": mask, "positions": positions, **cache}


def piper_phonemes(*lengths: int) -> Iterator[Inputs]:
    rng = np.random.default_rng(1)
    for length in lengths:
        ids = np.zeros((1, length), dtype=np.int64)
        ids[0, ::2] = rng.integers(14, 38, (length + 1) // 2)  # letters, with a blank after each
        yield {"input": ids, "input_lengths": np.array([length]), "scales": np.array([0, 1, 0], np.float32)}  # no noise


def kokoro_phonemes(*lengths: int) -> Iterator[Inputs]:
    rng = np.random.default_rng(1)
    for length in lengths:
        ids = np.pad(rng.integers(43, 69, (1, length)), [(0, 0), (1, 1)])
        style = rng.standard_normal((1, 256), dtype=np.float32) / 10
        yield {"input_ids": ids, "style": style, "speed": np.ones(1, np.float32)}


MINILM = partial(fetch, "Xenova/all-MiniLM-L6-v2")
TEXTS = [(1, 7), (3, 32), (2, 130), *[(1, 3)] * 13]  # in the short ones, quantising seldom meets a tie

# What writes each model, and its inputs.
MODELS: dict[str, tuple[Callable[[Path], None], Iterator[Inputs]]] = {
    "minilm": (partial(MINILM, "onnx/model.onnx"), texts(*TEXTS)),
    "minilm-quantized": (partial(MINILM, "onnx/model_quantized.onnx"), texts(*TEXTS)),
    "piper": (
        partial(fetch, "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
        piper_phonemes(3, 21, 50),
    ),
    "kokoro": (partial(fetch, *KOKORO), kokoro_phonemes(6)),
    "kokoro-without-phases": (kokoro_without_phases, kokoro_phonemes(6)),
}
for exporter, dynamo in {"torchscript": False, "dynamo": True}.items():
    MODELS |= {
        f"resnet-{exporter}": (partial(resnet, dynamo=dynamo), images((1, 224, 224), (2, 64, 96), (1, 75, 50))),
        f"vit-{exporter}": (partial(vit, dynamo=dynamo), images((1, 224, 224), (2, 224, 224), (5, 224, 224))),
        f"decoder-{exporter}": (partial(decoder, dynamo=dynamo), steps((1, 0, 9), (1, 9, 1), (3, 40, 6))),
    }


def record(name: str, folder: Path) -> None:
    write, sets = MODELS[name]
    write(folder / "model.onnx")
    session = onnxruntime.InferenceSession(folder / "model.onnx", providers=["CPUExecutionProvider"])
    for n, inputs in enumerate(sets):
        target = folder / f"test_data_set_{n}"
        target.mkdir()
        ordered = [inputs[v.name] for v in session.get_inputs()]
        for kind, arrays in {"input": ordered, "output": session.run(None, inputs)}.items():
            for i, array in enumerate(arrays):
                onnx.save_tensor(onnx.numpy_helper.from_array(array), target / f"{kind}_{i}.pb")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="name", help=f"of {', '.join(MODELS)}; the default is all")
    args = parser.parse_args()
    if unknown := set(args.names) - set(MODELS):
        parser.error(f"there is no model {min(unknown)}; the choices are {', '.join(MODELS)}")
    for name in args.names or MODELS:
        if not (args.folder / name).exists():
            draft = args.folder / f".{name}"
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(parents=True)
            record(name, draft)
            draft.rename(args.folder / name)
        print(args.folder / name, flush=True)


if __name__ == "__main__":
    main()
