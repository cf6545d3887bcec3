"""Converts a model of the Llama family with tied embeddings to a GGUF for llama.cpp, without its tokenizer.

    python bench/peers/make_gguf.py HuggingFaceTB/SmolLM2-135M-Instruct Q8_0 smollm2.gguf

It needs `pip install gguf safetensors ml_dtypes huggingface_hub`, and llama.cpp's llama-quantize on PATH.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401 (gives NumPy bfloat16)
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

from formula import Floats


def find(model: str, file: str) -> Path:
    return Path(model, file) if Path(model).is_dir() else Path(hf_hub_download(model, file))


def pair_neighbours(weight: Floats, heads: int) -> Floats:
    """Reorders the rows of each head: transformers rotates its halves against each other, llama.cpp neighbours."""
    return weight.reshape(heads, 2, -1, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)


def convert(model: str, path: Path) -> None:
    config = json.loads(find(model, "config.json").read_text())
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, stored in load_file(find(model, "model.safetensors")).items():
        weight, layer = stored.astype(np.float32), name.split(".")[-2]
        if layer in heads:
            weight = pair_neighbours(weight, heads[layer])
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weight)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def make_gguf(model: str, kind: str, path: Path) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        wide, narrow = Path(folder, "wide.gguf"), Path(folder, "narrow.gguf")
        convert(model, wide)
        command = ["llama-quantize", str(wide), str(narrow), kind]
        run = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if run.returncode:
            raise RuntimeError(f"llama-quantize failed: {run.stderr[-500:]}")
        narrow.replace(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="a folder, or a name on the Hugging Face hub")
    parser.add_argument("kind", help="as llama-quantize names it, such as Q8_0")
    parser.add_argument("path", type=Path)
    make_gguf(**vars(parser.parse_args()))
