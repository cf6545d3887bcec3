"""Decoding in llama.cpp, on the CPU. It needs what make_gguf.py does, and libllama in ../lib from llama-quantize.

The modes are its two kinds of attention. All else is its default, such as a cache in float16.
"""

import argparse
import ctypes as c
import re
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from formula import DATA_STREAM, Floats, classes
from make_gguf import make_gguf
from serve import Peer, Step, serve

FLASH_ATTENTION = {"auto": -1, "plain": 0, "flash": 1}
ERROR = 4  # the level of a line of the log
Logger = c.CFUNCTYPE(None, c.c_int, c.c_char_p, c.c_void_p)


# The parameters are passed in memory, so room for the fields that follow does as well as naming them.
class ModelParameters(c.Structure):
    _fields_ = [("devices", c.c_void_p), ("rest", c.c_byte * 504)]


class ContextParameters(c.Structure):
    _fields_ = [("tokens", c.c_uint32), ("between", c.c_int32 * 10), ("flash", c.c_int32), ("rest", c.c_byte * 464)]


class Batch(c.Structure):
    _fields_ = [("tokens", c.c_int32), ("arrays", c.c_void_p * 6)]


# From llama.h: each function's result, then its arguments.
FUNCTIONS: dict[str, list[Any]] = {
    "llama_log_set": [None, Logger, c.c_void_p],
    "llama_backend_init": [None],
    "llama_print_system_info": [c.c_char_p],
    "llama_model_default_params": [ModelParameters],
    "llama_model_load_from_file": [c.c_void_p, c.c_char_p, ModelParameters],
    "llama_model_get_vocab": [c.c_void_p, c.c_void_p],
    "llama_vocab_n_tokens": [c.c_int32, c.c_void_p],
    "llama_context_default_params": [ContextParameters],
    "llama_init_from_model": [c.c_void_p, c.c_void_p, ContextParameters],
    "llama_set_n_threads": [None, c.c_void_p, c.c_int32, c.c_int32],
    "llama_get_memory": [c.c_void_p, c.c_void_p],
    "llama_memory_seq_rm": [c.c_bool, c.c_void_p, c.c_int32, c.c_int32, c.c_int32],
    "llama_batch_get_one": [Batch, c.c_void_p, c.c_int32],
    "llama_decode": [c.c_int32, c.c_void_p, Batch],
    "llama_get_logits_ith": [c.POINTER(c.c_float), c.c_void_p, c.c_int32],
}


def log(level: int, text: bytes, _: object) -> None:
    if level == ERROR:
        sys.stderr.buffer.write(text)


class Llama(Peer):
    def __init__(self, args: argparse.Namespace) -> None:
        program = shutil.which("llama-quantize")
        if not program:
            sys.exit("llama.cpp's programs must be on PATH")
        self.llama = c.CDLL(str(min(Path(program).resolve().parents[1].glob("lib/libllama.*"))))
        for name, (result, *arguments) in FUNCTIONS.items():
            function = getattr(self.llama, name)
            function.restype, function.argtypes = result, arguments
        self.logger, self.no_devices = Logger(log), c.c_void_p()  # the library keeps pointers to both
        self.llama.llama_log_set(self.logger, None)
        self.llama.llama_backend_init()
        self.threads = args.threads
        self.models: dict[tuple[str, int], int] = {}
        features = re.findall(r"(\w+) = 1", self.llama.llama_print_system_info().decode())
        self.name = f"llama.cpp on the CPU ({args.threads} threads; {' '.join(features)})"

    def load(self, model: str, bits: int) -> int:
        if (model, bits) not in self.models:
            parameters = self.llama.llama_model_default_params()
            parameters.devices = c.addressof(self.no_devices)
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "model.gguf")
                make_gguf(model, f"Q{bits}_0", path)
                self.models[model, bits] = self.llama.llama_model_load_from_file(bytes(path), parameters)
        return self.models[model, bits]

    def start(self, workload: str, mode: str, sizes: dict[str, Any]) -> Step:
        library, position = self.llama, sizes["position"]
        parameters = library.llama_context_default_params()
        if parameters.flash != FLASH_ATTENTION["auto"]:
            raise RuntimeError("this llama.cpp has other parameters than build 9222, which is known to work")
        parameters.tokens, parameters.flash = 2 * position, FLASH_ATTENTION[mode]
        model = self.load(sizes["model"], sizes["bits"])
        context = model and library.llama_init_from_model(model, parameters)
        if not context:
            raise RuntimeError("llama.cpp refused the model")
        library.llama_set_n_threads(context, self.threads, self.threads)
        cache = library.llama_get_memory(context)
        vocabulary = library.llama_vocab_n_tokens(library.llama_model_get_vocab(model))
        ids = classes(DATA_STREAM, vocabulary, position + 1).astype(np.int32)

        def feed(start: int, end: int) -> object:
            library.llama_memory_seq_rm(cache, 0, start, -1)
            if status := library.llama_decode(context, library.llama_batch_get_one(ids[start:].ctypes, end - start)):
                raise RuntimeError(f"llama_decode returned {status}")
            return np.ctypeslib.as_array(library.llama_get_logits_ith(context, -1), [vocabulary])

        feed(0, position)
        return lambda: feed(position, position + 1)

    def fetch(self, result: object) -> Floats:
        return np.array(result, dtype=np.float32)


if __name__ == "__main__":
    serve(Llama)
