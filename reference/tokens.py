"""Writes models/tokenizer/testdata: tiny tokenizers, texts, and what transformers makes of them.

Run it with tokenizers and transformers installed. It downloads the tokenizers of three real models.
Results are stored as CRC-32s, one for each text, to keep the folder small.
"""

# The Hugging Face libraries lack annotations, and need not be installed to check this program.
# mypy: disable-error-code="import-not-found, import-untyped, no-untyped-call"

import gzip
import json
import random
import tempfile
import unicodedata
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, trainers
from transformers import AutoTokenizer

Json = dict[str, Any]

OUT = Path(__file__).resolve().parent.parent / "models/tokenizer/testdata"
REAL = ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct", "sentence-transformers/all-MiniLM-L6-v2"]

# Texts

PROSE = [
    "The ferry left at dawn, and nobody on the pier noticed that the lamp was still burning.",
    "I don't think they've seen what we'll do; she's sure I'm right and you're not. HE'S HERE, I'LL GO, IT'ſ odd.",
    "What is the capital of France? Please answer in one word, and do not explain.",
    "Größere Straßen führen über den Fluß; l'été dernier, où êtes-vous allés? ¿Mañana, señor? İstanbul'da ışık ǅ",
    "Вчера вечером шёл сильный дождь. Їжак біжить. ΟΔΟΣ Σίσυφος, ἄνθρωπος. Հայերեն ქართული ᲛᲗ",
    "今天天气很好，我们去公园散步。 東京の駅でパンを買いました。 ｶﾞｷﾞ ㋿ 𠮷野家 𫠠 안녕하세요, 반갑습니다. 각",
    "مرحبًا بالعالم، كَيْفَ حالُك؟ שָׁלוֹם עוֹלָם नमस्ते दुनिया क़िला বাংলা কো தமிழ் கொ สวัสดีครับ ཀཱི ᎠᎡ ሰላም",
    "Tiếng Việt có nhiều dấu. Å ﬁnal ﷺ ｆｕｌｌ 𝐛𝐨𝐥𝐝 ™ … — “quoted” «so» €5 £6 a×b≤c",
    "😀 👍🏽 👨‍👩‍👧‍👦 🇯🇵 ❤️ 1️⃣ 🏳️‍🌈 🫠 🫨 ☕",
    "0 7 42 2024 1234567890 3.14159 -1e-9 1,000,000 0xDEADBEEF 12:30pm ٣٤٥ ४२ ²³ ½ Ⅷ ① v1.2.3",
    'func main() {\n\tfor i := range 10 {\n\t\tfmt.Printf("%d\\n", i<<2)\n\t}\n}\n',
    "def area(r: float) -> float:\r\n    if r <= 0:\r\n        return None  # no circle\r\n\r\n    return r ** 2\r\n",
    '<a href="https://example.com/a_b?q=1&r=%20#top">me@example.com</a> {"key": [true, null]} $HOME/~x ^`|',
]
SPACES = [
    " ",
    " ",
    " ",
    "",
    "",
    "  ",
    "    ",
    "\n",
    "\n\n",
    "\r\n",
    "\r",
    "\t",
    " \n ",
    *"\x0b\x0c\x85\xa0\u2003\u2028\u3000",
]
ODD = [
    *"\x00\x01\x04\x1b\x1c\x1f\x7f\x9f\xad\u180e\u200b\u200d\u202e\ufeff\ufffd\ue000\U0010ffff▁ĠĊ",
    "##",
    "##ing",
    "<0x41>",
]
MARKS = "\u0300\u0301\u0307\u0308\u0316\u0323\u0327\u0334\u0345\u034f\u05b4\u093c\u3099\u20dd"
SPECIAL = [
    *[
        "<|endoftext|>",
        "<|im_start|>",
        "<|im_end|>",
        "<|begin_of_text|>",
        "<|eot_id|>",
        "<think>",
        "<s>",
        "</s>",
        "<unk>",
    ],
    *[
        "[CLS]",
        "[SEP]",
        "[MASK]",
        "[mask]",
        "[UNK]",
        "<|im_",
        "<<s>>",
        "<left>",
        "<right>",
        "<both>",
        "cat",
        "CAFÉ",
        "cats",
    ],
]


def make_texts(count: int) -> list[str]:
    rng = random.Random(1)
    words = " ".join(PROSE).split(" ")

    def excerpt() -> str:
        line = rng.choice(PROSE)
        start = rng.randrange(len(line))
        return line[start : start + rng.randint(1, 40)]

    makers = [
        excerpt,
        excerpt,
        lambda: rng.choice(words),
        lambda: rng.choice(words).upper(),
        lambda: unicodedata.normalize("NFD", rng.choice(words)),
        lambda: rng.choice(SPECIAL),
        lambda: rng.choice(ODD),
        lambda: rng.choice(SPACES) * rng.randint(1, 9),
        lambda: rng.choice("a1.=é中") * rng.choice([2, 3, 7, 100, 101]),
        lambda: rng.choice("aeoAか한") + "".join(rng.choices(MARKS, k=rng.choice([1, 1, 2, 3, 3, 40]))),
        lambda: chr(rng.choice([rng.randrange(0x3000), rng.randrange(0xD800), rng.randrange(0xE000, 0x20000)])),
    ]
    texts = ["", *PROSE, *SPECIAL, *SPACES, *ODD]
    while len(texts := list(dict.fromkeys(texts))) < count:
        parts = (rng.choice(makers)() + rng.choice(SPACES) for _ in range(rng.randint(1, 6)))
        texts.append(rng.choice(["", "", " "]) + "".join(parts))
    return texts


# Tiny tokenizers, with the components and settings of the families that they are named for


def step(kind: str, **settings: object) -> Json:
    return {"type": kind, **settings}


def byte_level(prefix: bool = False, regex: bool = True) -> Json:
    return step("ByteLevel", add_prefix_space=prefix, trim_offsets=True, use_regex=regex)


def split(regex: str, behavior: str = "Isolated", invert: bool = False) -> Json:
    return step("Split", pattern={"Regex": regex}, behavior=behavior, invert=invert)


def splits(*steps: Json) -> Json:
    return step("Sequence", pretokenizers=steps)


def metaspace(scheme: str, cut: bool) -> Json:
    return step("Metaspace", replacement="▁", prepend_scheme=scheme, split=cut)


def replace(old: str, new: str, form: str = "String") -> Json:
    return step("Replace", pattern={form: old}, content=new)


def template(before: str, after: str = "", first_id: int = 0) -> Json:
    names = [name for name in (before, after) if name]
    single = [{"SpecialToken": {"id": name, "type_id": 0}} for name in names]
    single.insert(1, {"Sequence": {"id": "A", "type_id": 0}})
    special = {name: {"id": name, "ids": [first_id + i], "tokens": [name]} for i, name in enumerate(names)}
    pair = [*single, {"Sequence": {"id": "B", "type_id": 1}}]
    return step("TemplateProcessing", single=single, pair=pair, special_tokens=special)


def added(content: str, *flags: str) -> Json:
    return {"id": 0, "content": content} | {
        f: f in flags for f in ("single_word", "lstrip", "rstrip", "normalized", "special")
    }


def llama_words(digits: str) -> Json:
    regex = rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    return splits(split(regex), byte_level(regex=False))


TURNS = (
    "{% for m in messages %}{{ 'OPEN' + m.role + '\\n' + m.content + eos_token + '\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}OPENassistant\n{% endif %}"
)
CHATML = {"eos_token": "<|im_end|>", "chat_template": TURNS.replace("OPEN", "<|im_start|>")}
BERT = step("BertNormalizer", clean_text=True, handle_chinese_chars=True, strip_accents=None, lowercase=True)
FALLBACK = [replace("▁", " "), step("ByteFallback"), step("Fuse"), step("Strip", content=" ", start=1, stop=0)]

# name: (special tokens, tokenizer.json, tokenizer_config.json)
FAMILIES: dict[str, tuple[list[str], Json, Json]] = {
    "gpt2": (
        ["<|endoftext|>"],
        {"pre_tokenizer": byte_level(), "post_processor": byte_level(prefix=True)},
        {"eos_token": "<|endoftext|>", "model_max_length": 1024},
    ),
    "smollm": (
        ["<|endoftext|>", "<|im_start|>", "<|im_end|>"],
        {"pre_tokenizer": splits(step("Digits", individual_digits=True), byte_level())},
        CHATML,
    ),
    "llama3": (
        ["<|begin_of_text|>", "<|eot_id|>"],
        {
            "pre_tokenizer": llama_words(r"\p{N}{1,3}"),
            "model": {"ignore_merges": True},
            "post_processor": step("Sequence", processors=[byte_level(), template("<|begin_of_text|>")]),
        },
        {
            "bos_token": "<|begin_of_text|>",
            "eos_token": "<|eot_id|>",
            "chat_template": "{{ bos_token }}" + TURNS.replace("OPEN", "# "),
        },
    ),
    "qwen": (
        ["<|endoftext|>", "<|im_start|>", "<|im_end|>"],
        {"normalizer": step("NFC"), "pre_tokenizer": llama_words(r"\p{N}"), "post_processor": byte_level()},
        CHATML,
    ),
    "llama2": (
        ["<unk>", "<s>", "</s>"],
        {
            "normalizer": step("Sequence", normalizers=[step("Prepend", prepend="▁"), replace(" ", "▁")]),
            "model": {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True},
            "post_processor": template("<s>", first_id=1),
            "decoder": step("Sequence", decoders=FALLBACK),
        },
        {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>", "tokenizer_class": "LlamaTokenizer"},
    ),
    "bert": (
        ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"],
        {
            "normalizer": BERT,
            "pre_tokenizer": step("BertPreTokenizer"),
            "model": step("WordPiece", unk_token="[UNK]", continuing_subword_prefix="##", max_input_chars_per_word=100),
            "post_processor": template("[CLS]", "[SEP]", first_id=2),
            "decoder": step("WordPiece", prefix="##", cleanup=True),
        },
        {f"{role}_token": f"[{role.upper()}]" for role in ("pad", "unk", "cls", "sep", "mask")}
        | {"tokenizer_class": "BertTokenizer", "model_max_length": 512},
    ),
}


def patched(file: Json, patch: Json) -> Json:
    """Replaces the keys of tokenizer.json, and those of its model."""
    return file | patch | {"model": file["model"] | patch.get("model", {})}


def save(folder: Path, file: Json, config: Json) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, value in (("tokenizer.json", file), ("tokenizer_config.json", config)):
        (folder / name).write_text(json.dumps(value, ensure_ascii=False, separators=(",", ":")) + "\n", "utf-8")


def train(name: str, texts: list[str]) -> None:
    special, patch, config = FAMILIES[name]
    empty: Json = {"version": "1.0", "model": step("BPE", vocab={}, merges=[]), "decoder": byte_level()}
    tokenizer = Tokenizer.from_str(json.dumps(patched(empty, patch)))
    settings = {"vocab_size": 700, "special_tokens": special, "show_progress": False}
    if name == "bert":
        trainer = trainers.WordPieceTrainer(**settings, limit_alphabet=150)
    elif name == "llama2":
        settings["special_tokens"] = special + [f"<0x{b:02X}>" for b in range(256)]
        trainer = trainers.BpeTrainer(**settings, limit_alphabet=100, max_token_length=8)
    else:
        visible = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x144)]
        trainer = trainers.BpeTrainer(**settings, initial_alphabet=[chr(c) for c in visible], max_token_length=8)
    tokenizer.train_from_iterator(PROSE[:3] * 40 + texts, trainer)

    file = json.loads(tokenizer.to_str())
    file["added_tokens"] = file["added_tokens"][: len(special)]
    if name in ("gpt2", "llama2"):  # the older form of merges
        file["model"]["merges"] = [" ".join(pair) for pair in file["model"]["merges"]]
    if name == "llama3":  # leaves tokens that only ignore_merges can reach
        del file["model"]["merges"][::5]
    if name == "qwen":
        file["added_tokens"].append(added("<think>") | {"id": tokenizer.get_vocab_size()})
    save(OUT / name, file, {"tokenizer_class": "PreTrainedTokenizerFast"} | config)


ADDED = [
    added("<left>", "lstrip"),
    added("<right>", "rstrip", "special"),
    added("<both>", "lstrip", "rstrip", "normalized"),
    added("cat", "single_word"),
    added("Café", "normalized"),
    added("<|im_"),
    added("<|im_end|>", "special"),
    added("  ", "normalized"),
]

# name: (family, changes to tokenizer.json, changes to tokenizer_config.json)
VARIANTS: dict[str, tuple[str, Json, Json]] = {
    "metaspace first": ("llama2", {"normalizer": None, "pre_tokenizer": metaspace("first", False)}, {}),
    **{
        f"metaspace {s} split": (
            "llama2",
            {"normalizer": None, "pre_tokenizer": metaspace(s, True), "decoder": metaspace(s, True)},
            {},
        )
        for s in ("always", "never")
    },
    "metaspace after a split": (
        "llama2",
        {"normalizer": None, "pre_tokenizer": splits(split(r"\d"), metaspace("first", True))},
        {},
    ),
    "fused unknown": ("llama2", {"model": {"byte_fallback": False}}, {}),
    "unfused unknown": ("llama2", {"model": {"byte_fallback": False, "fuse_unk": False}}, {}),
    "no unknown": ("llama2", {"model": {"byte_fallback": False, "unk_token": None}}, {}),
    "strip each token": ("llama2", {"decoder": step("Sequence", decoders=[FALLBACK[0], FALLBACK[3]])}, {}),
    "no decoder": ("bert", {"decoder": None, "pre_tokenizer": step("Whitespace")}, {}),
    "no cleanup": ("bert", {"decoder": step("WordPiece", prefix="##", cleanup=False)}, {}),
    "bert processing": ("bert", {"post_processor": step("BertProcessing", cls=["[CLS]", 2], sep=["[SEP]", 3])}, {}),
    "punctuation and digits": (
        "bert",
        {
            "pre_tokenizer": splits(
                step("WhitespaceSplit"),
                step("Punctuation", behavior="Contiguous"),
                step("Digits", individual_digits=False),
            )
        },
        {},
    ),
    **{
        f"split {b}, invert {invert}": (
            "gpt2",
            {"pre_tokenizer": splits(split(r"[\s,e]", b, invert), byte_level(True, False))},
            {},
        )
        for b in ("Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous")
        for invert in (False, True)
    },
    **{form: ("gpt2", {"normalizer": step(form)}, {}) for form in ("NFD", "NFKC", "NFKD", "Lowercase", "StripAccents")},
    "replace by regex": ("gpt2", {"normalizer": replace(r" {2,}|^\t|\.$", "_", "Regex")}, {}),
    **{f"added tokens in {name}": (name, {"added_tokens": ADDED}, {}) for name in ("gpt2", "llama2", "bert")},
    "config: ends": ("llama2", {}, {"add_bos_token": False, "add_eos_token": True}),
    "config: cased": ("bert", {}, {"do_lower_case": False, "tokenize_chinese_chars": False}),
    "config: accents": ("bert", {}, {"strip_accents": False, "truncation_side": "left"}),
    "config: prefix": ("gpt2", {}, {"add_prefix_space": True}),
    "config: split special": ("qwen", {}, {"split_special_tokens": True}),
    "config: a role for an added token": ("qwen", {}, {"pad_token": "<think>"}),
    "config: new tokens": (
        "gpt2",
        {},
        {
            "added_tokens_decoder": {"700": {"content": "<left>", "lstrip": True, "normalized": False}},
            "pad_token": "<s>",
            "additional_special_tokens": ["cat"],
        },
    ),
}

# Expected results


def checksum(parts: Iterable[object]) -> str:
    return f"{zlib.crc32('|'.join(map(str, parts)).encode()):08x}"


def observe(model: str, texts: list[str]) -> str:
    """Returns one checksum for each text. Its twin is in reference_test.go."""
    tokenizer = AutoTokenizer.from_pretrained(model, clean_up_tokenization_spaces=False)
    sums = []
    for text in texts:
        ids = tokenizer.encode(text)
        plain = tokenizer(text, add_special_tokens=False, split_special_tokens=True).input_ids
        short = tokenizer.encode(text, truncation=True, max_length=8)
        decoded = [tokenizer.decode(ids), tokenizer.decode(ids, skip_special_tokens=True), tokenizer.decode(ids[::-1])]
        sums.append(checksum([*(str(each).replace(",", "") for each in (ids, plain, short)), *decoded]))
    return "".join(sums)


def check_against_tokenizers(model: str, bare: Tokenizer, texts: list[str]) -> None:
    """Confirms that transformers' ids are also those of tokenizer.json alone."""
    bare.no_padding()
    bare.no_truncation()
    assert AutoTokenizer.from_pretrained(model)(texts).input_ids == [e.ids for e in bare.encode_batch(texts)], model


def observe_variant(family: str, patch: Json, settings: Json, texts: list[str]) -> Json:
    file, config = (
        json.loads((OUT / family / name).read_text("utf-8")) for name in ("tokenizer.json", "tokenizer_config.json")
    )
    with tempfile.TemporaryDirectory() as folder:
        save(Path(folder), patched(file, patch), config | settings)
        return {"family": family, "file": patch, "config": settings, "sums": observe(folder, texts)}


def observe_characters() -> list[Json]:
    """Passes every character of the planes in use through each component that has a table of them."""
    blocks = [b for b in [*range(0, 0x34000, 0x1000), 0xE0000] if not 0x21000 <= b < 0x2A000]
    normalizers = [step(kind) for kind in ("NFC", "NFKD", "Lowercase", "StripAccents")] + [BERT]
    splitters = [step("BertPreTokenizer"), step("Whitespace"), step("Digits", individual_digits=True), byte_level()]
    results = []
    for key, component in [("normalizer", n) for n in normalizers] + [("pre_tokenizer", s) for s in splitters]:
        t = Tokenizer.from_str(json.dumps({key: component, "model": step("BPE", vocab={}, merges=[])}))
        sums = {}
        for block in blocks:
            text = "".join(f"a{chr(c)}\u0323" for c in range(block, block + 0x1000) if not 0xD800 <= c < 0xE000)
            parts = (
                [t.normalizer.normalize_str(text)]
                if t.normalizer
                else [w for w, _ in t.pre_tokenizer.pre_tokenize_str(text)]
            )
            sums[block] = checksum(parts)
        results.append({key: component, "sums": sums})
    return results


def main() -> None:
    texts = make_texts(3000)
    for name in FAMILIES:
        # Training is not repeatable, and other tests use these ids: delete a folder to train it again.
        if not (OUT / name).exists():
            train(name, texts[:400])
        check_against_tokenizers(str(OUT / name), Tokenizer.from_file(str(OUT / name / "tokenizer.json")), texts)
    for model in REAL:
        check_against_tokenizers(model, Tokenizer.from_pretrained(model), texts)
    expected = {
        "texts": texts,
        "tiny": {name: observe_variant(name, {}, {}, texts) for name in FAMILIES}
        | {name: observe_variant(*variant, texts[:400]) for name, variant in VARIANTS.items()},
        "real": {model: observe(model, texts) for model in REAL},
        "characters": observe_characters(),
    }
    (OUT / "expected.json.gz").write_bytes(gzip.compress(json.dumps(expected, ensure_ascii=False).encode(), mtime=0))


if __name__ == "__main__":
    main()
