"""Writes models/tokenizer/internal/jinja/testdata: random templates, and what jinja2 makes of them in transformers.

Run it with transformers and jinja2 installed. With --count, --seed and --out it writes a larger set elsewhere,
which the Go test reads if it is given -cases FILE.
"""

# The Hugging Face libraries lack annotations, and need not be installed to check this program.
# mypy: disable-error-code="import-not-found, import-untyped, no-untyped-call"

import argparse
import copy
import gzip
import json
import random
import re
import warnings
from datetime import datetime
from pathlib import Path
from unittest import mock

from transformers.utils import chat_template_utils

OUT = Path(__file__).resolve().parent.parent / "models/tokenizer/internal/jinja/testdata/cases.json.gz"
NOW = datetime.fromisoformat("2026-03-05T07:08:09")

# Only variables hold a §, and only templates a ¤, so the Go test can check each one's origin.
VARIABLES = {
    "text": ' Héllo, §wörld: it\'s <5 & "so"\n\tnext-line\u00a0',
    "reply": "<think>\n§a b\n</think>\n\nb§ ΟΔΟΣ ß 😀",
    "word": "a§",
    "y": "given",
    "empty": "",
    "huge": "inf",
    "three": 3,
    "half": 0.5,
    "nothing": None,
    "words": ["b", "A§", "a", "", "é", "B"],
    "numbers": [3, -1, 2, 0, 2],
    "messages": [
        {"role": "system", "content": " Be §brief. "},
        {"role": "user", "content": "it's\r\n§"},
        {"role": "assistant", "content": "", "tool_calls": [{"function": {"name": "f§", "arguments": {"z": 1.0}}}]},
        {"role": "user", "content": "2+2?"},
    ],
    "tool": {
        "type": "function",
        "name": "Get§",
        "items": {"§key": [1, 2.5, None, True], "b": {}},
        "description": "<b> & 'é'\x7f\x01\u2028",
        "pop": [],
    },
}

# The grammar. In a rule, a capital letter between angle brackets stands for one of that letter's rules:
# Text, Integer, Float, Boolean, List, Generator, Dict, Value, Statement. The other letters are only leaves.
LEAVES = {
    "T": [
        *["text", "reply", "word", "empty", "messages[1].content", "messages[0]['content']", "tool.description"],
        *["''", "'a'", "'¤'", "'a-b-c'", "' a  b¤ '", "'éa'", '"it\'s"', "'<5 &'", "'a' \"b\"", "'Ab cD-ǆx (y'"],
        *[r"'a\n\nb\r\nc\n'", r"'\u00e9\x41\101\q\\'", r"'\u00a0x\x1f\u200b'", r"'\'\"'", "'}} %}'", "'İß ΑΣ'"],
        *["'12'", "' -1_0 '", "'1.5e2'", "'0x1F'", "huge"],
    ],
    "I": ["0", "1", "1", "2", "3", "-1", "-2", "-7", "10", "three", "true", "1_000", "0x1f"],
    "F": ["half", "1.0", "2.5", "-0.125", "1e16", "1e-5", "2.675", "0.1", "0.0"],
    "B": ["true", "false", "True", "False"],
    "L": ["words", "numbers", "messages", "[]", "()", "('a', 'b')", "(1,)", "[[2, 'a'], [1, 'b']]", "[1, none, '']"],
    "G": ["words", "numbers", "messages", "tool"],
    "D": ["tool", "tool['items']", "messages[2]", "{}", "{'b': 1, 'A': 2, 'a': 0}", "{1: 'a', 1.0: 'b', none: 2}"],
    "V": ["nothing", "none", "missing", "tool.missing", "x", "y", "text", "three"],
    "S": ["a", " ", "\n", " ¤\n", "\n  ", "\t", "\r\n", "{ ", "{{ x }}", "{{ y }}", "{{ ns.a }}", "{{ word }}"],
    "C": ["'-'", "' '", "'a'", "'b'", "'\\n'", "'</think>'", "'é'", "''", "' a'", "', '"],
    "K": ["'role'", "'content'", "'name'", "'items'", "'type'", "'b'", "'tool_calls.0.function'", "0", "'pop'"],
    "N": [
        *["defined", "undefined", "none", "string", "number", "integer", "float", "boolean", "mapping", "iterable"],
        *["sequence", "true", "false", "callable", "odd", "even", "lower", "upper"],
    ],
    "O": ["==", "!=", "<", "<=", ">", ">="],
    "W": ["", "", "", "-", "+"],
    "X": ["x", "y", "word"],
    "P": ["index", "index0", "revindex", "revindex0", "first", "last", "length", "previtem", "nextitem", "cycle(1, 2)"],
    "Q": ["%d %b %Y", "%-d %B, %y", "%Y-%m-%d", "%A %a %e %j", "%H:%M:%S %I%p", "%-m/%-H %%", "%F %T%z", "%c"],
}
RULES = {
    "T": """
        (<T> + <T>); (<V> ~ <V>); <T> ~ <I> * <I>; (<T> * <I>); <T>[<I>]; <T>[<I>:]; <T>[:<I>]; <T>[<I>:<I>:<I>]
        <T>[::-1]; <T>.strip(); <T>.lstrip(); <T>.rstrip(); <T>.strip(<C>); <T>.lstrip(<C>); <T>.rstrip(<C>)
        <T>.upper(); <T>.lower(); <T>.title(); <T>.capitalize(); <T>.replace(<C>, <T>); <T>.replace(<C>, <C>, <I>)
        <T>.split(<C>)[<I>]; <T>.removeprefix(<C>); <T>.removesuffix(<C>); <C>.join(<L>); <C>.join(<T>.split())
        (<T>|trim); (<V>|trim(<C>)); (<V>|string); (<T>|upper); (<T>|lower); (<T>|title); (<T>|capitalize)
        (<V>|replace(<C>, <V>)); (<T>|indent); (<T>|indent(<I>, <B>, blank=<B>)); (<T>|indent(<C>, first=true))
        (<G>|join); (<G>|join(<C>)); (messages|join(<C>, attribute=<K>)); (<T>|first); (<T>|last); (<T>|reverse)
        (<V>|tojson); (<D>|tojson(indent=<I>)); (<V>|tojson(ensure_ascii=<B>)); (<D>|tojson(sort_keys=true))
        (<V>|tojson(separators=(',', ':'), indent=<V>)); (<V>|tojson(<B>)); (<T>|safe); (<V>|e); (<T> + <V>|tojson|safe)
        ('%s: %r' % (<V>, <V>)); ('%s' % <V>); ('%03d%%' % <I>); ('%.2f'|format(<F>)); ('%c'|format(<I> + 90))
        ('%(name)s' % <D>); '{} {}'.format(<V>, <V>); '{1}{{{a!r}}}'.format(1, <V>, a=<V>); strftime_now('<Q>')
    """,
    "I": """
        (<I> + <I>); <I> - <I>; <I> * <I>; (<I> // <I>); (<I> % <I>); (<I>|abs ** 2); -<I>; +<I>; (<V>|length)
        (<L>|count); (<V>|int); (<T>|int(<I>)); (<T>|int(base=16)); (<F>|int); (<I>|abs); (<L>|sum); (numbers|max)
        <T>.find(<C>); <T>.rfind(<C>); <T>.find(<C>, <I>, <I>); <T>.index(<C>); <T>.count(<C>); <T>.count(<C>, <I>)
        <L>.index(<V>); <L>.count(<V>); (<I>|round)
    """,
    "F": """
        (<I> / <I>); (<F> + <I>); <F> - <F>; <F> * <F>; (<F> / <F>); (<F> // <F>); (<I> % <F>); -<F>; (<V>|float)
        (<T>|float); (<F>|round); (<F>|round(2)); (<F>|round(1, 'floor')); (<F>|round(method='ceil')); (<F>|abs)
    """,
    "B": """
        (<V> == <V>); (<V> != <V>); (<I> <O> <F>); (<T> <O> <T>); (<L> <O> <L>); <I> <O> <I> <O> <I>; (not <V>)
        (<C> in <T>); (<V> in <L>); (<V> not in <G>); (<K> in <D>); <B> and <B> or not <B>; (<V> is <N>)
        (<V> is not <N>); not <V> is <N>; (<I> is divisibleby <I>); (<V> is eq(<V>)); (<V> is in <L>); (<I> is gt 1)
        (<V> is sameas false); <T>.startswith(<C>); <T>.endswith(<C>); <T>.startswith((<C>, <C>))
        <T>.endswith(<C>, <I>, <I>); <T>.isspace(); <T>.isdigit(); <T>.isalpha(); <T>.isalnum(); <T>.islower()
    """,
    "L": """
        [<V>, <V>]; (<V>, <T>); [<T>, <T>, <T>,]; (<L> + <L>); (<L> * <I>); <L>[<I>:]; <L>[<I>:<I>]; <L>[::<I>]
        <L>[<I>:<I>:-1]; (<G>|list); (<G>|list); (<G>|list); (<G>|list); (<T>|list); <T>.split(); <T>.split(<C>)
        <T>.split(<C>, <I>); <T>.split(maxsplit=<I>); <T>.rsplit(<C>, <I>); <T>.rsplit(none, <I>); <T>.splitlines()
        <T>.splitlines(true); <T>.partition(<C>); <T>.rpartition(<C>); (<G>|sort); (<G>|sort(<B>, <B>))
        (messages|sort(attribute='role,content', reverse=<B>)); (<D>|dictsort); (<D>|dictsort(<B>, 'value', <B>))
    """,
    "G": """
        <L>; <L>; <D>.items(); <D>.keys(); <D>.values(); (<D>|items); range(<I>); range(<I>, <I>); range(<I>, <I>, <I>)
        (<G>|reverse); (<G>|unique); (messages|unique(attribute=<K>)); (<G>|select); (<G>|reject('<N>'))
        (<G>|select('<O>', <I>)); (<G>|map('string')); (<G>|map('trim', <C>)); (messages|map(attribute=<K>))
        (<G>|map(attribute=<K>, default=<V>)); (messages|selectattr(<K>)); (<G>|selectattr(<K>, '<N>'))
        (messages|selectattr('role', 'equalto', 'user')); (messages|rejectattr('role', 'in', ['user', <T>]))
    """,
    "D": "{<T>: <V>, <K>: <V>}; {<V>: <V>}; dict(b=<V>, a=<V>); dict(<D>, type=<V>); dict(<G>); messages[<I>]; <D>.copy()",
    "V": """
        <T>; <T>; <T>; <I>; <F>; <B>; <L>; <L>; <D>; <L>[<I>]; <D>[<K>]; <D>[<V>]; <D>.type; <V>.role; <D>.pop; <L>.0
        <D>.get(<K>); <D>.get(<K>, <V>); (<V> or <V>); (<V> and <V>); (<V> if <B> else <V>); (<V> if <G>)
        (<V>|default(<V>)); (<V>|d(<V>, true)); (<G>|first); (<G>|last); (<G>|min); (<G>|max(attribute=<K>))
        (<V> + <V>); (<V> < <V>); (<D>.items is <N>); (<G> is <N>); <L>.append(1); <V>|length > 1
    """,
    "S": """
        <S><S>; <S><S>; <S><S><S>; <S><S><S>; {{<W> <V> }}; {{ <V> -}}; {#<W> it's <W>#}; {%<W> set <X> = <V> <W>%}
        {% set <X> = <I> %}; {% set x, y = <L> %}; {% set ns.a = ns.a ~ <V> %}; {% set <X> %}<S>{% endset %}
        {% set ns.a | trim | upper %}<S>{% endset %}; {%<W> if <B> <W>%}<S>{%<W> endif <W>%}
        {% if <V> %}<S>{% elif <V> %}<S>{%<W> else <W>%}<S>{% endif %}; {%<W> for <X> in <G> <W>%}<S>{% endfor %}
        {% for x in <G> if <V> %}{{ loop.<P> }}<S>{% else %}<S>{% endfor %}; {% for x, y in <D>.items() %}<S>{% endfor %}
        {% for x in <G> %}<S>{% if loop.<P> %}{% break %}{% endif %}<S>{% else %}<S>{% endfor %}
        {% for y in <G> %}{% if <V> %}{% continue %}{% endif %}<S>{{ loop.changed(y) }}{% endfor %}
        {% for y in numbers if not ns.a %}{{ loop.<P> }}{% set ns.a = y == 2 %}{% endfor %}
        {% set g = <G> %}{{ g|first }}{{ g|list }}; {% macro f(x, y=<V>) %}<S>{% endmacro %}<S>{{ f(<V>) }}
        {% macro f(a, x=a) %}<S>{% endmacro %}{{ f(x=<V>) ~ f(<V>)|trim }}; {{ f(<V>, <V>) }}; {{ f(*<L>, **<D>) }}
        {% macro f() %}{{ varargs }}{{ kwargs }}{% endmacro %}{{ f(<V>, b=<V>) }}
        {% macro g() %}<S>{{ caller(<V>) }}{% endmacro %}{% call(x) g() %}<S>{% endcall %}
        {% filter upper %}<S>{% endfilter %}; {% with x = <V>, y = x %}<S>{% endwith %}
        {%<W> generation %}<S>{% endgeneration <W>%}; {%<W> raw %}<S>{%<W> endraw <W>%}
        {% if <B> %}{{ raise_exception(<T>) }}{% endif %}; {% if <B> %}{{ x|absent }}{% endif %}
    """,
}
PREAMBLE = "{% set ns = namespace(a='') %}{% macro f(a, b=1) %}{{ a }}{{ b }}{{ y }}{% endmacro %}"


def expand(rng: random.Random, letter: str, depth: int) -> str:
    if letter in "TIFBLGD" and rng.random() < 0.03:  # a wrong type, which is often an error
        letter = "V"
    if depth <= 0 or letter not in RULES:
        return rng.choice(LEAVES[letter])
    rule = rng.choice(re.split(r"\s*[;\n]\s*", RULES[letter].strip()))
    # A value that only stands for one of some type is no deeper than it.
    return re.sub("<([A-Z])>", lambda m: expand(rng, m[1], depth - (m[0] != rule) * rng.choice([1, 1, 2])), rule)


def make_source(rng: random.Random) -> str:
    if rng.random() < 0.35:
        source = PREAMBLE + "".join(expand(rng, "S", rng.randint(0, 3)) for _ in range(3))
    else:
        source = "{{ " + expand(rng, rng.choice("TTTIFBLLV"), rng.randint(1, 3)) + " }}"
    if rng.random() < 0.05:  # a slip of the pen
        at = rng.randrange(len(source))
        source = source[:at] + rng.choice(["", *"()[]{}%,.:|'-= 1"]) + source[at + 1 :]
    return source


def render(source: str) -> str | None:
    """Returns None where the template fails."""
    variables = copy.deepcopy(VARIABLES)  # the filter indent changes a list before it fails
    try:
        return str(chat_template_utils._compile_jinja_template(source).render(variables))
    except Exception:  # noqa: BLE001 (a template can raise anything that Python does)
        return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--out", type=Path, default=OUT)
    args = parser.parse_args()

    rng = random.Random(args.seed)
    sources: dict[str, None] = {}
    while len(sources) < args.count:
        sources[make_source(rng)] = None
    warnings.simplefilter("ignore")
    with mock.patch.object(chat_template_utils, "datetime", mock.Mock(now=lambda: NOW)):
        cases = [{"source": source, "text": render(source)} for source in sources]
    # What holds an address would differ in each run.
    cases = [case for case in cases if not re.search(r"(?i)0x[0-9a-f]{8}", case["text"] or "")]
    recorded = {"now": NOW.isoformat() + "Z", "variables": VARIABLES, "cases": cases}
    args.out.parent.mkdir(parents=True, exist_ok=True)
    args.out.write_bytes(gzip.compress(json.dumps(recorded, ensure_ascii=False).encode(), mtime=0))


if __name__ == "__main__":
    main()
