"""The workload whisper in transformers, for peer_pytorch.py."""

# Where PyTorch is not installed, all of its types are Any.
# mypy: allow-untyped-decorators, no-warn-return-any

import subprocess
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from transformers import WhisperForConditionalGeneration, WhisperProcessor

from serve import Step

Function = Callable[..., Tensor]

HEADER, SPOKEN_RATE, RATE = 44, 22050, 16000


def transcription(
    name: str, speak: list[str], seconds: int, device: torch.device, compiler: Callable[[Function], Function] | None
) -> Step:
    """Returns the step from the samples to the text, whose result is the text's tokens."""
    spoken = np.frombuffer(subprocess.run(speak, capture_output=True, check=True).stdout[HEADER:], "<i2") / 32768
    times = np.arange(seconds * RATE) * SPOKEN_RATE / RATE
    samples = np.interp(times, np.arange(len(spoken)), spoken, right=0).astype(np.float32)

    processor = WhisperProcessor.from_pretrained(name)
    model = WhisperForConditionalGeneration.from_pretrained(name, dtype=torch.float32).to(device)
    if compiler:
        model.generation_config.cache_implementation = "static"  # so that one graph serves every token
        model.forward = compiler(model.forward)
        model.model.encoder.forward = compiler(model.model.encoder.forward)

    @torch.inference_mode()
    def step() -> Tensor:
        features = processor(samples, sampling_rate=RATE, return_tensors="pt").input_features.to(device)
        ids = model.generate(features, language="en", return_timestamps=True)[0].cpu()
        processor.decode(ids, skip_special_tokens=True)
        return ids[ids < model.generation_config.eos_token_id]

    return step
