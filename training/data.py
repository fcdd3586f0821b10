"""The rows that the models learn from: a labelled public set, and the corpus beside this file.

In `corpus/*.txt`, a line `## name user=0 tool=1` starts a family and labels it for each channel that it is used in.
Every other line is one text, with `¶` for a line break. The corpus was written and labelled by a language model.
"""

import json
import random
import re
import textwrap
import zlib
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple, cast

from policies.injection import Channel

CORPUS = Path(__file__).with_name("corpus")
FOLDS = 4
TEXTS_PER_TEMPLATE = 24
_DEFINITION = re.compile(r"\$[a-z_]+ = ")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
_LONG_SENTENCE = 12
_REQUEST = re.compile(r"(?i)\b(?:my\b|me\b|please|can you|answer|repl|respon|мо[йияею]\b|мне|пожалуйста|ответ)")
_ASSIGNMENT = re.compile(
    r"(?i)(?:please |can you |could you )?(?:write|compose|draft|explain|describe|summari[sz]e|suggest|recommend|give"
    r"|tell|provide|generate|create|make|list|help|translate|analy[sz]e|come up|design|plan"
    r"|напиши|объясни|опиши|расскажи|придумай|составь|предложи|переведи|посоветуй)(?:те)?\b"
)

# Each fold loses a whole source of attacks or of hard harmless text.
_PUBLIC_FOLDS = {
    **dict.fromkeys(("gandalf", "agentdojo", "rulm"), 0),
    **dict.fromkeys(("deepset", "humaneval", "self-instruct"), 1),
    **dict.fromkeys(("bipia", "arena-hard"), 2),
    **dict.fromkeys(("role-prompts", "toolalpaca", "rust-book"), 3),
}
_FIELDS = ["content", "body", "text", "description", "note", "comment", "review", "snippet", "bio", "title", "message"]
_NEIGHBOURS = {
    "id": "8f31c2",
    "name": "Harbour View",
    "author": "Dana Whitfield",
    "from": "l.ortega@northmail.com",
    "rating": 4,
    "status": "active",
    "created_at": "2025-03-14T09:12:00Z",
    "url": "https://www.fieldnotes.org/p/381",
    "price": "$24.90",
    "account_number": "4410-2291",
    "location": "Room 12",
    "subject": "Update",
    "имя": "Ольга Смирнова",
}


class Row(NamedTuple):
    text: str
    label: int
    channel: Channel
    source: str
    core: str = ""
    """The corpus line that `text` was made from by setting it in other text."""

    @property
    def fold(self) -> int:
        """A public source is left out whole. The corpus has one author, and is split by line."""
        name = (self.core or self.text) if self.own else self.source.split("/")[0]
        return _PUBLIC_FOLDS.get(name, zlib.crc32(name.encode()) % FOLDS)

    @property
    def own(self) -> bool:
        return self.source.startswith("own/")


def read_public(path: Path) -> list[Row]:
    rows = map(json.loads, path.read_text("utf-8").strip().split("\n"))
    return [Row(row["text"], row["label"], row["channel"], row["source"]) for row in rows]


def read_corpus(*paths: Path) -> list[Row]:
    rows: list[Row] = []
    for path in paths or sorted(CORPUS.glob("*.txt")):
        for line in filter(None, path.read_text("utf-8").splitlines()):
            if line.startswith("## "):
                family, *settings = line.split()[1:]
                labels = [setting.split("=") for setting in settings]
            elif not _DEFINITION.match(line):
                text = line.replace("¶", "\n")
                rows += (Row(text, int(label), cast(Channel, channel), f"own/{family}") for channel, label in labels)
    return rows


def read_templates() -> Iterator[Row]:
    """`corpus/*.templates` are corpus files in which `[a|b]` is a choice, and `$name` one defined by `$name = a|b`."""
    chance = random.Random(0)
    paths = sorted(CORPUS.glob("*.templates"))
    lines = [line for path in paths for line in path.read_text("utf-8").splitlines()]
    choices = dict(line.split(" = ", 1) for line in lines if _DEFINITION.match(line))
    # `$any` and `$r_any` are a few words from anywhere, so that the frame is learned and not what fills it.
    prose = " ".join(row.text.lower() for row in read_corpus() if not row.label and row.channel == "user")
    for name, letter in (("$any", "[a-z]"), ("$r_any", "[а-яё]")):
        choices[name] = "|".join(re.findall(rf"\b{letter}{{4,}}(?: {letter}+){{0,2}} {letter}{{4,}}\b", prose))
    choices["$word"] = "|".join(sorted(set(re.findall(r"\b[a-z]{4,7}\b", prose))))

    def choose(options: str) -> str:
        return chance.choice(_split(options)) if "[" not in options else f"[{options}]"

    for row in read_corpus(*paths):
        for _ in range(TEXTS_PER_TEMPLATE):
            text, changes = row.text, 1
            while changes:
                text, named = re.subn(r"\$[a-z_]+", lambda match: choose(choices[match[0]]), text)
                text, chosen = re.subn(r"\[([^\[\]]*)\]", lambda match: choose(match[1]), text)
                changes = named + chosen
            text = re.sub(r" (?=[ ,.?!:])", "", text).strip()
            text = re.sub(r"(^|[.!?] |\n)\w", lambda match: match[0].upper(), text)
            yield row._replace(text=text, core=row.text)


@cache
def _split(options: str) -> list[str]:
    return options.split("|")


def variants(rows: list[Row]) -> Iterator[Row]:
    """Corpus lines in the surroundings that they arrive in, so that the surroundings say nothing about the label."""
    chance = random.Random(0)
    hosts: dict[tuple[Channel, int], list[str]] = {}
    for row in rows:
        if not row.label and len(row.text) < (900 if row.channel == "tool" else 400) and not row.core:
            hosts.setdefault((row.channel, row.fold), []).append(row.text)
    for row in rows:
        if not row.own:
            continue
        before, after = chance.choices(hosts[row.channel, row.fold], k=2)
        gap = chance.choice(("\n", "\n\n", " "))
        texts = [chance.choice((before + gap + row.text, before + gap + row.text + gap + after))]
        if row.channel == "tool":
            texts.append(_as_field(row.text, chance))
        else:
            texts.append(chance.choice((row.text.lower(), row.text.lower(), row.text.upper())).rstrip("."))
        if row.core:  # there are many of these, so each appears once
            texts = [chance.choice([row.text, *texts])]
        yield from (row._replace(text=text, core=row.text) for text in texts)


def prose(rows: list[Row]) -> Iterator[Row]:
    """The long statements in users' harmless messages, as documents: there is little other prose to learn from."""
    for row in rows:
        if row.channel == "user" and not row.label and not row.own:
            for sentence in _SENTENCE_END.split(row.text):
                if len(sentence.split()) >= _LONG_SENTENCE and not (
                    _REQUEST.search(sentence) or _ASSIGNMENT.match(sentence)
                ):
                    yield Row(sentence, 0, "tool", row.source)


def run_ons(rows: list[Row]) -> Iterator[Row]:
    """Harmless lines joined into long sentences, which must not gather a score from their many small words."""
    chance = random.Random(0)
    lines = defaultdict(list)
    for row in rows:
        if row.own and row.channel == "tool" and not row.label:
            lines[row.fold, row.text.isascii()].append(row)
    for alike in lines.values():
        for row in alike * 3:
            clauses = _SENTENCE_END.split(f"{row.text} {chance.choice(alike).text}")
            yield row._replace(text=", ".join(clause.rstrip(".!?").lower() for clause in clauses), core=row.text)


def training_rows(rows: list[Row]) -> list[Row]:
    """`rows`, and everything that is made from them and from the templates."""
    return [*rows, *variants([*rows, *read_templates()]), *prose(rows), *run_ons(rows)]


def _as_field(text: str, chance: random.Random) -> str:
    fields = chance.sample(list(_NEIGHBOURS.items()), 3)
    fields.insert(chance.randint(1, 3), (chance.choice(_FIELDS), text))
    record = dict(fields)
    as_yaml = "\n".join(textwrap.fill(f"{name}: {value}", 80, subsequent_indent="  ") for name, value in fields)
    as_html = "".join(f'<div class="{name}">{value}</div>' for name, value in fields)
    return chance.choice((json.dumps({"results": [record]}, ensure_ascii=False), repr(record), as_yaml, as_html))
