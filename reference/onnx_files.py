"""Writes onnx/testdata/linear.onnx, with its external data, and examples/retrain/testdata/classifier.onnx.

It needs the package onnx.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper


def model(nodes: list[Any], weights: dict[str, Any], x: list[int | str], y: list[int | str]) -> onnx.ModelProto:
    """Returns a model from x to y."""
    graph = helper.make_graph(
        nodes,
        "graph",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, x)],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, y)],
        [numpy_helper.from_array(np.asarray(value, np.float32), name) for name, value in weights.items()],
    )
    made = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    onnx.checker.check_model(made, full_check=True)
    return made


def linear() -> None:
    nodes = [helper.make_node("MatMul", ["x", "weight"], ["p"]), helper.make_node("Add", ["p", "bias"], ["y"])]
    made = model(nodes, {"weight": [[1, 2], [3, 4]], "bias": [10, 20]}, ["batch", 2], ["batch", 2])
    helper.set_model_props(made, {"licence": "none"})
    Path("onnx/testdata/linear.data").unlink(missing_ok=True)  # or else it is added to
    onnx.save(made, "onnx/testdata/linear.onnx", save_as_external_data=True, location="linear.data", size_threshold=0)


def classifier() -> None:
    rng = np.random.default_rng(1)
    nodes = [
        helper.make_node("Conv", ["x", "conv.weight"], ["c"], strides=[4, 4]),
        helper.make_node("Relu", ["c"], ["r"]),
        helper.make_node("Flatten", ["r"], ["f"]),
        helper.make_node("Gemm", ["f", "fc.weight", "fc.bias"], ["y"], transB=1),
    ]
    weights = {
        "conv.weight": rng.normal(0, 0.2, (4, 3, 4, 4)),
        "fc.weight": rng.normal(0, 0.01, (12, 64)),
        "fc.bias": np.zeros(12),
    }
    onnx.save(model(nodes, weights, ["batch", 3, 16, 16], ["batch", 12]), "examples/retrain/testdata/classifier.onnx")


if __name__ == "__main__":
    linear()
    classifier()
