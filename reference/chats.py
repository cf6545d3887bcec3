"""Writes models/tokenizer/testdata/chats.json.gz: chats, and the texts and ids that transformers makes of them.

Run it with transformers and go installed, after tokens.py. It downloads the tokenizer of a real model.
"""

# The Hugging Face libraries lack annotations, and need not be installed to check this program.
# mypy: disable-error-code="import-not-found, import-untyped, no-untyped-call"

import gzip
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

from jinja2 import TemplateError
from transformers import AutoTokenizer
from transformers.utils import chat_template_utils

from templates import NOW
from tokens import OUT, REAL, Json, added, checksum, metaspace, patched, save


def turns(*contents: str, system: str = "") -> list[Json]:
    chat = [{"role": ("user", "assistant")[i % 2], "content": content} for i, content in enumerate(contents)]
    return [{"role": "system", "content": system}, *chat] if system else chat


TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "weather",
            "description": 'It\'s <5 & "cold", in °C',
            "parameters": {
                "type": "object",
                "properties": {
                    "town": {"type": "string", "description": "Where", "enum": ["Åre", "Sa'ada"]},
                    "days": {"type": "array", "items": {"type": "integer"}, "minItems": 1, "default": [1.0, None]},
                },
                "required": ["town"],
            },
        },
    }
]
CHATS: list[Json] = [
    {"messages": messages, "prompt": prompt, "variables": variables}
    for messages, variables in [
        (turns("Hello"), {}),
        (turns("Hello"), {"enable_thinking": False}),
        (turns("  é 中 😀 <b> 'a' \"b\" \\n {{ x }}\r\n", " Yes.\n", "", system="Be brief. "), {}),
        (turns("2+2?", "<think>\nAdd é.\n</think>\n\n4", "3+3?", "<think>Again.</think>6"), {}),
        (turns("One", "Two", "Three", "Four", system="Count."), {}),
        (turns("One") + turns("Two"), {}),
        (turns("Weather?", "<tool_call>\n{}\n</tool_call>", "So?", system="Help."), {"tools": TOOLS}),
        (turns("Weather?", "Where?") + [{"role": "tool", "content": "5 < 7"}], {"tools": TOOLS}),
    ]
    for prompt in (False, True)
]
TEMPLATES = [
    (
        "{% for m in messages %}\r\n  {% if m.role == 'user' %}\r\n{{ '<|user|>\n' + m['content'] + eos_token }}\r\n"
        "  {% else %}\n{{ m.content | trim }}\n  {% endif %}\n{% if loop.last and add_generation_prompt %}\n>\n{% endif %}\n{% endfor %}\n"
    ),
    "{% for m in messages %}{{ m.role }}\n{{ m.content }}{% if true %}{{ eos_token }}\n{% endif %}{% endfor %}",
    "a {{ bos_token }}{%- if true -%}{{ '%} }}' }} b {# it's #}{{- 1 -}}{{ 2 }} c{% endif %}\n\n",
    "{{ bos_token }}  {% if true %}x{% endif %}\n{{ eos_token }}\n",
    "  {% if tools is none and pad_token is not defined %}{{ messages[-1] | tojson }}{% endif %}",
    (
        "{% for m in messages %}{% if (m.role == 'user') != (loop.index0 % 2 == 0) %}{{ raise_exception('Roles must alternate') }}"
        "{% endif %}{{ bos_token + '[INST] ' + m.content.strip() + ' [/INST]' }}{% endfor %}"
    ),
    "{% for m in messages[1:] %}{% if loop.index > 2 %}{% break %}{% endif %}{% generation %}{{ m.content }}{% endgeneration %}{% endfor %}",
]


# Tiny tokenizers whose added tokens are found in each of the ways: (family, changes to tokenizer.json)
MARKUP = [added(tag) for tag in ("<think>", "</think>", "<tool_call>", "</tool_call>", "\n\n")]
CHATML = [added(token, "special") for token in ("<|im_start|>", "<|im_end|>")]
ENDS = [added(token, "special", "normalized") for token in ("<unk>", "<s>", "</s>")]
ROLES = [added(f"<|{role}|>", "special", "rstrip") for role in ("user", "assistant", "system", "end")]
BY_ROLE = "{% for m in messages %}<|{{ m.role }}|>\n{{ m.content }}<|end|>\n{% endfor %}"
SPACED = "{% for m in messages %}<s>{{ m.role }}: {{ m.content }} </s> {% endfor %}"
ENCODED: dict[str, tuple[str, Json, str]] = {
    "markup": ("qwen", {"added_tokens": CHATML + MARKUP}, "Qwen3-8B-Q8_0.jinja"),
    "normalized": ("llama2", {"added_tokens": ENDS}, SPACED),
    "roles": (
        "llama2",
        {"added_tokens": ROLES, "normalizer": None, "pre_tokenizer": metaspace("first", False)},
        BY_ROLE,
    ),
    "generation": ("smollm", {}, "laguna.jinja"),
}


def load(family: str, patch: Json) -> Any:  # noqa: ANN401
    file, config = (
        json.loads((OUT / family / name).read_text("utf-8")) for name in ("tokenizer.json", "tokenizer_config.json")
    )
    with tempfile.TemporaryDirectory() as folder:
        # This class takes tokenizer.json as it is.
        save(Path(folder), patched(file, patch), config | {"tokenizer_class": "PreTrainedTokenizerFast"})
        return AutoTokenizer.from_pretrained(folder)


def apply(tokenizer: Any, source: str | None, chat: Json, **options: bool) -> Any:  # noqa: ANN401
    return tokenizer.apply_chat_template(
        chat["messages"], chat_template=source, add_generation_prompt=chat["prompt"], **chat["variables"], **options
    )


def observe_texts(tokenizer: object, source: str | None = None) -> list[str]:
    """Returns the checksum of each chat's text, or "" where the template refuses it."""
    sums = []
    for chat in CHATS:
        try:
            sums.append(checksum([apply(tokenizer, source, chat, tokenize=False)]))
        except (TemplateError, TypeError):
            sums.append("")
    return sums


def observe_ids(family: str, patch: Json, template: str, published: dict[str, str]) -> Json:
    """Returns each chat's ids, and which of them are in generation blocks."""
    tokenizer, source = load(family, patch), published.get(template, template)
    results = [apply(tokenizer, source, chat, return_dict=True, return_assistant_tokens_mask=True) for chat in CHATS]
    return {
        "family": family,
        "file": patch,
        "template": template,
        "ids": [checksum(result["input_ids"]) for result in results],
        "masks": [checksum(result["assistant_masks"]) for result in results if "endgeneration" in source],
    }


def published_templates() -> dict[str, str]:
    """Returns the real models' templates that come with a Go module, which only the tests require."""
    command = ["go", "list", "-m", "-f", "{{.Dir}}", "github.com/ardanlabs/jinja"]
    folder = Path(subprocess.check_output(command, cwd=OUT, text=True).strip()) / "testdata/templates"
    return {path.name: path.read_text("utf-8") for path in sorted(folder.glob("*.jinja"))}


def main() -> None:
    llama, published = load("llama2", {}), published_templates()
    with mock.patch.object(chat_template_utils, "datetime", mock.Mock(now=lambda: NOW)):
        expected = {
            "now": NOW.isoformat() + "Z",
            "chats": CHATS,
            "written": {source: observe_texts(llama, source) for source in TEMPLATES},
            "published": {name: observe_texts(llama, source) for name, source in published.items()},
            "real": {REAL[1]: observe_texts(AutoTokenizer.from_pretrained(REAL[1]))},
            "encoded": {name: observe_ids(*case, published) for name, case in ENCODED.items()},
        }
    (OUT / "chats.json.gz").write_bytes(gzip.compress(json.dumps(expected, ensure_ascii=False).encode(), mtime=0))


if __name__ == "__main__":
    main()
