"""Records what onnxruntime makes of models of one node, for what ONNX has no cases of.

A file has the format of fixtures.py. Each case is NAME/model, the bytes of an ONNX file, and
NAME/input/i and NAME/output/i. TestRecorded, in the Go package onnx, runs every such file.
"""

import base64
import gzip
import json
import zlib
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parent.parent
MICROSOFT = "com.microsoft"

Array = NDArray[Any]


def encode(array: Array) -> dict[str, object]:
    """Returns an array's entry."""
    return {"dtype": array.dtype.name, "shape": list(array.shape), "data": base64.b64encode(array.tobytes()).decode()}


def declared(name: str, array: Array) -> Any:  # noqa: ANN401
    """Returns the declaration of an input or an output."""
    return onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


class Cases:
    """The cases of one file, onnx/testdata/recorded_NAME.json.gz."""

    def __init__(self, name: str) -> None:
        self.path = ROOT / f"onnx/testdata/recorded_{name}.json.gz"
        self.rng = np.random.default_rng(zlib.crc32(name.encode()))
        self.arrays: dict[str, Array] = {}

    def noise(self, *shape: int) -> Array:
        """Returns float32 from -1 to 1, in few enough bits to compress well."""
        return np.asarray(self.rng.integers(-32, 33, shape) / 32, np.float32)

    def add(
        self,
        name: str,
        op: str,
        inputs: Sequence[Array | None],
        *,
        outputs: Sequence[int] = (0,),
        stored: Collection[int] = (),
        domain: str = MICROSOFT,
        opset: int = 21,
        **attributes: object,
    ) -> None:
        """Records op_name. An input that is None is left out, and those listed in stored are initializers."""
        given = {i: array for i, array in enumerate(inputs) if array is not None}
        feeds = {f"x{i}": array for i, array in given.items() if i not in stored}
        node = onnx.helper.make_node(
            op,
            [f"x{i}" if i in given else "" for i in range(len(inputs))],
            [f"y{i}" if i in outputs else "" for i in range(max(outputs) + 1)],
            domain=domain,
        )
        node.attribute.extend(onnx.helper.make_attribute(key, value) for key, value in attributes.items())

        def model(results: Sequence[Any]) -> bytes:
            weights = [onnx.numpy_helper.from_array(given[i], f"x{i}") for i in stored]
            graph = onnx.helper.make_graph([node], name, [declared(*feed) for feed in feeds.items()], results, weights)
            opsets = [onnx.helper.make_opsetid("", opset), onnx.helper.make_opsetid(MICROSOFT, 1)]
            return bytes(onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString())

        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        untyped = model([onnx.helper.make_empty_tensor_value_info(f"y{i}") for i in outputs])
        results = onnxruntime.InferenceSession(untyped, options, providers=["CPUExecutionProvider"]).run(None, feeds)

        case = f"{op}_{name}"
        if f"{case}/model" in self.arrays:
            raise ValueError(f"{case} is recorded twice")
        typed = model([declared(f"y{i}", result) for i, result in zip(outputs, results, strict=True)])
        self.arrays[f"{case}/model"] = np.frombuffer(typed, np.uint8)
        self.arrays |= {f"{case}/input/{i}": array for i, array in enumerate(feeds.values())}
        self.arrays |= {f"{case}/output/{i}": array for i, array in enumerate(results)}

    def write(self) -> None:
        """Replaces the file."""
        text = json.dumps({name: encode(a) for name, a in self.arrays.items()}, sort_keys=True, separators=(",", ":"))
        self.path.parent.mkdir(exist_ok=True)
        partial = self.path.with_suffix(".partial")
        partial.write_bytes(gzip.compress(text.encode(), mtime=0))
        partial.replace(self.path)
        print(f"{self.path.name}: {len(self.arrays)} arrays, {self.path.stat().st_size} bytes")
