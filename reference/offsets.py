"""Writes models/tokenizer/testdata/offsets.json.gz: ids, type ids, offsets and words, for texts, pairs and windows.

Run it with tokenizers, transformers, sentencepiece and protobuf installed, after tokens.py. It downloads the tokenizers of
nine real models, and trains a tiny Unigram. Results are stored as 16 bits of a CRC-32 for each text.
"""

# The Hugging Face libraries lack annotations, and need not be installed to check this program.
# mypy: disable-error-code="import-not-found, import-untyped, no-untyped-call"

import base64
import gzip
import json
import random
import tempfile
import unicodedata
from itertools import accumulate
from pathlib import Path

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from sentencepiece import SentencePieceNormalizer, sentencepiece_model_pb2
from tokenizers import Encoding, Tokenizer, trainers
from transformers import AutoTokenizer

from tokens import (
    ADDED,
    FAMILIES,
    OUT,
    PROSE,
    SPACES,
    VARIANTS,
    Json,
    added,
    checksum,
    metaspace,
    patched,
    replace,
    save,
    splits,
    step,
    template,
)

REAL = [
    "sentence-transformers/all-mpnet-base-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "cross-encoder/ms-marco-MiniLM-L6-v2",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "dslim/bert-base-NER",
    "FacebookAI/xlm-roberta-base",
    "FacebookAI/roberta-base",
    "openai/whisper-tiny",
    "google/flan-t5-small",
]

# What these tokenizers treat specially, beyond the texts of tokens.py.
ODDITIES = [
    *[
        "<mask>",
        "<pad>",
        "<s>",
        "</s>",
        "<unk>",
        "＜s＞",
        "<extra_id_0>",
        "<extra_id_99>",
        "<|en|>",
        "<|0.00|>",
        "<left>",
    ],
    *[
        "ﬃ",
        "ﷺ",
        "㍿",
        "¨",
        "´a",
        "ẛ\u0323",
        "ª\u0301",
        "ｶﾞ",
        "\u1100\u1161\u11a8",
        "Ω",
        "ǆ",
        "℃",
        "⑴",
        "…\u0301",
        "ｅ\u0301",
    ],
    *[
        "\xa0\u0301",
        "\u0600 ",
        "\u0600²",
        "क्षि",
        "\r\n",
        "\x01",
        "\x7f\u0301",
        "\u200b",
        "\u200d",
        "\ufeff",
        "▁",
        "▁▁a",
    ],
    *["......", "-----", "!!!!!", "0000000", "hahahaha", "word", "Cat", "𠀀𠀁"],
]


def make_oddities(count: int) -> list[str]:
    rng = random.Random(2)
    return ODDITIES + [
        "".join(rng.choice(ODDITIES) + rng.choice(SPACES[:7]) for _ in range(rng.randint(2, 6)))
        for _ in range(count - len(ODDITIES))
    ]


def compile_rules(texts: list[str]) -> str:
    """Has SentencePiece compile the part of NFKC that some texts need, with a few rules of other shapes."""
    rules = {c: unicodedata.normalize("NFKC", c) for c in sorted(set("".join(texts)))}
    rules |= {unicodedata.normalize("NFD", c): c for c in "éèäöüñếệが가"}
    rules |= dict.fromkeys("\t\n\r\u200b\ufeff▁", " ") | dict.fromkeys("\x01\x04\x1b\x7f", "")
    with tempfile.NamedTemporaryFile("w", suffix=".tsv") as table:
        for old, new in rules.items():
            if old != new:
                print(*(" ".join(f"{ord(c):X}" for c in side) for side in (old, new)), sep="\t", file=table, flush=True)
        saved = SentencePieceNormalizer(rule_tsv=table.name).serialized_model_proto()
    model = sentencepiece_model_pb2.ModelProto.FromString(saved)
    return base64.b64encode(model.normalizer_spec.precompiled_charsmap).decode()


def train_unigram(texts: list[str]) -> None:
    """Saves a tiny tokenizer with the steps of XLM-R's, and tokens for bytes that only a variant falls back on."""
    file = {
        "normalizer": step("Precompiled", precompiled_charsmap=compile_rules(PROSE + ODDITIES)),
        "pre_tokenizer": splits(step("WhitespaceSplit"), metaspace("always", True)),
        "model": step("Unigram", vocab=[["<unk>", 0.0]], unk_id=0),
        "post_processor": template("<s>", "</s>"),
        "decoder": metaspace("always", True),
    }
    tokenizer, special = Tokenizer.from_str(json.dumps(file)), ["<s>", "</s>", "<unk>", "<pad>"]
    trainer = trainers.UnigramTrainer(vocab_size=450, special_tokens=special, unk_token="<unk>", show_progress=False)
    tokenizer.train_from_iterator(PROSE[:5] * 10 + texts, trainer)
    file = json.loads(tokenizer.to_str())
    file["model"]["vocab"] += [[f"<0x{b:02X}>", 0.0] for b in range(0xF0)]  # so some characters stay unknown
    file["added_tokens"] = [added(token, "special") | {"id": i} for i, token in enumerate(special)]
    save(OUT / "xlmr", file, {"tokenizer_class": "XLMRobertaTokenizer", "model_max_length": 512})


def load(family: str) -> Json:
    file: Json = json.loads((OUT / family / "tokenizer.json").read_text("utf-8"))
    return file


def more_variants() -> dict[str, tuple[str, Json]]:
    precompiled = load("xlmr")["normalizer"]
    strip = step("Strip", strip_left=True, strip_right=True)
    roberta = step("RobertaProcessing", cls=["a", 1], sep=["b", 2], trim_offsets=True, add_prefix_space=False)
    return {
        "t5": (
            "xlmr",
            {
                "normalizer": step("Sequence", normalizers=[precompiled, replace(" {2,}", " ", "Regex")]),
                "pre_tokenizer": metaspace("always", True),
            },
        ),
        "stripped unigram": (
            "xlmr",
            {
                "normalizer": step("Sequence", normalizers=[precompiled, strip]),
                "pre_tokenizer": metaspace("always", False),
            },
        ),
        "unigram with byte fallback": ("xlmr", {"model": {"byte_fallback": True}}),
        "roberta": ("gpt2", {"post_processor": roberta, "added_tokens": ADDED}),
        "no post-processor": ("bert", {"post_processor": None}),
    }


MASK = {"content": "<mask>", "lstrip": True, "normalized": False, "special": True, "__type": "AddedToken"}

# name: (the family whose vocabulary is written as vocab.txt, or as vocab.json and merges.txt; the other files)
OLDER: dict[str, tuple[str, Json]] = {
    "bert by its model type": ("bert", {"config.json": {"model_type": "bert"}}),
    "cased distilbert": (
        "bert",
        {
            "tokenizer_config.json": {"tokenizer_class": "DistilBertTokenizer", "do_lower_case": False},
            "special_tokens_map.json": {"additional_special_tokens": ["<left>"]},
            "added_tokens.json": {"<left>": 700, "Cat": 701},
        },
    ),
    "mpnet": ("bert", {"tokenizer_config.json": {"tokenizer_class": "MPNetTokenizer"}}),
    "gpt2": ("gpt2", {"config.json": {"model_type": "gpt2"}}),
    "roberta with a prefix": (
        "gpt2",
        {
            "tokenizer_config.json": {
                "tokenizer_class": "RobertaTokenizer",
                "add_prefix_space": True,
                "mask_token": MASK,
            }
        },
    ),
}


def load_older(family: str, files: Json) -> Tokenizer:
    with tempfile.TemporaryDirectory() as folder:
        Tokenizer.from_str(json.dumps(load(family))).model.save(folder)
        for name, content in files.items():
            Path(folder, name).write_text(json.dumps(content))
        return AutoTokenizer.from_pretrained(folder).backend_tokenizer


def load_real(model: str) -> Tokenizer:
    try:
        return Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
    except EntryNotFoundError:
        return AutoTokenizer.from_pretrained(model).backend_tokenizer


def describe(encoding: Encoding, *texts: str) -> str:
    """Spells out an encoding, with its offsets in bytes. Its twin is in encoding_test.go."""
    offsets = [[0, *accumulate(len(c.encode()) for c in text)] for text in texts]
    tokens = []
    for token, kind, (start, end), word, text in zip(
        encoding.ids, encoding.type_ids, encoding.offsets, encoding.word_ids, encoding.sequence_ids, strict=True
    ):
        place = "special" if word is None else f"{text}:{offsets[text][start]}-{offsets[text][end]}:{word}"
        tokens.append(f"{token}/{kind}@{place}")
    return " ".join(tokens)


def observe(tokenizer: Tokenizer, texts: list[str]) -> list[list[str]]:
    """Returns, for each text: its encoding, its pair with the text before, its windows, and its decoded text."""
    tokenizer.no_padding()
    given = {i: token.content for i, token in tokenizer.get_added_tokens_decoder().items()}
    results = []
    for i, text in enumerate(texts):
        before = texts[max(i - 1, 0)]
        tokenizer.no_truncation()
        whole = tokenizer.encode(text)
        tokenizer.enable_truncation(8 + i % 64)
        pair = tokenizer.encode(text, before)
        tokenizer.enable_truncation(24, stride=3)
        first = tokenizer.encode(text)
        windows = [describe(window, text) for window in (first, *first.overflowing)]
        # Tokenizer.decode, but with added tokens as they were given. Since 0.23 it spells them as normalised.
        tokens = [given.get(token) or tokenizer.id_to_token(token) for token in whole.ids]
        decoded = tokenizer.decoder.decode(tokens) if tokenizer.decoder else " ".join(tokens)
        results.append([describe(whole, text), describe(pair, text, before), *windows, decoded])
    return results


def record(tokenizer: Tokenizer, texts: list[str]) -> str:
    return "".join(checksum(parts)[:4] for parts in observe(tokenizer, texts))


def main() -> None:
    oddities = make_oddities(300)
    usual = json.loads(gzip.decompress((OUT / "expected.json.gz").read_bytes()))["texts"]
    texts = [text for pair in zip(oddities, usual, strict=False) for text in pair] + usual[len(oddities) :]
    if not (OUT / "xlmr").exists():  # training is not repeatable
        train_unigram(texts[:60])
    tiny: dict[str, tuple[str, Json]] = {name: (name, {}) for name in [*FAMILIES, "xlmr"]}
    tiny |= more_variants()
    tiny |= {name: (family, patch) for name, (family, patch, config) in VARIANTS.items() if not config}
    expected = {
        "oddities": oddities,
        "tiny": {
            name: {
                "family": family,
                "file": patch,
                "sums": record(
                    Tokenizer.from_str(json.dumps(patched(load(family), patch))),
                    texts if name in ("xlmr", "bert", "roberta") else texts[:400],
                ),
            }
            for name, (family, patch) in tiny.items()
        },
        "older": {
            name: {"family": family, "files": files, "sums": record(load_older(family, files), texts[:400])}
            for name, (family, files) in OLDER.items()
        },
        "real": {model: record(load_real(model), texts) for model in REAL},
    }
    (OUT / "offsets.json.gz").write_bytes(gzip.compress(json.dumps(expected, ensure_ascii=False).encode(), mtime=0))


if __name__ == "__main__":
    main()
