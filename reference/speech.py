"""Writes what the Go package models/speech is tested against, from transformers in float32.

    python reference/speech.py tiny   # small random models, and their results, in models/speech/testdata
    python reference/speech.py real   # whisper-tiny's results, for speech that espeak-ng makes

No sound is kept. The tests make each again: the tiny models' from a formula, and the speech with espeak-ng.
"""

# mypy: disable-error-code="import-not-found, import-untyped, no-untyped-call"

import argparse
import hashlib
import json
import shutil
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers as tf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

TESTDATA = Path(__file__).resolve().parents[1] / "models" / "speech" / "testdata"
RATE, SPOKEN_RATE = 16000, 22050
TICK = 0.02  # the seconds from one timestamp to the next

STORY = (
    "The lighthouse keeper climbed the stairs each evening, and wrote the weather in a book. "
    "One winter a storm took the boat, two goats and most of the garden wall. "
    "He noted only that it had been windy. In the spring his sister came to visit from the city. "
    "She brought coffee, a radio and a great many questions. "
    "They sat in the kitchen until midnight, and talked about their mother. "
    "The next morning she walked along the beach, and found the boat behind the rocks. "
    "It took four men and a horse to bring it home. Nobody ever saw the goats again. "
    "When he retired, the book had nine thousand pages, and he gave it to the library."
)
GERMAN = "Guten Morgen. Ich möchte heute mit dem Zug nach Berlin fahren, und am Abend meine Schwester besuchen."


def numbers(t: torch.Tensor) -> object:
    """Returns a tensor's elements, with no more digits than float32 has."""
    return [numbers(row) for row in t] if t.dim() else float(f"{t.item():.7g}")


def write(path: Path, value: object) -> None:
    draft = path.with_suffix(".partial")
    draft.write_text(json.dumps(value, separators=(",", ":"), ensure_ascii=False) + "\n")
    draft.replace(path)


def chirps(length: int) -> torch.Tensor:
    """Returns rising and falling tones that swell, so that the loudest is in the last window."""
    t = torch.arange(length, dtype=torch.float64) / RATE
    phase = 2 * torch.pi * t
    tones = torch.sin(900 * phase + 700 * torch.sin(phase)) + torch.sin(5000 * phase + 900 * torch.sin(3 * phase))
    return (tones * (0.02 + 0.05 * t)).float()


def features_of(extractor: tf.WhisperFeatureExtractor, sound: torch.Tensor) -> torch.Tensor:
    """A short sound is padded to one window, and a long one is not cut."""
    padding = "longest" if len(sound) > extractor.n_samples else "max_length"
    features: torch.Tensor = extractor(
        sound.numpy(), sampling_rate=RATE, truncation=False, padding=padding, return_tensors="pt"
    ).input_features
    return features


def transcribe(name: str, sound: torch.Tensor, language: str | None = None, translate: bool = False) -> dict[str, Any]:
    model = tf.WhisperForConditionalGeneration.from_pretrained(name, dtype=torch.float32)
    tokenizer, config = tf.AutoTokenizer.from_pretrained(name), model.generation_config
    features = features_of(tf.WhisperFeatureExtractor.from_pretrained(name), sound)
    heard = language or "en"
    if config.is_multilingual and not language:
        found = model.detect_language(features, num_segment_frames=2 * model.config.max_source_positions)
        heard = tokenizer.convert_ids_to_tokens(found.item()).strip("<|>")
    result = model.generate(
        features, language=language, task="translate" if translate else None,
        return_timestamps=True, return_segments=True,
    )  # fmt: skip
    segments = []
    for segment in result["segments"][0]:
        ids, start, end = segment["tokens"].tolist(), float(segment["start"]), float(segment["end"])
        times = [i for i in ids if i > config.no_timestamps_token_id]
        if len(times) == 2:  # generate starts a window's only segment with the window; the pipeline heeds its timestamp
            start = end - (times[1] - times[0]) * TICK
        tokens = [i for i in ids if i < config.eos_token_id]
        text = tokenizer.decode(tokens, clean_up_tokenization_spaces=False)
        if len(times) == 1:  # it fills its window, though generate ends it at its opening timestamp
            end = start + model.config.max_source_positions * TICK
        segments.append({"start": round(start, 2), "end": round(end, 2), "tokens": tokens, "text": text})
    return {"language": language or "", "translate": translate, "heard": heard, "segments": segments}


def save_tiny(folder: Path, bins: int, multilingual: bool) -> None:
    """Saves a model that hears two seconds at a time, and has a token for each letter."""
    letters = "abcdefghijklmnopqrstuvwxyz"
    vocabulary = [*letters, *("Ġ" + letter for letter in letters)]
    t = Tokenizer(models.BPE({token: i for i, token in enumerate(vocabulary)}, []))
    t.pre_tokenizer, t.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    special = [
        "endoftext",
        "startoftranscript",
        "en",
        "de",
        "fr",
        "translate",
        "transcribe",
        "startofprev",
        "nospeech",
        "notimestamps",
    ]
    t.add_special_tokens([f"<|{name}|>" for name in special])
    ids = {name: t.token_to_id(f"<|{name}|>") for name in special}
    ends = dict.fromkeys(["eos_token_id", "bos_token_id", "pad_token_id"], ids["endoftext"])
    ends["decoder_start_token_id"] = ids["startoftranscript"]
    config = tf.WhisperConfig(
        vocab_size=t.get_vocab_size() + 101, num_mel_bins=bins, d_model=32, max_source_positions=100,
        encoder_layers=1 + multilingual, encoder_attention_heads=2, encoder_ffn_dim=32, max_target_positions=24,
        decoder_layers=2, decoder_attention_heads=2, decoder_ffn_dim=32, tie_word_embeddings=multilingual, **ends,
    )  # fmt: skip
    model = tf.WhisperForConditionalGeneration(config)
    torch.manual_seed(1 if multilingual else 3)
    for name, p in model.named_parameters():
        if p.dim() == 1:
            p.normal_(1 if name.endswith("weight") else 0, 0.1)
        elif "decoder.embed_positions" in name:
            p.normal_(0, 3)  # so that it does not repeat one token
        else:
            p.normal_(0, 0.7 if "embed" in name or "proj_out" in name else 2 * p[0].numel() ** -0.5)
    model.proj_out.weight[ids["notimestamps"] + 1 :] *= 0.8  # so that a segment has several tokens
    settings: dict[str, Any] = {"forced_decoder_ids": [[1, ids["notimestamps"]]]}
    if multilingual:
        settings = {
            "forced_decoder_ids": [[1, None], [2, ids["transcribe"]]],
            "lang_to_id": {f"<|{code}|>": ids[code] for code in ["en", "de", "fr"]},
            "task_to_id": {task: ids[task] for task in ["translate", "transcribe"]},
        }
    model.generation_config = tf.GenerationConfig(
        is_multilingual=multilingual, no_timestamps_token_id=ids["notimestamps"], max_initial_timestamp_index=20,
        suppress_tokens=[*range(0, 52, 5), *range(ids["startoftranscript"], ids["notimestamps"])],
        begin_suppress_tokens=[ids["endoftext"]], max_length=24, **ends, **settings,
    )  # fmt: skip
    shutil.rmtree(folder, ignore_errors=True)
    model.half().save_pretrained(folder)
    tf.PreTrainedTokenizerFast(tokenizer_object=t).save_pretrained(folder)
    tf.WhisperFeatureExtractor(feature_size=bins, chunk_length=2).save_pretrained(folder)


def expect_tiny(folder: Path, multilingual: bool) -> dict[str, Any]:
    short, long = 20811, 85937
    cases = [{"samples": n} | transcribe(str(folder), chirps(n)) for n in [short, long]]
    if multilingual:
        cases += [
            {"samples": long} | transcribe(str(folder), chirps(long), code, code == "fr") for code in ["de", "fr"]
        ]
    extractor = tf.WhisperFeatureExtractor.from_pretrained(folder)
    spectrograms = []
    for samples, frames in [(short, [0, 1, 77, 130, 199]), (long, [0, 199, 200, 535, 536])]:
        features = numbers(features_of(extractor, chirps(samples))[0].T[frames])
        spectrograms.append({"samples": samples, "frames": frames, "features": features})
    model = tf.WhisperForConditionalGeneration.from_pretrained(folder, dtype=torch.float32)
    ids = [model.config.decoder_start_token_id, 7, 99, 31]
    logits = model(features_of(extractor, chirps(short)), decoder_input_ids=torch.tensor([ids])).logits[0]
    return {"cases": cases, "spectrograms": spectrograms, "samples": short, "ids": ids, "logits": numbers(logits)}


def expect_real(voice: str, text: str, translate: bool = False) -> dict[str, Any]:
    wav = subprocess.run(
        ["espeak-ng", "-v", voice, "-s", "150", "--stdout", text], capture_output=True, check=True
    ).stdout
    spoken = np.frombuffer(wav[44:], "<i2") / 32768
    # The least difference between resamplers may tip a token, so the test interpolates in this way too.
    times = np.arange((len(spoken) - 1) * RATE // SPOKEN_RATE) * SPOKEN_RATE / RATE
    resampled = torch.from_numpy(np.interp(times, np.arange(len(spoken)), spoken)).float()
    case = {"voice": voice, "spoken": text, "sha256": hashlib.sha256(wav).hexdigest()}
    return case | transcribe("openai/whisper-tiny", resampled, translate=translate)


def main() -> None:
    torch.set_grad_enabled(False)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="+", choices=["tiny", "real"])
    kinds = parser.parse_args().kinds
    if "tiny" in kinds:
        for name, bins in [("multilingual", 80), ("english", 128)]:
            save_tiny(TESTDATA / name, bins, name == "multilingual")
            write(TESTDATA / name / "expected.json", expect_tiny(TESTDATA / name, name == "multilingual"))
    if "real" in kinds:
        spoken = [("en-us", STORY[: STORY.index("He noted")]), ("en-us", STORY), ("de", GERMAN)]
        cases = [expect_real(voice, text) for voice, text in spoken]
        write(TESTDATA / "whisper-tiny.json", [*cases, expect_real("de", GERMAN, translate=True)])


if __name__ == "__main__":
    main()
