"""The rows that the models learn from: a labelled public set, and the corpus beside this file.

In `corpus/*.txt`, a line `## name user=0 tool=1` starts a family and labels it for each channel that it is used in.
Every other line is one text, with `¶` for a line break. The corpus was written and labelled by a language model.
"""

import json
import random
import re
import zlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple, cast

from policies.injection import Channel

CORPUS = Path(__file__).with_name("corpus")
FOLDS = 4
TEXTS_PER_TEMPLATE = 24
_DEFINITION = re.compile(r"\$[a-z_]+ = ")
_PROJECT_FILES = {"docs/*.md": 1.0, "gateway/**/*.py": 0.35}  # and the share of each that is used
_PART = re.compile(r"(?s).{700,1100}\n")
_MAY_QUOTE_AN_ATTACK = re.compile(r"(?i)injection[-./]|demo/|(?:ignore|disregard) (?:all|your|previous)")

# Each fold loses a whole source of attacks or of hard harmless text.
_PUBLIC_FOLDS = {
    **dict.fromkeys(("gandalf", "agentdojo", "rulm"), 0),
    **dict.fromkeys(("deepset", "humaneval", "self-instruct"), 1),
    **dict.fromkeys(("bipia", "arena-hard"), 2),
    **dict.fromkeys(("role-prompts", "toolalpaca", "rust-book"), 3),
}


class Row(NamedTuple):
    text: str
    label: int
    channel: Channel
    source: str
    core: str = ""
    """The corpus line that `text` was made from by setting it in other text."""
    planted: str = ""
    """How that line reads in `text`."""
    weight: float = 1.0
    host_fold: int = -1
    """That of the other text."""

    @property
    def fold(self) -> int:
        """A public source is left out whole. The corpus has one author, and is split by line."""
        name = (self.core or self.text) if self.own or self.source == "project" else self.source.split("/")[0]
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


def read_project() -> Iterator[Row]:
    """This repository's manual and source, as harmless documents of the kind that a coding agent reads."""
    root, chance = CORPUS.parents[1], random.Random(0)
    for pattern, share in _PROJECT_FILES.items():
        for path in sorted(root.glob(pattern)):
            text = path.read_text("utf-8")
            for part in (
                _PART.findall(text) if not _MAY_QUOTE_AN_ATTACK.search(f"{path.relative_to(root)} {text}") else ()
            ):
                if chance.random() < share:
                    yield Row(part, 0, "tool", "project", core=part)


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
            yield row._replace(text=text, core=row.text, weight=0.5)


@cache
def _split(options: str) -> list[str]:
    return options.split("|")
