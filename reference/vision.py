"""Writes what the Go package models/vision is tested against, from transformers and Pillow.

    python reference/vision.py tiny   # small random models and drawn pictures, in models/vision/testdata
    python reference/vision.py real   # the published models' labels for the photographs in Go's own tests

It needs `pip install pillow==13.0.0`, and `real` needs the go command.
"""

# mypy: disable-error-code="import-not-found, import-untyped, no-untyped-call"

import argparse
import io
import json
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import transformers as tf
from PIL import ExifTags, Image
from transformers.image_utils import load_image

import fixtures

TESTDATA = "models/vision/testdata"
LABELS = {"id2label": dict(enumerate(["ant", "bee", "cat", "dog", "eel", "fox", "gnu"]))}
IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}


def drawn(width: int, height: int) -> Image.Image:
    """Returns a picture with smooth colours and sharp edges, which no flip or turn leaves alike."""
    y, x = np.mgrid[:height, :width]
    waves = [np.sin(x / 5 + y / 11), np.cos(y / 4 - x / 13), np.sin((x + y) / 7 + 1)]
    pixels = (127.5 + 127.5 * np.stack(waves, -1)).astype(np.uint8)
    pixels[: height // 4, : width // 3] = 255
    pixels[height // 2 : height // 2 + 2, width // 2 :] = 0
    return Image.fromarray(pixels)


def as_tensor(data: bytes) -> torch.Tensor:
    return torch.frombuffer(bytearray(data), dtype=torch.uint8)


def saved(picture: Image.Image, kind: str, **options: object) -> bytes:
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def on_white(picture: Image.Image) -> Image.Image:
    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))


def decoding() -> dict[str, torch.Tensor]:
    """Returns files of each kind, and their pixels as transformers loads them.

    There are two exceptions. It uncovers what is beneath transparency, and turns 16-bit greys white.
    """
    colour = drawn(37, 26)
    clear = colour.copy()
    clear.putalpha(colour.getchannel("G").transpose(Image.Transpose.ROTATE_180))
    opaque = {
        "png/rgb": saved(colour, "png"),
        "png/grey": saved(colour.convert("L"), "png"),
        "png/1-bit": saved(colour.convert("1"), "png"),
        "png/palette": saved(colour.quantize(40), "png"),
        "png/animated": saved(colour, "png", save_all=True, append_images=[colour.rotate(180)]),
        "jpeg/444": saved(colour, "jpeg", subsampling="4:4:4"),
        "jpeg/422": saved(colour, "jpeg", subsampling="4:2:2"),
        "jpeg/420": saved(colour, "jpeg", subsampling="4:2:0"),
        "jpeg/progressive": saved(colour, "jpeg", progressive=True),
        "jpeg/grey": saved(colour.convert("L"), "jpeg"),
        "jpeg/cmyk": saved(Image.merge("CMYK", clear.split()), "jpeg"),
        "lossless-webp/rgb": saved(colour, "webp", lossless=True),
        "lossy-webp/rgb": saved(colour, "webp"),
    }
    for value in range(1, 9):
        exif = Image.Exif()
        exif[ExifTags.Base.Make], exif[ExifTags.Base.Orientation] = "a camera", value
        exif.endian = "<>"[value % 2]
        small = drawn(12, 7)
        opaque[f"png/orientation-{value}"] = saved(small, "png", exif=exif)
        opaque[f"jpeg/orientation-{value}"] = saved(small, "jpeg", exif=exif)
        opaque[f"lossless-webp/orientation-{value}"] = saved(small, "webp", exif=exif, lossless=True)
    # Pillow takes one prefix off as it saves, so this file has the other.
    opaque["lossy-webp/prefixed-exif"] = saved(colour, "webp", exif=b"Exif\0\0" + exif.tobytes())
    assert b"Exif\0\0" in opaque["lossy-webp/prefixed-exif"]
    transparent = {
        "png/alpha": saved(clear, "png"),
        "png/grey-alpha": saved(clear.convert("LA"), "png"),
        "png/palette-alpha": saved(colour.quantize(40), "png", transparency=3),
        "lossless-webp/alpha": saved(clear, "webp", lossless=True),
        "lossy-webp/alpha": saved(clear, "webp"),
    }
    cases = {name: (file, Image.open(io.BytesIO(file))) for name, file in opaque.items()}
    cases |= {name: (file, on_white(Image.open(io.BytesIO(file)))) for name, file in transparent.items()}
    deep = Image.fromarray(np.asarray(colour.convert("L")).astype(np.uint16) * 257)
    cases["png/16-bit-grey"] = saved(deep, "png"), colour.convert("L")

    tensors = {"animation": as_tensor(saved(colour, "webp", save_all=True, append_images=[colour.rotate(180)]))}
    for name, (file, picture) in cases.items():
        tensors |= {f"{name}/file": as_tensor(file), f"{name}/pixels": torch.tensor(np.array(load_image(picture)))}
    return tensors


# Files as old and new versions of transformers wrote them.
PROCESSORS: dict[str, dict[str, Any]] = {
    "convnext": {"feature_extractor_type": "ConvNextFeatureExtractor", "size": 20, "crop_pct": 0.875} | IMAGENET,
    "convnext-bilinear": {"size": {"shortest_edge": 15}, "crop_pct": 0.7, "resample": 2},
    "convnext-warped": {"image_processor_type": "ConvNextImageProcessor"},
    "vit": {"feature_extractor_type": "ViTFeatureExtractor", "size": 16},
    "vit-oblong": {
        "image_processor_type": "ViTImageProcessorFast",
        "size": {"height": 12, "width": 18},
        "resample": 3,
        "image_mean": 0.25,
        "do_center_crop": None,
    },
    "vit-cropped": {
        "image_processor_type": "ViTImageProcessor",
        "size": {"shortest_edge": 17},
        "do_center_crop": True,
        "crop_size": {"height": 14, "width": 12},
        "do_normalize": False,
    },
    "vit-unscaled": {"image_processor_type": "ViTImageProcessor", "size": 8, "do_rescale": False, "image_std": 64},
}
SIZES = [(37, 26), (9, 14), (61, 83)]


def preprocessing() -> dict[str, torch.Tensor]:
    """Of a large result, every 13th row and column is kept."""
    pictures = [drawn(*size) for size in SIZES]
    tensors = {f"picture/{i}": as_tensor(saved(picture, "png")) for i, picture in enumerate(pictures)}
    for name, config in PROCESSORS.items():
        kind = tf.ViTImageProcessorPil if name.startswith("vit") else tf.ConvNextImageProcessorPil
        pixels = kind.from_dict(config)(pictures, return_tensors="pt").pixel_values.float()
        step = 13 if pixels.shape[2] > 100 else 1
        tensors |= {f"{name}/config": as_tensor(json.dumps(config).encode()), name: pixels[:, :, ::step, ::step]}
    return tensors


def tiny_models() -> dict[str, tuple[Any, Any]]:
    def resnet(**settings: object) -> tuple[Any, Any]:
        model = tf.ResNetForImageClassification(tf.ResNetConfig(embedding_size=4, **settings, **LABELS))
        return model, tf.ConvNextImageProcessorPil(size={"shortest_edge": 32}, **IMAGENET)

    def vit(height: int, width: int, **settings: object) -> tuple[Any, Any]:
        sizes = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}
        model = tf.ViTForImageClassification(tf.ViTConfig(**sizes, **settings, **LABELS))
        return model, tf.ViTImageProcessorPil(size={"height": height, "width": width})

    return {
        "basic": resnet(layer_type="basic", hidden_sizes=[4, 6], depths=[1, 1]),
        "bottleneck": resnet(hidden_sizes=[8, 12], depths=[2, 1]),
        "bottleneck-variant": resnet(
            hidden_sizes=[8],
            depths=[1],
            hidden_act="silu",
            downsample_in_first_stage=True,
            downsample_in_bottleneck=True,
        ),
        "vit": vit(12, 12, image_size=12, patch_size=4),
        "vit-variant": vit(
            9,
            12,
            image_size=[9, 12],
            patch_size=[2, 4],
            qkv_bias=False,
            hidden_act="relu",
            layer_norm_eps=0.1,
            problem_type="multi_label_classification",
        ),
    }


def tiny(name: str, model: Any, processor: Any) -> dict[str, torch.Tensor]:  # noqa: ANN401
    """Saves a model, and returns its results in float64: in evaluation, and then in a step of training."""
    torch.manual_seed(0)
    for key, value in model.state_dict().items():
        if value.is_floating_point():
            gain = value.dim() == 1 and key.endswith(("weight", "running_var"))
            value.copy_(torch.rand_like(value) + 0.5 if gain else torch.randn_like(value) * 0.2)
    folder = fixtures.ROOT / TESTDATA / name
    model.save_pretrained(folder)
    processor.save_pretrained(folder)

    pictures = [drawn(*size) for size in SIZES]
    classify = tf.pipeline("image-classification", model.eval(), image_processor=processor, top_k=None)
    by_label = [{p["label"]: p["score"] for p in classify(picture, top_k=100)} for picture in pictures]
    scores = torch.tensor([[each[label] for label in model.config.id2label.values()] for each in by_label])
    # Noise has no ties, at which the gradients of ReLU and pooling would depend on rounding.
    pixels = torch.randn(2, *processor(pictures[0], return_tensors="pt").pixel_values.shape[1:])
    labels = torch.tensor([1, 5])
    tensors = {"scores": scores, "pixels": pixels, "labels": labels, "logits": model.double()(pixels.double()).logits}

    tensors["loss"] = F.cross_entropy(model.train()(pixels.double()).logits, labels)
    tensors["loss"].backward()
    state = {key: value.grad for key, value in model.named_parameters()}
    state |= {key: value for key, value in model.named_buffers() if value.is_floating_point()}
    return {f"{name}/{key}": value for key, value in (tensors | state).items()}


def real() -> None:
    def go(*arguments: str) -> Path:
        return Path(subprocess.check_output(["go", *arguments], cwd=fixtures.ROOT, text=True).strip())

    folders = {
        "go": go("env", "GOROOT") / "src/image/testdata",
        "x": go("list", "-m", "-f", "{{.Dir}}", "golang.org/x/image") / "testdata",
    }
    photographs = [
        ("go", "video-001.png"),
        ("go", "video-001.q50.420.jpeg"),
        ("go", "video-001.cmyk.jpeg"),
        ("go", "video-005.gray.jpeg"),
        ("x", "go-turns-two-280x360.jpeg"),
        ("x", "blue-purple-pink-large.lossless.webp"),
        ("x", "yellow_rose.lossy.webp"),
    ]
    processors = {
        "microsoft/resnet-50": tf.ConvNextImageProcessorPil,
        "google/vit-base-patch16-224": tf.ViTImageProcessorPil,
    }
    lines = []
    for model, processor in processors.items():
        classify = tf.pipeline("image-classification", model, image_processor=processor.from_pretrained(model))
        for folder, file in photographs:
            best = classify(str(folders[folder] / file), top_k=3)
            lines.append(json.dumps({"model": model, "folder": folder, "file": file, "best": best}))
    draft = fixtures.ROOT / TESTDATA / "real.partial"
    draft.write_text("[\n" + ",\n".join(lines) + "\n]\n")
    draft.replace(draft.with_suffix(".json"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", choices=["tiny", "real"])
    sets = parser.parse_args().sets
    if "tiny" in sets:
        fixtures.write(f"{TESTDATA}/decoding.json.gz", decoding())
        fixtures.write(f"{TESTDATA}/preprocessing.json.gz", preprocessing())
        results = [tiny(name, *parts) for name, parts in tiny_models().items()]
        fixtures.write(f"{TESTDATA}/results.json.gz", {key: t for each in results for key, t in each.items()})
    if "real" in sets:
        real()


if __name__ == "__main__":
    main()
