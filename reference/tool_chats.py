"""Writes models/tokenizer/testdata/tool_chats.json.gz: chats with tool calls, and the texts that transformers makes of them.

Run it as chats.py, whose helpers it uses.
"""

# The Hugging Face libraries lack annotations, and need not be installed to check this program.
# mypy: disable-error-code="import-not-found, import-untyped, no-untyped-call"

import gzip
import json
from unittest import mock

from jinja2 import TemplateError
from transformers.utils import chat_template_utils

from chats import TOOLS, apply, load, published_templates, turns
from templates import NOW
from tokens import OUT, Json, checksum


def calls(content: str, *arguments: Json) -> list[Json]:
    """Returns a turn that calls a tool, and then its results."""
    made = [
        {"id": f"call0000{i}", "type": "function", "function": {"name": "weather", "arguments": a}}
        for i, a in enumerate(arguments)
    ]
    results = [{"role": "tool", "content": '{"°C": -5}', "tool_call_id": c["id"], "name": "weather"} for c in made]
    return [{"role": "assistant", "content": content, "tool_calls": made}, *results]


TOWN = {"town": 'Åre <"a">\n', "days": [1, 2.0, None, True]}
CHATS: list[Json] = [
    {"messages": messages, "prompt": prompt, "variables": {"tools": TOOLS}}
    for messages, prompt in [
        (turns("Weather?"), True),
        (turns("Weather?") + calls("", TOWN)[:1], False),
        (turns("Weather?", system="Help.") + calls("", TOWN), True),
        (turns("Weather?") + calls("I will look.", TOWN, {}) + turns("", "Cold.", "So?")[1:], True),
    ]
]


def observe(tokenizer: object, source: str, chat: Json) -> str:
    """Returns the checksum of a chat's text, "" if the template refuses it, or "ignored" if it leaves out tools or calls."""
    try:
        text = apply(tokenizer, source, chat, tokenize=False)
    except (TemplateError, TypeError):
        return ""
    called = any("tool_calls" in message for message in chat["messages"])
    return checksum([text]) if text.count("weather") > called else "ignored"


def main() -> None:
    llama = load("llama2", {})
    with mock.patch.object(chat_template_utils, "datetime", mock.Mock(now=lambda: NOW)):
        published = {name: [observe(llama, source, c) for c in CHATS] for name, source in published_templates().items()}
    expected = {"now": NOW.isoformat() + "Z", "chats": CHATS, "published": published}
    data = json.dumps(expected, ensure_ascii=False).encode()
    (OUT / "tool_chats.json.gz").write_bytes(gzip.compress(data, mtime=0))


if __name__ == "__main__":
    main()
