"""Writes what nn/weights and models/lora are tested against, from safetensors and PEFT.

    python reference/adapters.py weights   # also checks that Python reads what nn/weights writes
    python reference/adapters.py tiny      # adapters for the models in models/testdata, and their results
    python reference/adapters.py logits MODEL ADAPTER OUT IDS...   # for the test of a real model

The adapters named "ours" are not written here. Each came from `reprise finetune --model models/testdata/NAME
--data FILE --steps 20 --rate 0.02 --rank 2`, so that PEFT is shown to read those too.
"""

import argparse
import json
import warnings
from pathlib import Path
from typing import Any

import peft
import torch
import transformers as tf
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import fixtures

MODELS = fixtures.ROOT / "models/testdata"
ADAPTERS = fixtures.ROOT / "models/lora/testdata"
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
    others = {"float64": torch.tensor([0.1, -3], dtype=torch.float64), "float8": torch.ones(1).to(torch.float8_e5m2)}
    save_file(others, WEIGHTS / "others.safetensors")
    integers = {"int8": torch.int8, "int16": torch.int16}
    integers |= {"uint16": torch.uint16, "uint32": torch.uint32, "uint64": torch.uint64}
    limits = {name: torch.tensor([torch.iinfo(t).min, 1, torch.iinfo(t).max], dtype=t) for name, t in integers.items()}
    save_file(limits, WEIGHTS / "integers.safetensors")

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


def base(model: str | Path) -> tf.PreTrainedModel:
    """Attention is eager, since the fused one of transformers 4 ignores GPT-2's scale_attn_by_inverse_layer_idx."""
    return tf.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32, attn_implementation="eager")


def adapted(model: str | Path, adapter: Path) -> peft.PeftModel:
    """Fails where PEFT would only warn: of a missing tensor, an unknown setting or a wrong fan_in_fan_out."""
    lm = base(model)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        result: peft.PeftModel = peft.PeftModel.from_pretrained(lm, adapter, is_trainable=True)
    result.eval()
    return result


def write_adapters() -> None:
    settings: dict[str, dict[str, Any]] = {
        "gpt2": {"target_modules": ["c_attn", "attn.c_proj"], "fan_in_fan_out": True, "lora_dropout": 0.1},
        "llama": {"target_modules": "all-linear", "use_rslora": True},
        "qwen2": {"target_modules": ["q_proj", "v_proj"], "layers_to_transform": [1]},
        "qwen3": {"target_modules": r".*\.(k|down)_proj", "exclude_modules": ["0.mlp.down_proj"]},
        "gemma2": {"target_modules": ["q_proj", "down_proj"]},
        "gemma3": {"target_modules": ["v_proj"]},
        "mistral": {"target_modules": ["k_proj", "up_proj"]},
        "phi3": {"target_modules": ["qkv_proj", "gate_up_proj"]},
        "qwen3_moe": {"target_modules": ["q_proj", "o_proj"]},
    }
    for name, setting in settings.items():
        torch.manual_seed(1)
        config = peft.LoraConfig(task_type="CAUSAL_LM", r=3, lora_alpha=5, init_lora_weights=False, **setting)
        lm = peft.get_peft_model(base(MODELS / name), config)
        saved: Any = lm.peft_config["default"]
        saved.base_model_name_or_path = f"models/testdata/{name}"
        if isinstance(saved.target_modules, set):  # whose order would differ from run to run
            saved.target_modules = sorted(saved.target_modules)
        if name == "qwen2":
            lm.bfloat16()
        lm.save_pretrained(str(ADAPTERS / f"{name}-peft"), save_embedding_layers=False)
        (ADAPTERS / f"{name}-peft/README.md").unlink()

    ids = torch.tensor([list(b"Adapt"), list(b"ers!\n")])
    results = {"ids": ids.int()}
    for adapter in sorted(path.parent for path in ADAPTERS.glob("*/adapter_config.json")):
        lm = adapted(MODELS / adapter.name.split("-")[0], adapter)
        out = lm(ids, labels=ids)
        results[f"{adapter.name}/logits"] = out.logits
        if adapter.name not in ("gpt2-peft", "llama-ours", "gemma2-peft", "phi3-peft", "qwen3_moe-peft"):
            continue
        out.loss.backward()
        for name, p in lm.named_parameters():
            if p.requires_grad:
                results[f"{adapter.name}/{name.replace('.default', '')}"] = p.grad
    fixtures.write("models/lora/testdata/expected.json.gz", results)


def write_logits(model: str, adapter: Path, out: Path, ids: list[int]) -> None:
    with torch.no_grad():
        save_file({"logits": adapted(model, adapter)(torch.tensor([ids])).logits}, out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("weights")
    commands.add_parser("tiny")
    logits = commands.add_parser("logits")
    logits.add_argument("model")
    logits.add_argument("adapter", type=Path)
    logits.add_argument("out", type=Path)
    logits.add_argument("ids", type=int, nargs="+")
    args = parser.parse_args()
    if args.command == "weights":
        write_weights()
        check_weights()
    elif args.command == "tiny":
        write_adapters()
    else:
        write_logits(args.model, args.adapter, args.out, args.ids)


if __name__ == "__main__":
    main()
