"""Writes what the Go package models is tested against, from transformers in float32.

    python reference/models.py tiny   # small random models, and their results, in models/testdata
    python reference/models.py tiny mistral phi3   # only some of those
    python reference/models.py real   # results of the published models, in models/testdata/real

A language model's expected.json has, for each prompt, its ids, logits and greedy tokens.
An encoder's has texts and their embeddings.
"""

# mypy: disable-error-code="import-not-found, import-untyped, no-untyped-call"

import argparse
import json
import shutil
from pathlib import Path
from typing import Any

import torch
import transformers as tf
from sentence_transformers import SentenceTransformer
from sentence_transformers import models as modules
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

TESTDATA = Path(__file__).resolve().parents[1] / "models" / "testdata"
GREEDY_TOKENS = 32

CHAT_TEMPLATE = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
STORY = (
    "The lighthouse keeper climbed the stairs each evening, trimmed the wick, and wrote the weather in a book. "
    "In 1887 a storm took the boathouse, two goats and most of the garden wall; he noted only that it had been windy. "
)


def numbers(t: torch.Tensor) -> object:
    """Returns a tensor's elements, with no more digits than float32 has."""
    return [numbers(row) for row in t] if t.dim() else float(f"{t.item():.7g}")


def write(path: Path, value: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".partial")
    draft.write_text(json.dumps(value, separators=(",", ":")) + "\n")
    draft.replace(path)


def expect_lm(model: str, prompts: list[str], chats: list[str], positions: int, columns: int) -> list[dict[str, Any]]:
    """Logits are kept for some positions, the last among them, and for some tokens, the likeliest among them."""
    tokenizer = tf.AutoTokenizer.from_pretrained(model)
    # In transformers 4 only the plain attention heeds GPT-2's settings for the scale of its scores.
    lm = tf.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32, attn_implementation="eager")
    cases: list[dict[str, Any]] = [{"prompt": p, "ids": tokenizer.encode(p)} for p in prompts]
    for text in chats:
        turn = [{"role": "user", "content": text}]
        ids = tokenizer.apply_chat_template(turn, add_generation_prompt=True, return_dict=True)["input_ids"]
        cases.append({"prompt": text, "chat": True, "ids": ids})
    for case in cases:
        ids = torch.tensor([case["ids"]])
        logits = lm(ids).logits[0]
        rows = torch.linspace(0, len(logits) - 1, positions).round().long().unique()
        spread = torch.linspace(0, logits.shape[1] - 1, columns).long()
        tokens = torch.cat([spread, logits[rows].topk(3).indices.flatten()]).unique()
        case |= {"positions": rows.tolist(), "tokens": tokens.tolist(), "logits": numbers(logits[rows][:, tokens])}

        # Without a cache or a stop token, so that nothing but the model decides.
        for _ in range(GREEDY_TOKENS):
            ids = torch.cat([ids, lm(ids, logits_to_keep=1).logits.argmax(-1)], 1)
        case["greedy"] = ids[0, -GREEDY_TOKENS:].tolist()
        case["text"] = tokenizer.decode(case["greedy"], skip_special_tokens=True)
    return cases


def byte_tokenizer() -> tf.PreTrainedTokenizerFast:
    """Returns a tokenizer with a token for each byte, and two special ones."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    t = Tokenizer(models.BPE({letter: i for i, letter in enumerate(alphabet)}, []))
    t.pre_tokenizer, t.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    t.add_special_tokens(["<|start|>", "<|end|>"])
    return tf.PreTrainedTokenizerFast(tokenizer_object=t, eos_token="<|end|>", chat_template=CHAT_TEMPLATE)


def randomise(model: torch.nn.Module) -> None:
    """Draws weights large enough that every one of them, and every position, matters."""
    torch.manual_seed(1)
    gain = 0 if type(model).__name__.startswith("Gemma") else 1  # Gemma adds the 1 itself
    for name, p in model.named_parameters():
        if p.dim() > 1:
            p.normal_(0, 0.35)
        else:
            p.normal_(gain if name.endswith("weight") else 0, 0.2)


def fresh(name: str) -> Path:
    shutil.rmtree(TESTDATA / name, ignore_errors=True)
    (TESTDATA / name).mkdir(parents=True)
    return TESTDATA / name


def tiny_lms(only: list[str]) -> None:
    tokens = {"vocab_size": 260, "bos_token_id": 256, "eos_token_id": 257}
    shape = tokens | {
        "hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 4,
        "num_key_value_heads": 2, "max_position_embeddings": 400, "rms_norm_eps": 1e-3,
    }  # fmt: skip
    # With heads of 8, this keeps one frequency, blends one and slows two.
    llama3 = {
        "rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0,
        "original_max_position_embeddings": 64,
    }  # fmt: skip
    gpt2 = tf.GPT2Config(
        **tokens, n_positions=330, n_embd=12, n_layer=2, n_head=3, scale_attn_by_inverse_layer_idx=True
    )
    llama = tf.LlamaConfig(**shape, head_dim=8, rope_theta=500.0, rope_scaling=llama3, mlp_bias=True)
    # The windows are shorter than all but the first prompt.
    yarn = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 100, "beta_fast": 8}
    mistral = tf.MistralConfig(**shape, head_dim=16, sliding_window=20, rope_theta=50.0, rope_scaling=yarn)
    sliding = tf.Qwen2Config(**shape, use_sliding_window=True, sliding_window=20, max_window_layers=1)
    gemma = shape | {"head_dim": 8, "sliding_window": 20, "query_pre_attn_scalar": 5}
    gemma2 = tf.Gemma2Config(**gemma, attn_logit_softcapping=3.0, final_logit_softcapping=6.0)
    gemma |= {"num_hidden_layers": 3, "sliding_window_pattern": 3, "rope_theta": 300.0, "rope_local_base_freq": 40.0}
    gemma3 = tf.Gemma3TextConfig(**gemma, rope_scaling={"rope_type": "linear", "factor": 8.0})
    vision = {"hidden_size": 4, "intermediate_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1}
    seeing = tf.Gemma3Config(
        text_config=gemma, vision_config=vision | {"image_size": 4, "patch_size": 2}, mm_tokens_per_image=4
    )
    longrope = {"rope_type": "longrope", "short_factor": [1.0, 1.5, 3.0], "long_factor": [2.0, 4.0, 9.0]}
    phi3 = tf.Phi3Config(
        **shape | {"hidden_size": 32, "max_position_embeddings": 1600}, pad_token_id=None, sliding_window=20,
        original_max_position_embeddings=400, partial_rotary_factor=0.75, rope_scaling=longrope,
    )  # fmt: skip
    moe = tf.Qwen3MoeConfig(  # 32 wide, so that the experts can be quantised
        **shape | {"hidden_size": 32, "num_hidden_layers": 3}, head_dim=8, tie_word_embeddings=True, num_experts=5,
        num_experts_per_tok=2, moe_intermediate_size=32, norm_topk_prob=True, mlp_only_layers=[1],
    )  # fmt: skip
    for name, config, dtype, shard in [
        ("gpt2", gpt2, torch.float32, "1GB"),
        ("llama", llama, torch.bfloat16, "16KB"),
        ("qwen2", tf.Qwen2Config(**shape, tie_word_embeddings=True), torch.float16, "1GB"),
        ("qwen3", tf.Qwen3Config(**shape, head_dim=6, rope_theta=1e6, attention_bias=True), torch.bfloat16, "1GB"),
        ("qwen2_sliding", sliding, torch.bfloat16, "1GB"),
        ("qwen3_moe", moe, torch.bfloat16, "1GB"),
        ("mistral", mistral, torch.bfloat16, "1GB"),
        ("gemma2", gemma2, torch.bfloat16, "1GB"),
        ("gemma3_text", gemma3, torch.bfloat16, "1GB"),
        ("gemma3", seeing, torch.bfloat16, "1GB"),
        ("phi3", phi3, torch.bfloat16, "1GB"),
    ]:
        if only and name not in only:
            continue
        folder, lm = fresh(name), tf.AutoModelForCausalLM.from_config(config)
        randomise(lm)
        lm.to(dtype).save_pretrained(folder, max_shard_size=shard)
        byte_tokenizer().save_pretrained(folder)
        prompts = ["Café au lait", (STORY * 2)[:290]]  # the second is more than one chunk
        write(folder / "expected.json", expect_lm(str(folder), prompts, ["Hi"], positions=6, columns=12))
        if name == "phi3":  # past its original context
            write(folder / "long.json", expect_lm(str(folder), [STORY * 2], [], positions=6, columns=12))


def tiny_encoder() -> None:
    folder = fresh("bert")
    letters = "abcdefghijklmnopqrstuvwxyz0123456789"
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{c}" for c in letters), *",.;:", "the"]
    (folder / "vocab.txt").write_text("\n".join(words))
    tf.BertTokenizerFast.from_pretrained(folder).save_pretrained(folder)
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}
    bert = tf.BertModel(tf.BertConfig(vocab_size=len(words), max_position_embeddings=48, **sizes))
    randomise(bert)
    bert.save_pretrained(folder)

    body = modules.Transformer(str(folder), max_seq_length=40)
    encoder = SentenceTransformer(modules=[body, modules.Pooling(16), modules.Normalize()], device="cpu")
    encoder.save(str(folder), create_model_card=False)
    (folder / "vocab.txt").unlink()

    texts = ["The cat sat.", "", STORY, "  Café  ", "a b c d e f g h i j", "the 2 goats; the garden wall"]
    results = {"saved": encoder.encode(texts, convert_to_tensor=True)}
    results["prompted"] = encoder.encode(texts, prompt="query: ", convert_to_tensor=True)
    poolings = {mode: modules.Pooling(16, pooling_mode=mode) for mode in modules.Pooling.POOLING_MODES}
    poolings["joined"] = modules.Pooling(16, pooling_mode_cls_token=True, pooling_mode_mean_sqrt_len_tokens=True)
    for name, pooling in poolings.items():
        results[name] = SentenceTransformer(modules=[body, pooling], device="cpu").encode(texts, convert_to_tensor=True)
    write(folder / "expected.json", {"texts": texts, "embeddings": {k: numbers(v) for k, v in results.items()}})


def real() -> None:
    prompts = ["The three largest rivers in Europe are", STORY]
    for model, chats in [
        ("openai-community/gpt2", []),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", ["Why is ice slippery?"]),
    ]:
        cases = expect_lm(model, prompts[: 2 - len(chats)], chats, positions=4, columns=100)
        write(TESTDATA / "real" / f"{Path(model).name}.json", cases)

    model = "sentence-transformers/all-MiniLM-L6-v2"
    texts = ["This is an example sentence", "", "Où est la gare ? 駅はどこですか 🚉", STORY, STORY * 7]
    embeddings = SentenceTransformer(model, device="cpu").encode(texts, convert_to_tensor=True)
    expected = {"texts": texts, "embeddings": {"saved": numbers(embeddings)}}
    write(TESTDATA / "real" / f"{Path(model).name}.json", expected)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("which", choices=["tiny", "real"])
    parser.add_argument("only", nargs="*", help="the tiny models to write; the default is all")
    torch.set_grad_enabled(False)
    args = parser.parse_args()
    if args.which == "real":
        real()
        return
    tiny_lms(args.only)
    if not args.only or "bert" in args.only:
        tiny_encoder()


if __name__ == "__main__":
    main()
