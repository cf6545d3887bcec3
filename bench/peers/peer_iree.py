"""GEMM in IREE, on Vulkan, in float32. It needs `pip install iree-base-compiler iree-base-runtime`.

Both operands and the result stay on the device. The mode "default" leaves the tiles to IREE's compiler.
One such as "16x4x2" sets the rows and columns of one invocation, and its step along K.
"""

import argparse
import functools
from importlib.metadata import version
from typing import Any

import iree.compiler
import iree.runtime as rt
import numpy as np

from formula import Floats, gemm_operands
from serve import Peer, Step, serve

# IREE has no target for lavapipe. Those named for GPUs assume wider subgroups: there they are slower,
# and give wrong results for GEMV.
TARGET = "vp_android_baseline_2022"


def tiling(rows: int, columns: int, k_step: int) -> str:
    tiles = [[rows, 8 * columns], [rows, columns], [0, 0, k_step]]
    return f"""{{compilation_info = #iree_codegen.compilation_info<
        lowering_config = #iree_codegen.lowering_config<tile_sizes = {tiles}>,
        translation_info = #iree_codegen.translation_info<
            pipeline = #iree_gpu.spirv_pipeline<BaseVectorize> workgroup_size = [8, 1, 1]>>}}"""


def source(m: int, k: int, n: int, transpose_b: bool, attributes: str) -> str:
    a, b, c = (f"tensor<{i}x{j}xf32>" for i, j in [(m, k), (n, k) if transpose_b else (k, n), (m, n)])
    indices = ["m, k", "n, k" if transpose_b else "k, n", "m, n"]
    maps = ", ".join(f"affine_map<(m, n, k) -> ({index})>" for index in indices)
    return f"""func.func @gemm(%a: {a}, %b: {b}) -> {c} {{
        %zero = arith.constant 0.0 : f32
        %empty = tensor.empty() : {c}
        %zeros = linalg.fill ins(%zero : f32) outs(%empty : {c}) -> {c}
        %c = linalg.matmul indexing_maps = [{maps}] {attributes} ins(%a, %b : {a}, {b}) outs(%zeros : {c}) -> {c}
        return %c : {c}
    }}"""


@functools.cache
def compiled(text: str) -> bytes:
    flags = ["--iree-hal-target-device=vulkan", f"--iree-vulkan-target={TARGET}"]
    return bytes(iree.compiler.compile_str(text, extra_args=flags))


class Iree(Peer):
    restless = True  # on lavapipe, an open device has threads that spin

    def __init__(self, args: argparse.Namespace) -> None:
        self.driver = rt.get_driver("vulkan")
        [self.found, *_] = (d for d in self.driver.query_available_devices() if d["name"].startswith(args.device))
        self.gpu = args.gpu
        self.name = f"IREE {version('iree-base-runtime')} on {args.device}"

    def start(self, workload: str, mode: str, sizes: dict[str, Any]) -> Step:
        a, b = gemm_operands(**sizes)
        attributes = "" if mode == "default" else tiling(*map(int, mode.split("x")))
        code = compiled(source(sizes["m"], sizes["k"], sizes["n"], sizes["transpose_b"], attributes))
        device = self.driver.create_device(self.found)
        context = rt.SystemContext(config=rt.Config(device=device))
        context.add_vm_module(rt.VmModule.copy_buffer(context.instance, code))
        gemm = context.modules.module.gemm  # which waits for its result
        operands = [rt.asdevicearray(device, x) for x in (a, b.T if sizes["transpose_b"] else b)]
        return lambda: gemm(*operands)

    def fetch(self, result: rt.DeviceArray) -> Floats:
        # to_host imports unaligned host memory, which the driver refuses.
        device, buffer = result._device, result._buffer_view.get_buffer()
        staging = device.allocator.allocate_buffer(
            memory_type=int(rt.MemoryType.HOST_LOCAL | rt.MemoryType.DEVICE_VISIBLE),
            allowed_usage=int(rt.BufferUsage.TRANSFER_TARGET | rt.BufferUsage.MAPPING_SCOPED),
            allocation_size=buffer.byte_length(),
        )
        semaphore = device.create_semaphore(0)
        before, after = (rt.HalFence.create_at(semaphore, value) for value in (0, 1))
        device.queue_copy(buffer, staging, wait_semaphores=before, signal_semaphores=after)
        after.wait()
        return np.array(staging.map().asarray(result.shape, result.dtype), dtype=np.float32)


if __name__ == "__main__":
    serve(Iree)
