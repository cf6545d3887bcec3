"""Writes what the Go package models holds T5 to, from transformers 5 in float32.

    python reference/t5.py tiny   # small random models, and their results, in models/testdata/t5
    python reference/t5.py real   # results of the published models, in models/testdata/real

The tiny model relu is as the first T5s are: its output layer is the embedding, and is scaled. gated is as Flan-T5 is.
"""

# mypy: disable-error-code="import-not-found, import-untyped, no-untyped-call"

import argparse
import shutil
from pathlib import Path
from typing import Any

import torch
import transformers as tf

from encoders import STORY, TESTDATA, numbers, write


def generated(name: str, prompts: list[str], stride: int, **options: int | None) -> list[dict[str, Any]]:
    """Returns greedy texts, with every stride-th logit of a few of their steps."""
    tokenizer = tf.AutoTokenizer.from_pretrained(name)
    model, cases = tf.T5ForConditionalGeneration.from_pretrained(name, dtype=torch.float32), []
    for prompt in prompts:
        source = tokenizer(prompt, return_tensors="pt", verbose=False)
        out = model.generate(**source, **options, output_logits=True, return_dict_in_generate=True)
        penalised = model.generate(**source, **options, repetition_penalty=1.5)
        ids, logits = out.sequences[0, 1:], torch.cat(out.logits)
        steps, tokens = sorted({0, len(ids) // 2, len(ids) - 1}), list(range(0, logits.shape[1], stride))
        best = logits.topk(2).values
        assert (best[:, 0] - best[:, 1]).min() > 2e-4, "logits within the tests' tolerance could break a tie either way"
        cases.append({
            "prompt": prompt, "ids": source["input_ids"][0].tolist(), "positions": steps, "tokens": tokens,
            "logits": numbers(logits[steps][:, tokens]), "greedy": ids.tolist(), "penalised": penalised[0, 1:].tolist(),
            "text": tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False),
        })  # fmt: skip
    return cases


def forced(name: str, prompt: str, text: str, steps: list[int]) -> dict[str, Any]:
    """Returns the logits of some steps of a given text, as a case whose greedy text is that."""
    tokenizer = tf.AutoTokenizer.from_pretrained(name)
    model = tf.T5ForConditionalGeneration.from_pretrained(name, dtype=torch.float32)
    source, ids = (tokenizer(t, return_tensors="pt", verbose=False)["input_ids"] for t in (prompt, text))
    ids = ids[:, : max(steps) + 1].contiguous()
    logits = model(source, labels=ids).logits[0]
    return {
        "prompt": prompt, "ids": source[0].tolist(), "positions": steps, "tokens": list(range(logits.shape[1])),
        "logits": numbers(logits[steps]), "greedy": ids[0].tolist(),
    }  # fmt: skip


def long() -> None:
    """The source and the text both outgrow the 512 tokens that a KV cache starts with."""
    folder, text = TESTDATA / "t5" / "relu", (STORY.lower() * 10)[:700].strip()
    write(folder / "long.json", forced(str(folder), text, text[::-1], [0, 511, 512, 513, 599]))


def tiny() -> None:
    shutil.rmtree(TESTDATA / "t5", ignore_errors=True)
    pieces = ["<pad>", "</s>", "<unk>", "▁", "▁the", "▁a", *"abcdefghijklmnopqrstuvwxyz0123456789,.;:"]
    tokenizer = tf.T5Tokenizer(vocab=[(p, -1 - i / 64) for i, p in enumerate(pieces)], extra_ids=2)
    sizes = {"vocab_size": len(tokenizer), "d_model": 32, "d_kv": 4, "d_ff": 12, "num_heads": 2, "num_layers": 2}
    gated = {
        "feed_forward_proj": "gated-gelu", "tie_word_embeddings": False, "num_decoder_layers": 1,
        "relative_attention_num_buckets": 12, "relative_attention_max_distance": 20,
    }  # fmt: skip
    for name, settings in [("relu", {}), ("gated", gated)]:
        model = tf.T5ForConditionalGeneration(tf.T5Config(**sizes, **settings, decoder_start_token_id=0))
        if settings:
            model.lm_head.weight = torch.nn.Parameter(model.shared.weight.clone())
        torch.manual_seed(2)
        for key, p in model.named_parameters():  # large enough that every weight, and every position, matters
            spread = (
                2
                if "relative" in key or key.endswith(".o.weight")
                else 0.2
                if key.endswith((".q.weight", ".k.weight"))
                else 0.5
            )
            p.normal_(0, spread) if p.dim() > 1 else p.normal_(1, 0.1)
        folder = TESTDATA / "t5" / name
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        prompts = ["the cat sat <extra_id_0>.", STORY.lower().strip(), ""]
        write(folder / "expected.json", generated(str(folder), prompts, 1, max_new_tokens=40, eos_token_id=None))
    long()


def real() -> None:
    prompts = [
        "translate English to German: The keeper wrote the weather in a book.",
        f"summarize: {STORY * 3}".strip(),
    ]
    for name in ["google/flan-t5-small", "google-t5/t5-small"]:
        write(TESTDATA / "real" / f"{Path(name).name}.json", generated(name, prompts, 500, max_new_tokens=40))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("which", nargs="+", choices=["tiny", "real"])
    torch.set_grad_enabled(False)
    for which in parser.parse_args().which:
        {"tiny": tiny, "real": real}[which]()


if __name__ == "__main__":
    main()
