"""Writes what the encoders of the Go package models are tested against, from transformers 5 in float32.

    python reference/encoders.py tiny   # small random models, and their results, in models/testdata/encoders
    python reference/encoders.py real   # results of the published models, in models/testdata/real

Each family has three tiny models: base, texts (which classifies texts and pairs) and tokens. BERT has rerank too.
"""

# mypy: disable-error-code="import-not-found, import-untyped, no-untyped-call"

import argparse
import bisect
import json
import shutil
from pathlib import Path
from typing import Any

import torch
import transformers as tf
from tokenizers import pre_tokenizers

TESTDATA = Path(__file__).resolve().parents[1] / "models" / "testdata"
STORY = (
    "The lighthouse keeper climbed the stairs each evening, trimmed the wick, and wrote the weather in a book. "
    "In 1887 a storm took the boathouse, two goats and most of the garden wall; he noted only that it had been windy. "
)
TAGS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
DROPOUTS = {
    "hidden": ("hidden_dropout_prob", "dropout"),
    "attention": ("attention_probs_dropout_prob", "attention_dropout"),
    "head": ("classifier_dropout", "seq_classif_dropout"),
}


def numbers(t: torch.Tensor) -> object:
    """Returns a tensor's elements, with no more digits than float32 has."""
    return [numbers(row) for row in t] if t.dim() else float(f"{t.item():.7g}")


def write(path: Path, value: object) -> None:
    draft = path.with_suffix(".partial")
    draft.write_text(json.dumps(value, separators=(",", ":"), ensure_ascii=False) + "\n", encoding="utf-8")
    draft.replace(path)


def encode(tokenizer: tf.PreTrainedTokenizerBase | None, *texts: str, limit: int | None = None) -> dict[str, Any]:
    """Returns a batch of one text or pair. Lists keep a pair whose second text is empty a pair."""
    assert tokenizer is not None  # a pipeline may have none
    lists: list[Any] = [[text] for text in texts]
    return dict(tokenizer(*lists, truncation=True, max_length=limit, return_tensors="pt"))


def embeddings(model: str, texts: list[str], limit: int | None = None, normalize: bool = False) -> torch.Tensor:
    tokenizer, encoder = tf.AutoTokenizer.from_pretrained(model), tf.AutoModel.from_pretrained(model)
    means = torch.cat([encoder(**encode(tokenizer, t.strip(), limit=limit))[0].mean(1) for t in texts])
    return torch.nn.functional.normalize(means) if normalize else means


def classified(model: str, texts: list[str], pairs: list[tuple[str, str]]) -> dict[str, Any]:
    pipe = tf.pipeline("text-classification", model, device="cpu")

    def logits(*text: str) -> object:
        return numbers(pipe.model(**encode(pipe.tokenizer, *text)).logits[0])

    return {
        "texts": texts, "logits": [logits(t) for t in texts], "best": [pipe(t, truncation=True)[0] for t in texts],
        "pairs": pairs, "pairLogits": [logits(*p) for p in pairs],
    }  # fmt: skip


def tagged(model: str, texts: list[str]) -> dict[str, Any]:
    """The pipeline groups the words. A token that is in two windows counts where it is further from an edge."""
    pipe = tf.pipeline("token-classification", model, aggregation_strategy="first", device="cpu")
    limit, results = pipe.tokenizer.model_max_length, []
    overlap = limit // 4
    for text in texts:
        whole = pipe.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        ids, room = whole["input_ids"], limit - 2
        rows: list[Any] = []
        first, last = pipe.tokenizer("")["input_ids"]
        for start in range(0, max(len(ids) - overlap, 1), room - overlap):
            window = torch.tensor([[first, *ids[start : start + room], last]])
            skip = overlap // 2 if start else 0
            rows[start + skip :] = pipe.model(window).logits[0, 1:-1].softmax(-1).numpy()[skip:]
        words = whole.word_ids()
        if isinstance(pipe.tokenizer, tf.XLMRobertaTokenizer):  # which splits only at spaces, so BERT's words stand in
            ends = [end for _, (_, end) in pre_tokenizers.BertPreTokenizer().pre_tokenize_str(text)]
            words = [bisect.bisect_right(ends, start) for start, _ in whole["offset_mapping"]]
        tokens = [
            {"word": "", "scores": row, "start": lo, "end": hi, "is_subword": i > 0 and words[i - 1] == words[i]}
            for i, (row, (lo, hi)) in enumerate(zip(rows, whole["offset_mapping"], strict=True))
        ]
        groups = pipe.aggregate(tokens, pipe._postprocess_params["aggregation_strategy"]) if tokens else []
        if len(ids) <= room and type(pipe.tokenizer).__name__ == "BertTokenizer":  # elsewhere it guesses at words
            assert [g["end"] for g in groups if g["entity_group"] != "O"] == [g["end"] for g in pipe(text)]
        results.append([entity(text, g) for g in groups if g["entity_group"] != "O"])
    return {"texts": texts, "entities": results}


def entity(text: str, group: dict[str, Any]) -> dict[str, Any]:
    words = text[group["start"] : group["end"]].lstrip()
    end = len(text[: group["end"]].encode())
    score = round(float(group["score"]), 6)
    return {
        "label": group["entity_group"],
        "text": words,
        "start": end - len(words.encode()),
        "end": end,
        "score": score,
    }


def trained(folder: Path, texts: list[str]) -> dict[str, Any]:
    """Returns the gradients of a padded batch, and its logits with each kind of dropout at a rate of 1."""
    batch = tf.AutoTokenizer.from_pretrained(folder)(texts, texts[::-1], padding=True, return_tensors="pt")
    model = tf.AutoModelForSequenceClassification.from_pretrained(folder)
    with torch.enable_grad():
        model(**batch).logits.square().sum().backward()
    dropped = {}
    for kind in DROPOUTS:
        config = tf.AutoConfig.from_pretrained(folder)
        config.update({key: float(other == kind) for other, keys in DROPOUTS.items() for key in keys})
        dropping = type(model).from_pretrained(folder, config=config, attn_implementation="eager").train()
        dropped[kind] = numbers(dropping(**batch).logits)
    return {
        "ids": batch["input_ids"].tolist(), "lengths": batch["attention_mask"].sum(1).tolist(),
        "types": batch.get("token_type_ids", batch["input_ids"] * 0).tolist(), "dropped": dropped,
        "gradients": numbers(torch.stack([p.grad.norm() for p in model.parameters()]).sort().values),
    }  # fmt: skip


def tiny_tokenizers() -> dict[str, Any]:
    letters, marks = "abcdefghijklmnopqrstuvwxyz0123456789", ["<s>", "<pad>", "</s>", "<unk>"]
    pieces = ["[UNK]", *letters, *(f"##{c}" for c in letters), *",.;:", "the"]

    def numbered(*tokens: str) -> dict[str, int]:
        return {token: i for i, token in enumerate(tokens)}

    bert = numbered("[PAD]", "[CLS]", "[SEP]", "[MASK]", *pieces)
    unigram = [(p, -float(len(p) < 2)) for p in [*marks, "▁", "▁the", *letters, *",.;:", "<mask>"]]
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    return {
        "bert": tf.BertTokenizer(vocab=bert),
        "distilbert": tf.DistilBertTokenizer(vocab=bert),
        "roberta": tf.RobertaTokenizer(vocab=numbered(*marks, *alphabet, "he", "<mask>"), merges=[("h", "e")]),
        "xlm-roberta": tf.XLMRobertaTokenizer(vocab=unigram),
        "mpnet": tf.MPNetTokenizer(vocab=numbered(*marks, *pieces, "<mask>")),
    }


def tiny() -> None:
    shutil.rmtree(TESTDATA / "encoders", ignore_errors=True)
    for family, tokenizer in tiny_tokenizers().items():
        limit = 140 if family == "mpnet" else 48  # MPNet's bias varies with distances of up to 128
        tokenizer.model_max_length = limit
        sizes = {
            "vocab_size": len(tokenizer), "hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2,
            "hidden_dim" if family == "distilbert" else "intermediate_size": 12,
            "max_position_embeddings": limit + 2 * tokenizer.pad_token_id,
        } | ({"type_vocab_size": 1} if "roberta" in family else {})  # fmt: skip
        folder = TESTDATA / "encoders" / family
        for name, kind, labels in [
            ("base", tf.AutoModel if family == "mpnet" else tf.AutoModelForMaskedLM, ["a", "b"]),
            ("texts", tf.AutoModelForSequenceClassification, ["red", "green", "blue"]),
            ("tokens", tf.AutoModelForTokenClassification, TAGS),
            *([("rerank", tf.AutoModelForSequenceClassification, ["LABEL_0"])] if family == "bert" else []),
        ]:
            model = kind.from_config(tf.AutoConfig.for_model(family, **sizes, id2label=dict(enumerate(labels))))
            torch.manual_seed(1)
            for key, p in model.named_parameters():  # large enough that every weight, and every position, matters
                p.normal_(0, 0.5) if p.dim() > 1 else p.normal_(float(key.endswith("weight")), 0.1)
            model.save_pretrained(folder / name)
            tokenizer.save_pretrained(folder / name)

        texts = [
            "The cat sat.",
            "",
            STORY,
            "Café au lait",
            f"a {tokenizer.pad_token} b",
            "the 2 goats; the garden wall",
        ]
        pairs = [("the cat", "it sat"), ("the cat", ""), ("the cat", STORY), (STORY, STORY[9:])]
        expected = {
            "base": {"texts": texts, "embeddings": {"saved": numbers(embeddings(str(folder / "base"), texts))}},
            "texts": classified(str(folder / "texts"), texts, pairs),
            "tokens": tagged(str(folder / "tokens"), ["the café of the 2 goats; a b c", "", STORY.strip()]),
            "training": trained(folder / "texts", ["the cat", "a", "2 goats"]),
        }
        write(folder / "expected.json", expected)
        if family == "bert":
            passages = [("the cat", t) for t in texts if t]
            write(folder / "rerank" / "expected.json", classified(str(folder / "rerank"), [], passages))


def real() -> None:
    def record(model: str, value: object) -> None:
        write(TESTDATA / "real" / f"{Path(model).name}.json", value)

    texts = ["This is an example sentence", "", "Où est la gare ? 駅はどこですか 🚉", STORY * 3]
    for model, limit, normalize in [
        ("sentence-transformers/all-mpnet-base-v2", 384, True),
        ("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", 128, False),
        ("FacebookAI/xlm-roberta-base", 512, False),
    ]:
        vectors = embeddings(model, texts, limit, normalize)[:, :96]
        record(model, {"texts": texts, "embeddings": {"first": numbers(vectors)}})

    model = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    record(model, classified(model, ["A warm, funny film.", "Two hours that I will never get back.", texts[2]], []))
    model = "cross-encoder/ms-marco-MiniLM-L6-v2"
    passages = ["Goats eat almost anything.", STORY * 12, "In 1887 the boathouse was lost to a storm."]
    record(model, classified(model, [], [("What happened to the boathouse?", p) for p in passages]))
    model = "dslim/bert-base-NER"
    named = "Zoë Szczepański left São Paulo for the United Nations in New York City."
    record(model, tagged(model, [named, f"{named} {STORY}" * 8 + "Then she flew to Reykjavik."]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("which", nargs="+", choices=["tiny", "real"])
    torch.set_grad_enabled(False)
    for which in parser.parse_args().which:
        {"tiny": tiny, "real": real}[which]()


if __name__ == "__main__":
    main()
