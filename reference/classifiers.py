"""Writes what the training and the saving of encoders are tested against, from transformers 5 and PEFT.

python reference/classifiers.py tiny          # adapters and their results, in models/lora/testdata/encoders
python reference/classifiers.py read FOLDER   # what both make of the models that a Go test has saved there
"""

# mypy: disable-error-code="import-not-found, import-untyped, no-untyped-call"

import argparse
import json
import shutil
import warnings
from pathlib import Path
from typing import Any

import peft
import torch
import transformers as tf

from encoders import DROPOUTS, TESTDATA, numbers, write

ADAPTERS = TESTDATA.parent / "lora/testdata/encoders"
TEXT = "The cat sat on 2 goats."
EXAMPLES = {"the cat sat": "red", "a": "green", "2 goats; the garden wall": "blue", "the wick": "red"}
RATE, STEPS = 0.02, 5
HEADS = {"bert": ["pooler"], "distilbert": ["pre_classifier"], "roberta": [], "xlm-roberta": [], "mpnet": []}
CLASSES = {
    "SEQ_CLS": tf.AutoModelForSequenceClassification,
    "TOKEN_CLS": tf.AutoModelForTokenClassification,
    "FEATURE_EXTRACTION": tf.AutoModel,
}


def output(model: torch.nn.Module, folder: Path) -> object:
    """Returns the logits of TEXT, or its hidden states, flattened."""
    with torch.no_grad():
        return numbers(model.eval()(**tf.AutoTokenizer.from_pretrained(folder)(TEXT, return_tensors="pt"))[0].flatten())


def losses(model: peft.PeftModel, folder: Path) -> list[float]:
    """Trains on all of EXAMPLES at each step, with the optimizer and the schedule that docs/finetuning.md gives."""
    batch = tf.AutoTokenizer.from_pretrained(folder)(list(EXAMPLES), padding=True, return_tensors="pt")
    labels = torch.tensor([list(model.config.id2label.values()).index(label) for label in EXAMPLES.values()])
    parameters = [p for p in model.parameters() if p.requires_grad]
    optimizer, found = torch.optim.AdamW(parameters, RATE, weight_decay=0), []
    for step in range(STEPS):
        optimizer.param_groups[0]["lr"] = RATE * (1 - 0.9 * max(step - 1, 0) / (STEPS - 1))
        loss = model.train()(**batch, labels=labels).loss
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1)
        optimizer.step()
        found.append(loss.item())
    return found


def record(name: str, base: str, task: str, **settings: object) -> dict[str, Any]:
    folder = TESTDATA / "encoders" / base
    config = tf.AutoConfig.from_pretrained(folder)
    config.update({key: 0.0 for keys in DROPOUTS.values() for key in keys})
    torch.manual_seed(1)
    model = peft.get_peft_model(
        CLASSES[task].from_pretrained(folder, config=config),
        peft.LoraConfig(task_type=task, r=2, lora_alpha=4, init_lora_weights=False, **settings),
    )
    for key, p in model.named_parameters():  # so that the adapter's head is not the model's
        if "modules_to_save" in key:
            p.data.normal_(0, 0.5)
    saved: Any = model.peft_config["default"]
    saved.base_model_name_or_path = f"models/testdata/encoders/{base}"
    if isinstance(saved.target_modules, set):  # whose order would differ from run to run
        saved.target_modules = sorted(saved.target_modules)
    model.save_pretrained(str(ADAPTERS / name), save_embedding_layers=False)
    (ADAPTERS / name / "README.md").unlink()
    return {"base": base, "output": output(model, folder), "losses": losses(model, folder) if name in HEADS else None}


def tiny() -> None:
    shutil.rmtree(ADAPTERS, ignore_errors=True)
    cases = {
        family: record(family, f"{family}/texts", "SEQ_CLS", target_modules=r".*\.\d\..*(query|key|value|dense|lin\d?|\.[qkvo])",
                       modules_to_save=list(head))
        for family, head in HEADS.items()
    }  # fmt: skip
    cases["pooler"] = record("pooler", "bert/texts", "SEQ_CLS", target_modules="all-linear")
    cases["tokens"] = record("tokens", "roberta/tokens", "TOKEN_CLS")
    cases["features"] = record("features", "mpnet/base", "FEATURE_EXTRACTION", target_modules=["q", "dense"])
    write(ADAPTERS / "expected.json", {"text": TEXT, "examples": EXAMPLES, "cases": cases})


def read(root: Path) -> None:
    """Each folder has a model, and in it the adapter that was merged into that. Fails where either library would warn."""
    results = {}
    for folder in sorted(root.iterdir()):
        adapter = peft.PeftConfig.from_pretrained(str(folder / "adapter"))
        kind = CLASSES[str(adapter.task_type)]
        merged, loading = kind.from_pretrained(folder, output_loading_info=True)
        assert [type(merged).__name__] == json.loads((folder / "config.json").read_text())["architectures"]
        assert not loading["unexpected_keys"], loading
        assert all(key.startswith("pooler.") for key in loading["missing_keys"]), loading
        base = kind.from_pretrained(adapter.base_model_name_or_path, id2label=merged.config.id2label)
        with warnings.catch_warnings():
            warnings.simplefilter("error", UserWarning)
            adapted = peft.PeftModel.from_pretrained(base, folder / "adapter")
        labels = list(merged.config.id2label.values())
        results[folder.name] = {"merged": output(merged, folder), "adapted": output(adapted, folder), "labels": labels}
    write(root / "results.json", results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("tiny")
    commands.add_parser("read").add_argument("folder", type=Path)
    args = parser.parse_args()
    if args.command == "tiny":
        tiny()
    else:
        read(args.folder)


if __name__ == "__main__":
    main()
