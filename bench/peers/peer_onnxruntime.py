"""ONNX files in onnxruntime, on the CPU, with all of its graph optimisations. It needs `pip install onnxruntime`."""

import argparse
import os
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from formula import DATA_STREAM, Floats, classes, uniform
from serve import Peer, Step, serve


def inputs(model: str, shape: list[int]) -> dict[str, Any]:
    if model == "resnet-dynamo":
        return {"pixels": uniform(DATA_STREAM, *shape)}
    if model == "piper":
        scales = np.array([0, 1, 0], dtype=np.float32)  # no noise
        return {"input": classes(DATA_STREAM, 60, *shape), "input_lengths": np.array(shape[1:]), "scales": scales}
    ids = classes(DATA_STREAM, 30000, *shape)
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


class OnnxRuntime(Peer):
    def __init__(self, args: argparse.Namespace) -> None:
        self.options = onnxruntime.SessionOptions()
        self.options.intra_op_num_threads = args.threads
        self.name = f"onnxruntime {onnxruntime.__version__}, {args.threads} threads"

    def resnet(self, model: str, batch: int, size: int, train: bool) -> Step:
        from resnet import exported

        shape = [batch, 3, size, size]
        session = onnxruntime.InferenceSession(exported(model, shape), self.options, providers=["CPUExecutionProvider"])
        feed = {"pixels": uniform(DATA_STREAM, *shape)}
        return lambda: session.run(None, feed)[0]

    def start(self, workload: str, mode: str, sizes: dict[str, Any]) -> Step:
        if workload == "embed":
            from onnx_embed import embedder

            return embedder(self.options, int(mode.removeprefix("batch")), **sizes)
        if workload == "resnet":
            return self.resnet(**sizes)
        path = Path(os.environ["REPRISE_TEST_ONNX_MODELS"], sizes["model"], "model.onnx")
        session = onnxruntime.InferenceSession(path, self.options, providers=["CPUExecutionProvider"])
        feed = inputs(**sizes)
        return lambda: session.run(None, feed)[0]

    def fetch(self, result: object) -> Floats:
        return np.asarray(result, dtype=np.float32)


if __name__ == "__main__":
    serve(OnnxRuntime)
