"""Prefill, decoding and batched generation in llama.cpp, on the CPU.

It needs what make_gguf.py does, and libllama in ../lib from llama-quantize.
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
SERVED_PROMPT = 16  # tokens, as in bench/serve.go
ERROR = 4  # the level of a line of the log
Logger = c.CFUNCTYPE(None, c.c_int, c.c_char_p, c.c_void_p)


# The parameters are passed in memory, so room for the fields that follow does as well as naming them.
class ModelParameters(c.Structure):
    _fields_ = [("devices", c.c_void_p), ("rest", c.c_byte * 504)]


class ContextParameters(c.Structure):
    _fields_ = [
        ("tokens", c.c_uint32),
        ("batch_sizes", c.c_uint32 * 2),
        ("sequences", c.c_uint32),
        ("between", c.c_int32 * 7),
        ("flash", c.c_int32),
        ("rest", c.c_byte * 464),
    ]


class Batch(c.Structure):
    _fields_ = [
        ("count", c.c_int32),
        ("tokens", c.POINTER(c.c_int32)),
        ("embeddings", c.c_void_p),
        ("positions", c.POINTER(c.c_int32)),
        ("sequence_counts", c.POINTER(c.c_int32)),
        ("sequences", c.POINTER(c.POINTER(c.c_int32))),
        ("wants_logits", c.POINTER(c.c_int8)),
    ]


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
    "llama_batch_init": [Batch, c.c_int32, c.c_int32, c.c_int32],
    "llama_decode": [c.c_int32, c.c_void_p, Batch],
    "llama_get_logits_ith": [c.POINTER(c.c_float), c.c_void_p, c.c_int32],
}


def log(level: int, text: bytes, _: object) -> None:
    if level == ERROR:
        sys.stderr.buffer.write(text)


class Context:
    """A KV cache, and the workloads that run on it."""

    def __init__(self, library: c.CDLL, handle: int, vocabulary: int) -> None:
        self.llama, self.handle, self.vocabulary = library, handle, vocabulary

    def ids(self, count: int) -> Any:  # noqa: ANN401 (an array)
        return classes(DATA_STREAM, self.vocabulary, count).astype(np.int32)

    def forget(self, start: int) -> None:
        self.llama.llama_memory_seq_rm(self.llama.llama_get_memory(self.handle), -1, start, -1)

    def run(self, batch: Batch) -> None:
        if status := self.llama.llama_decode(self.handle, batch):
            raise RuntimeError(f"llama_decode returned {status}")

    def logits(self, index: int) -> Floats:
        return np.ctypeslib.as_array(self.llama.llama_get_logits_ith(self.handle, index), [self.vocabulary])

    def feeding(self, start: int, end: int) -> Step:
        ids = self.ids(end)

        def feed(start: int, end: int) -> object:
            self.forget(start)
            self.run(self.llama.llama_batch_get_one(ids[start:].ctypes, end - start))
            return self.logits(-1)

        if start:
            feed(0, start)
        return lambda: feed(start, end)

    def serving(self, users: int, tokens: int) -> Step:
        """All the users' prompts are one batch, as is each round of their greedy tokens."""
        prompts = self.ids(users * SERVED_PROMPT).reshape(users, -1).tolist()
        batch = self.llama.llama_batch_init(users * SERVED_PROMPT, 0, 1)

        def feed(texts: list[list[int]], start: int) -> list[Floats]:
            batch.count, length = 0, len(texts[0])
            for user, text in enumerate(texts):
                for i, token in enumerate(text):
                    at = batch.count
                    batch.tokens[at], batch.positions[at], batch.wants_logits[at] = token, start + i, i == length - 1
                    batch.sequence_counts[at], batch.sequences[at][0] = 1, user
                    batch.count += 1
            self.run(batch)
            return [self.logits((user + 1) * length - 1) for user in range(users)]

        def step() -> object:
            self.forget(0)
            logits = feed(prompts, 0)
            first = logits[0].copy()
            for position in range(SERVED_PROMPT, SERVED_PROMPT + tokens - 1):
                logits = feed([[int(row.argmax())] for row in logits], position)
            return first

        return step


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
        """Loads a GGUF file, or else converts a model to one of so many bits."""
        if (model, bits) not in self.models:
            parameters = self.llama.llama_model_default_params()
            parameters.devices = c.addressof(self.no_devices)
            with tempfile.TemporaryDirectory() as folder:
                path = Path(model)
                if path.suffix != ".gguf":
                    path = Path(folder, "model.gguf")
                    make_gguf(model, f"Q{bits}_0", path)
                self.models[model, bits] = self.llama.llama_model_load_from_file(bytes(path), parameters)
        return self.models[model, bits]

    def context(self, model: int, mode: str, sequences: int, length: int) -> Context:
        library = self.llama
        parameters = library.llama_context_default_params()
        if (parameters.flash, parameters.sequences) != (FLASH_ATTENTION["auto"], 1):
            raise RuntimeError("this llama.cpp has other parameters than build 9222, which is known to work")
        parameters.tokens, parameters.sequences, parameters.flash = sequences * length, sequences, FLASH_ATTENTION[mode]
        handle = model and library.llama_init_from_model(model, parameters)
        if not handle:
            raise RuntimeError("llama.cpp refused the model")
        library.llama_set_n_threads(handle, self.threads, self.threads)
        return Context(library, handle, library.llama_vocab_n_tokens(library.llama_model_get_vocab(model)))

    def start(self, workload: str, mode: str, sizes: dict[str, Any]) -> Step:
        model = self.load(sizes["model"], sizes.get("bits", 8))
        if workload == "serve":
            users, tokens = sizes["users"], sizes["tokens"]
            return self.context(model, mode, users, SERVED_PROMPT + tokens).serving(users, tokens)
        start, end = (0, sizes["tokens"]) if workload == "prefill" else (sizes["position"], sizes["position"] + 1)
        return self.context(model, mode, 1, end).feeding(start, end)

    def fetch(self, result: object) -> Floats:
        return np.array(result, dtype=np.float32)


if __name__ == "__main__":
    serve(Llama)
