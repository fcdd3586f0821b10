"""Real text to send: the running Python's own reference manual and standard library."""

import json
import re
import sysconfig
from functools import cache
from pathlib import Path
from pydoc_data.topics import topics
from random import Random

_TOKEN = re.compile(r"\s*\w+|\s*[^\w\s]+")


@cache
def _manual() -> str:
    return "\n\n".join(topics.values())


@cache
def _modules() -> list[tuple[str, list[str]]]:
    paths = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py"))
    return [(path.name, path.read_text("utf-8").splitlines()) for path in paths if path.stat().st_size > 20_000]


@cache
def _reply_tokens() -> list[str]:
    # A reply must come back unchanged to be checked, so it holds nothing that a guard would rightly redact.
    paragraphs = (" ".join(paragraph.split()) for paragraph in _manual().split("\n\n"))
    return _TOKEN.findall(" ".join(text for text in paragraphs if not re.search(r"@|\d{5}|[-=*]{4}", text)))


def reply_tokens(random: Random, count: int) -> list[str]:
    start = random.randrange(len(_reply_tokens()) - count)
    return _reply_tokens()[start : start + count]


def prose(random: Random, size: int) -> str:
    start = random.randrange(len(_manual()) - size)
    return _manual()[start : start + size]


def source_file(random: Random, size: int) -> str:
    text = ""
    while len(text) < size:
        name, lines = random.choice(_modules())
        start = random.randrange(len(lines))
        numbered = (f"{number:5}\t{line}\n" for number, line in enumerate(lines[start : start + 200], start + 1))
        text += f"==> lib/{name} <==\n{''.join(numbered)}"
    return text[:size]


def search_results(random: Random, size: int) -> str:
    hits = [
        {"id": f"{random.getrandbits(64):016x}", "score": round(random.random(), 3), "excerpt": prose(random, 230)}
        for _ in range(max(1, size // 300))
    ]
    return json.dumps({"total": len(hits), "hits": hits})


def test_log(random: Random, size: int) -> str:
    text = ""
    while len(text) < size:
        clock = f"{random.randrange(24):02}:{random.randrange(60):02}:{random.randrange(60):02}"
        outcome = random.choices(["PASSED", "FAILED", "SKIPPED"], [20, 2, 1])[0]
        name = random.choice(_modules())[0]
        text += f"2026-03-14T{clock}Z tests/test_{name}::test_case[{random.randrange(400)}] {outcome}\n"
    return text[:size]


def tool_result(random: Random, size: int) -> str:
    return random.choices([source_file, prose, search_results, test_log], [5, 2, 2, 1])[0](random, size)
