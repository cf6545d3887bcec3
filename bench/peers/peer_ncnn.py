"""GEMM in ncnn, on Vulkan, in float32. It needs `pip install ncnn`.

A mode is the layer that does the GEMM. The layer's weights stay on the device, packed as ncnn
likes them. Its Python binding cannot keep the other operand or the result there, so every call copies both.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import ncnn
import numpy as np

from formula import Floats, gemm_operands
from serve import Peer, Step, serve

NARROW_FLOATS = ["use_fp16_arithmetic", "use_fp16_packed", "use_fp16_storage", "use_bf16_packed", "use_bf16_storage"]
RAW_FLOAT32 = bytes(4)  # the tag before a layer's weights


class Ncnn(Peer):
    def __init__(self, args: argparse.Namespace) -> None:
        names = [ncnn.get_gpu_info(i).device_name() for i in range(ncnn.get_gpu_count())]
        self.index, self.gpu = names.index(args.device), args.gpu
        self.name = f"ncnn {ncnn.__version__} on {args.device}"

    def start(self, workload: str, mode: str, sizes: dict[str, Any]) -> Step:
        m, k, n = sizes["m"], sizes["k"], sizes["n"]
        a, b = gemm_operands(**sizes)
        layer, parameters, weights, x = {
            "gemm": ("Gemm", f"3=1 5=1 6=1 8={n} 9={k} 10=-1", b.T, a),
            "convolution": ("Convolution", f"0={m} 1=1 6={m * k}", a, b.reshape(k, 32, -1)),
            "inner-product": ("InnerProduct", f"0={n} 2={n * k}", b.T, a.squeeze()),
        }[mode]
        net = self.load(f"{layer} gemm 1 1 x y {parameters}", weights)
        contiguous = np.ascontiguousarray(x)
        operand = ncnn.Mat(contiguous).clone()

        def step() -> object:
            extractor = net.create_extractor()
            extractor.input("x", operand)
            status, result = extractor.extract("y")
            if status:
                raise RuntimeError(f"ncnn returned {status}")
            return result

        return step

    def load(self, layer: str, weights: Floats) -> ncnn.Net:
        net = ncnn.Net()
        net.opt.use_vulkan_compute = True
        for option in NARROW_FLOATS:
            setattr(net.opt, option, False)
        net.set_vulkan_device(self.index)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "weights")
            path.write_bytes(RAW_FLOAT32 + weights.tobytes())
            if net.load_param_mem(f"7767517\n2 2\nInput input 0 1 x\n{layer}\n") or net.load_model(str(path)):
                raise RuntimeError("ncnn refused the layer")
        if not (net.opt.use_vulkan_compute and net.layers()[-1].support_vulkan):
            raise RuntimeError("ncnn would run the layer on the CPU")
        return net

    def fetch(self, result: object) -> Floats:
        return np.array(result, dtype=np.float32)


if __name__ == "__main__":
    serve(Ncnn)
