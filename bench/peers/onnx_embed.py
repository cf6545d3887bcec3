"""Embeds texts with onnxruntime, as a careful user would: sorted by length, and padded to each batch's longest.

It needs `pip install tokenizers huggingface_hub`.
"""

import json
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from formula import Floats
from serve import Step


def embedder(options: onnxruntime.SessionOptions, batch: int, model: str, export: str, texts: list[str]) -> Step:
    path = hf_hub_download(export, "onnx/model.onnx")
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    tokenizer = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
    tokenizer.no_padding()
    settings = json.loads(Path(hf_hub_download(model, "sentence_bert_config.json")).read_text())
    tokenizer.enable_truncation(settings["max_seq_length"])

    def embed(rows: list[list[int]]) -> Floats:
        ids = np.zeros((len(rows), len(rows[-1])), dtype=np.int64)
        mask = np.zeros_like(ids)
        for i, row in enumerate(rows):
            ids[i, : len(row)], mask[i, : len(row)] = row, 1
        tokens = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)})[0]
        sums = (mask[:, None].astype(np.float32) @ tokens)[:, 0]
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True), dtype=np.float32)

    def step() -> Floats:
        rows = [tokenizer.encode(text).ids for text in texts]
        order = sorted(range(len(rows)), key=lambda i: len(rows[i]))
        parts = [embed([rows[i] for i in order[at : at + batch]]) for at in range(0, len(rows), batch)]
        return np.concatenate(parts)[np.argsort(order)]

    return step
