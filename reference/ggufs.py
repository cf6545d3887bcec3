"""Writes GGUF files for the Go package models, with what the gguf package and llama.cpp make of them.

    python reference/ggufs.py tiny                   # every type, tokenizer and architecture, in models/testdata/gguf
    python reference/ggufs.py real FOLDER            # SmolLM2 as Q8_0 and Q4_K_M, with its token ids and perplexities
    python reference/ggufs.py seeded 8b Q4_K_M FILE  # random weights in the shape of Llama 3.2 1B or Llama 3.1 8B

It needs `pip install gguf huggingface_hub`, and llama.cpp's programs on PATH.
"""

# mypy: disable-error-code="import-not-found, import-untyped, no-untyped-call"

import argparse
import itertools
import json
import re
import shutil
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

Array = NDArray[Any]
Keys = dict[str, Any]
Tensors = dict[str, tuple[str, Array]]  # a type's name, and the bytes of each row

TESTDATA = Path(__file__).resolve().parents[1] / "models" / "testdata"
NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE = range(1, 7)

# Where each quantised type has the float16 scales of a block.
SCALES = {
    "Q4_0": [0], "Q4_1": [0, 2], "Q5_0": [0], "Q5_1": [0, 2], "Q8_0": [0], "Q2_K": [80, 82], "Q3_K": [108],
    "Q4_K": [0, 2], "Q5_K": [0, 2], "Q6_K": [208], "IQ4_NL": [0], "IQ4_XS": [0],
}  # fmt: skip

PROMPT = "The lighthouse keeper climbed the sta"
AWKWARD = (
    "Hello  world's end:\n\n  we'LL pay 1234567 for camelCaseWords, don't\tgo!\r\n a/b?\n/c café 駅 🚉"
    "<|end|> after<think>it <|start|>\nHello world 12  "
)


def run(*command: object) -> str:
    done = subprocess.run(
        [str(word) for word in command], capture_output=True, text=True, errors="replace", check=False
    )
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed: {done.stderr[-2000:]}")
    return done.stdout + done.stderr


def write(path: Path, architecture: str, keys: Keys, tensors: Tensors, per_part: int = 0) -> None:
    """A key that starts with a dot is the architecture's, and one that is None is left out."""
    writer = gguf.GGUFWriter(path, architecture, split_max_tensors=per_part)
    adders = {bool: writer.add_bool, int: writer.add_uint32, float: writer.add_float32, str: writer.add_string}
    for key, value in keys.items():
        if value is not None:
            adders.get(type(value), writer.add_array)(architecture + key if key[0] == "." else key, value)
    for name, (kind, rows) in tensors.items():
        writer.add_tensor(name, rows.view(np.uint8), raw_dtype=gguf.GGMLQuantizationType[kind])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def encode(kind: str, values: Array) -> tuple[str, Array]:
    return kind, gguf.quantize(np.ascontiguousarray(values, np.float32), gguf.GGMLQuantizationType[kind])


def decode(kind: str, rows: Array) -> tuple[str, Array]:
    return encode("F32", gguf.dequantize(rows, gguf.GGMLQuantizationType[kind]))


def noise(rng: np.random.Generator, kind: str, rows: int, columns: int, scales: Array) -> tuple[str, Array]:
    """Returns blocks of random bytes, but for their scales."""
    weights, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]]
    blocks = rng.integers(0, 256, (rows * columns // weights, size), np.uint8)
    for i, at in enumerate(SCALES[kind]):
        blocks[:, at : at + 2].view(np.float16)[:, 0] = scales[i]
    return kind, blocks.reshape(rows, -1)


def types(folder: Path) -> None:
    rng, tensors = np.random.default_rng(1), {}
    for kind in SCALES:
        blocks = 4 if kind.endswith(("_K", "_XS")) else 32
        tensors[kind] = noise(rng, kind, 2, 512, rng.normal(size=(2, blocks)) * 10 ** rng.uniform(-6, 1, blocks))
        tensors[f"{kind}.decoded"] = decode(*tensors[kind])
    write(folder / "types.gguf", "none", {}, tensors)


def alphabet() -> list[str]:
    """Returns the character that byte-level BPE spells each byte with."""
    spare = itertools.count(256)
    return [chr(b if chr(b).isprintable() and b != 32 else next(spare)) for b in range(256)]


def learn(symbols: list[str], count: int) -> list[tuple[str, str]]:
    """Learns merges that cross the ends of words, so that a wrong split gives other tokens."""
    merges = []
    for _ in range(count):
        pairs = Counter(itertools.pairwise(symbols))
        pair = min(pairs, key=lambda p: (len(p[0] + p[1]), -pairs[p]))
        merges.append(pair)
        symbols = (
            "\0".join(["", *symbols, ""])
            .replace("\0{}\0{}\0".format(*pair), "\0{}{}\0".format(*pair))[1:-1]
            .split("\0")
        )
    return list(dict.fromkeys(merges))


def vocabulary(model: str, tokens: dict[str, int], **more: object) -> Keys:
    keys = {"model": model, "tokens": list(tokens), "token_type": list(tokens.values()), **more}
    return {f"tokenizer.ggml.{key}": value for key, value in keys.items()}


def byte_level(pre: str, merges: list[tuple[str, str]], unmerged: list[str]) -> Keys:
    tokens = dict.fromkeys([*alphabet(), *(a + b for a, b in merges), *unmerged], NORMAL)
    begin = len(tokens)
    tokens |= {"<|start|>": CONTROL, "<|end|>": CONTROL, "<think>": USER_DEFINED}
    pairs = [" ".join(pair) for pair in merges]
    return vocabulary("gpt2", tokens, pre=pre, merges=pairs, bos_token_id=begin, eos_token_id=begin + 1)


def sentencepiece() -> Keys:
    text = re.sub("[駅🚉\n]", "", AWKWARD).replace(" ", "▁")
    pieces = [*(a + b for a, b in learn(list(text), 70)), "▁▁▁", "▁H", *sorted(set(text))]
    tokens = {"<unk>": UNKNOWN, "<s>": CONTROL, "</s>": CONTROL} | {f"<0x{b:02X}>": BYTE for b in range(256)}
    tokens |= dict.fromkeys(pieces, NORMAL) | {"<|endoftext|>": CONTROL, "<|start|>": CONTROL, "<|end|>": CONTROL}
    tokens |= {"<think>": USER_DEFINED, "[PAD379]": UNUSED}
    return vocabulary("llama", tokens, scores=[-float(i // 3) for i in range(len(tokens))])  # with ties


def token_ids(model: Path, text: str) -> list[int]:
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "text").write_bytes(text.encode())
        out = run("llama-tokenize", "-m", model, "-f", Path(scratch, "text"), "--ids", "--no-escape", "--log-disable")
    return [int(number) for number in re.findall(r"\d+", out.splitlines()[0])]


def stop_tokens(model: Path) -> list[int]:
    log = run("llama-tokenize", "-m", model, "-p", "a", "--ids")
    return sorted({int(number) for number in re.findall(r"EOG token\s*= (\d+)", log)})


def odd_roles(keys: Keys) -> Keys:
    """Gives letters the roles that need no special token, and adds ends that only their spelling tells."""
    ends = ["</s>", "<eos>", "<EOT>", "<｜end▁of▁sentence｜>", "<|fim_pad|>", "<|repo_name|>", "<|file_sep|>"]
    tokens = dict(zip(keys["tokenizer.ggml.tokens"], keys["tokenizer.ggml.token_type"], strict=True))
    roles = {"bos_token_id": ord("o"), "padding_token_id": ord("l"), "unknown_token_id": ord("e")}
    return keys | vocabulary("gpt2", tokens | dict.fromkeys(ends, CONTROL), **roles)


def tokenizers(folder: Path) -> list[Keys]:
    """Each case has the keys that it changes in one of the files."""
    letters = alphabet()
    merges = learn([letters[b] for b in AWKWARD.encode()], 110)
    files = {"bpe": byte_level("gpt-2", merges, ["Ġpay", "Ġworld"]), "sentencepiece": sentencepiece()}
    files["roles"] = odd_roles(files["bpe"])
    for name, keys in files.items():
        write(folder / f"{name}.gguf", "llama", keys, {})
    pres = "gpt-2 phi-2 llama-bpe llama3 llama-v3 falcon3 dbrx smaug-bpe qwen2 deepseek-r1-qwen smollm starcoder"
    changes: list[tuple[str, Keys]] = [
        *(("bpe", {"tokenizer.ggml.pre": pre}) for pre in [*pres.split(), "tekken", "gpt-4o"]),
        ("bpe", {"tokenizer.ggml.add_bos_token": True, "tokenizer.ggml.add_eos_token": True}),
        ("roles", {}),
        ("sentencepiece", {}),
        ("sentencepiece", {"tokenizer.ggml.scores": None}),
        ("sentencepiece", {"tokenizer.ggml.add_space_prefix": False, "tokenizer.ggml.add_bos_token": False}),
        ("sentencepiece", {"general.name": "Phi-3 Mini"}),
    ]
    cases = []
    with tempfile.TemporaryDirectory() as scratch:
        for name, changed in changes:
            write(Path(scratch, "case.gguf"), "llama", files[name] | changed, {})
            ids, stop = token_ids(Path(scratch, "case.gguf"), AWKWARD), stop_tokens(Path(scratch, "case.gguf"))
            cases.append({"file": f"{name}.gguf", "keys": changed, "text": AWKWARD, "ids": ids, "stop": stop})
    return cases


def read_safetensors(path: Path) -> dict[str, Array]:
    """Returns the tensors, which are bfloat16, as float32."""
    data = np.fromfile(path, np.uint8)
    start = 8 + int(data[:8].view(np.uint64)[0])
    header = json.loads(data[8:start].tobytes())
    header.pop("__metadata__", None)
    return {
        name: decode("BF16", data[start:][slice(*entry["data_offsets"])])[1].reshape(entry["shape"])
        for name, entry in header.items()
    }


def shape_keys(positions: int, width: int, feed: int, layers: int, heads: int, key_heads: int, head: int) -> Keys:
    return {
        ".context_length": positions, ".embedding_length": width, ".feed_forward_length": feed, ".block_count": layers,
        ".attention.head_count": heads, ".attention.head_count_kv": key_heads, ".attention.key_length": head,
        ".attention.value_length": head, ".attention.layer_norm_rms_epsilon": 1e-3, ".rope.freq_base": 500.0,
    }  # fmt: skip


def convert(folder: Path, pre: str) -> tuple[Keys, Tensors]:
    """Converts a Llama of transformers, as llama.cpp does."""
    c, t, settings = (
        json.loads((folder / f"{f}.json").read_text()) for f in ["config", "tokenizer", "tokenizer_config"]
    )
    heads = {"q_proj": c["num_attention_heads"], "k_proj": c["num_key_value_heads"]}
    head = c.get("head_dim", c["hidden_size"] // heads["q_proj"])
    width, feed, layers = c["hidden_size"], c["intermediate_size"], c["num_hidden_layers"]
    keys = shape_keys(c["max_position_embeddings"], width, feed, layers, heads["q_proj"], heads["k_proj"], head)
    keys |= {".attention.layer_norm_rms_epsilon": c["rms_norm_eps"], ".rope.freq_base": float(c["rope_theta"])}

    spelled = {i: (token, NORMAL) for token, i in t["model"]["vocab"].items()}
    spelled |= {a["id"]: (a["content"], CONTROL if a["special"] else USER_DEFINED) for a in t["added_tokens"]}
    tokens = dict(spelled.get(i, (f"[PAD{i}]", UNUSED)) for i in range(c["vocab_size"]))
    merges = [m if isinstance(m, str) else " ".join(m) for m in t["model"]["merges"]]
    # llama.cpp wants a merge; this one is of two bytes that UTF-8 never has.
    if not merges:
        tokens, merges = dict([*list(tokens.items())[:-1], ("ÿþ", NORMAL)]), ["ÿ þ"]
    ends = {k: c[k] for k in ["bos_token_id", "eos_token_id"]}
    keys |= vocabulary("gpt2", tokens, pre=pre, merges=merges, add_bos_token=False, **ends)
    keys["tokenizer.chat_template"] = settings.get("chat_template") or (folder / "chat_template.jinja").read_text()

    tensors, names = {}, gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for shard in sorted(folder.glob("*.safetensors")):
        for name, w in read_safetensors(shard).items():
            if count := heads.get(name.split(".")[-2]):  # transformers rotates halves, and llama.cpp neighbours
                w = w.reshape(count, 2, head // 2, -1).swapaxes(1, 2).reshape(w.shape)
            tensors[names.get_name(name, try_suffixes=[".weight", ".bias"])] = encode(
                "BF16" if w.ndim > 1 else "F32", w
            )
    if scaling := c.get("rope_scaling"):
        low, high = scaling["low_freq_factor"], scaling["high_freq_factor"]
        turns = c["rope_theta"] ** -(np.arange(0, head, 2) / head) * scaling["original_max_position_embeddings"]
        kept = np.clip((turns / (2 * np.pi) - low) / (high - low), 0, 1)
        tensors["rope_freqs.weight"] = encode("F32", 1 / (kept + (1 - kept) / scaling["factor"]))
    return keys, tensors


def llama_block(width: int, feed: int, queries: int, keys: int) -> dict[str, tuple[int, ...]]:
    return {
        "attn_norm.weight": (width,), "attn_q.weight": (queries, width), "attn_k.weight": (keys, width),
        "attn_v.weight": (keys, width), "attn_output.weight": (width, queries), "ffn_norm.weight": (width,),
        "ffn_gate.weight": (feed, width), "ffn_up.weight": (feed, width), "ffn_down.weight": (width, feed),
    }  # fmt: skip


def architectures() -> dict[str, tuple[Keys, dict[str, tuple[int, ...]]]]:
    """Returns the keys and the shapes of a tiny model of each architecture."""
    ids, w, feed = 260, 32, 64
    llama = llama_block(w, feed, w, 16)
    common = {k: shape for k, shape in llama.items() if not re.match("attn_[qkv]|ffn_gate", k)}
    head_norms = {"attn_q_norm.weight": (8,), "attn_k_norm.weight": (8,)}
    biases = {"attn_q.bias": (w,), "attn_k.bias": (16,), "attn_v.bias": (16,)}
    gemma = llama | {"post_attention_norm.weight": (w,), "post_ffw_norm.weight": (w,)}
    gpt2 = common | {"attn_qkv.weight": (3 * w, w), "ffn_up.weight": (4 * w, w), "ffn_down.weight": (w, 4 * w)}
    experts = {f"ffn_{k}_exps.weight": (4, 32, w) for k in ["gate", "up", "down"]} | {"ffn_gate_inp.weight": (4, w)}
    head = {"output.weight": (ids, w)}
    window, linear = {".attention.sliding_window": 5}, {".rope.scaling.type": "linear", ".rope.scaling.factor": 4.0}
    original = {".rope.scaling.original_context_length": 32}
    table: dict[str, tuple[Keys, dict[str, Any], dict[str, Any]]] = {
        "llama": ({}, llama | biases | {"attn_output.bias": (w,)}, head),
        "qwen2": (linear | original | {".rope.scaling.type": "yarn"}, llama | biases, {}),
        "qwen3": ({}, llama | head_norms, head),
        "qwen3moe": (
            {".expert_count": 4, ".expert_used_count": 2, ".expert_feed_forward_length": 32},
            {k: shape for k, shape in llama.items() if not re.match("ffn_[gud]", k)} | head_norms | experts,
            head,
        ),
        "gemma2": (window | {".attn_logit_softcapping": 3.0, ".final_logit_softcapping": 8.0}, gemma, {}),
        "gemma3": (window | linear | {".block_count": 7}, gemma | head_norms, {}),
        "phi3": (
            {".rope.dimension_count": 6, ".rope.scaling.attn_factor": 1.2, ".context_length": 1024}
            | {".rope.scaling.original_context_length": 512},
            common | {"attn_qkv.weight": (w + 32, w), "ffn_up.weight": (2 * feed, w)},
            head | {"rope_factors_long.weight": (3,), "rope_factors_short.weight": (3,)},
        ),
        "gpt2": (
            {".feed_forward_length": 4 * w, ".attention.layer_norm_epsilon": 1e-3},
            gpt2 | {k.replace("weight", "bias"): shape[:1] for k, shape in gpt2.items()},
            {"position_embd.weight": (128, w), "output_norm.bias": (w,)},
        ),
    }
    models = {}
    for name, (own, block, outer) in table.items():
        keys = shape_keys(128, w, feed, 2, 4, 2, 8) | own
        if name == "gpt2":
            keys = {k: v for k, v in keys.items() if not re.search("rope|rms|_kv|key_|value_", k)}
        blocks = {f"blk.{i}.{k}": shape for i in range(keys[".block_count"]) for k, shape in block.items()}
        models[name] = keys, {"token_embd.weight": (ids, w), "output_norm.weight": (w,)} | outer | blocks
    return models


def last_logits(architecture: str, keys: Keys, tensors: Tensors) -> Keys:
    """Runs llama.cpp on the decoded weights, since with others it would round the activations."""
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "model.gguf")
        write(model, architecture, keys, {name: decode(*t) for name, t in tensors.items()})
        exact = ["-ctk", "f32", "-ctv", "f32", "-fa", "off", "-t", 1, "-c", 128, "--no-warmup"]
        run("llama-debug", "-m", model, "-p", PROMPT, *exact, "--save-logits", "--logits-output-dir", scratch)
        logits = np.fromfile(Path(scratch, "llamacpp-model.bin"), np.float32)
        return {"prompt": PROMPT, "logits": [round(float(x), 5) for x in logits]}


def tiny() -> None:
    folder = TESTDATA / "gguf"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    types(folder)
    write(folder / "converted.gguf", "llama", *convert(TESTDATA / "llama", "gpt-2"), per_part=16)
    rng, results = np.random.default_rng(1), {}
    for name, (keys, shapes) in architectures().items():
        kinds, tensors = itertools.cycle(["Q8_0", "Q4_0", "Q5_1", "F16", "Q4_1", "Q5_0", "BF16"]), {}
        for key, shape in shapes.items():
            if len(shape) == 1:
                tensors[key] = encode("F32", rng.normal(key.endswith("weight"), 0.2, shape))
            else:
                kind = "F32" if re.search("gate_inp|position", key) else next(kinds)
                tensors[key] = encode(kind, rng.normal(0, 0.25, shape))
        keys |= byte_level("gpt-2", [("ÿ", "þ")], [])
        write(folder / f"{name}.gguf", name, keys, tensors)
        results[name] = last_logits(name, keys, tensors)
    expected = {"models": results, "tokenizers": tokenizers(folder)}
    (folder / "expected.json").write_text(json.dumps(expected, separators=(",", ":")) + "\n")


def real(folder: Path) -> None:
    """The text is Newton's Opticks, which comes with Go's source."""
    opticks = Path(run("go", "env", "GOROOT").strip(), "src/testdata/Isaac.Newton-Opticks.txt").read_text()
    text = " ".join(opticks[20000:26000].split())
    for file in ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]:
        source = Path(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", file)).parent
    folder.mkdir(parents=True, exist_ok=True)
    wide, window, windows, perplexities = folder / "smollm2-BF16.gguf", 256, 4, {}
    write(wide, "llama", *convert(source, "smollm"))
    for kind in ["Q8_0", "Q4_K_M"]:
        model = folder / f"smollm2-{kind}.gguf"
        run("llama-quantize", wide, model, kind)
        out = run("llama-perplexity", "-m", model, "-p", text, "-c", window, "-b", window, "-t", 1, "--chunks", windows)
        perplexities[model.name] = float(re.findall(r"Final estimate: PPL = ([\d.]+)", out)[0])
    ids = {each: token_ids(wide, each) for each in [text, AWKWARD + "<|im_end|>\n"]}
    expected = {"text": text, "window": window, "windows": windows, "ids": ids, "perplexities": perplexities}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


def seeded(size: str, kind: str, path: Path) -> None:
    """Q4_K_M has Q6_K where llama-quantize puts it. Matrices of one shape and type are alike, to save time."""
    ids, (width, feed, layers, head) = 128256, {"1b": (2048, 8192, 16, 64), "8b": (4096, 14336, 32, 128)}[size]
    keys = shape_keys(131072, width, feed, layers, 32, 8, head) | {".rope.freq_base": 5e5}
    pairs = list(itertools.product(alphabet(), alphabet()))
    merges = pairs + [(a + b, "e") for a, b in pairs[: ids - len(pairs) - 259]]
    keys |= byte_level("llama-bpe", merges, [])
    fine, usual = {"Q8_0": ("Q8_0", "Q8_0"), "Q4_K_M": ("Q6_K", "Q4_K")}[kind]
    scales = {"Q8_0": [3e-4], "Q4_K": [1e-4, 7.5e-4], "Q6_K": [2e-5]}
    rng = np.random.default_rng(1)
    made: dict[tuple[str, tuple[int, ...]], tuple[str, Array]] = {}

    def tensor(kind: str, shape: tuple[int, ...]) -> tuple[str, Array]:
        if len(shape) == 1:
            return encode("F32", np.ones(shape))
        if (kind, shape) not in made:
            made[kind, shape] = noise(rng, kind, shape[0], shape[1], np.array(scales[kind]))
        return made[kind, shape]

    tensors = {"token_embd.weight": tensor(fine, (ids, width)), "output_norm.weight": tensor(fine, (width,))}
    if size == "8b":
        tensors |= {"token_embd.weight": tensor(usual, (ids, width)), "output.weight": tensor(fine, (ids, width))}
    for i in range(layers):
        favoured = i < layers // 8 or i >= 7 * layers // 8 or (i - layers // 8) % 3 == 2
        for name, shape in llama_block(width, feed, 32 * head, 8 * head).items():
            sensitive = favoured and name.startswith(("attn_v", "ffn_down"))
            tensors[f"blk.{i}.{name}"] = tensor(fine if sensitive else usual, shape)
    write(path, "llama", keys, tensors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    tiny_flags, real_flags, seeded_flags = (commands.add_parser(name) for name in ["tiny", "real", "seeded"])
    tiny_flags.set_defaults(command=tiny)
    real_flags.set_defaults(command=real)
    real_flags.add_argument("folder", type=Path)
    seeded_flags.set_defaults(command=seeded)
    seeded_flags.add_argument("size", choices=["1b", "8b"])
    seeded_flags.add_argument("kind", choices=["Q4_K_M", "Q8_0"])
    seeded_flags.add_argument("path", type=Path)
    arguments = vars(parser.parse_args())
    arguments.pop("command")(**arguments)


if __name__ == "__main__":
    main()
