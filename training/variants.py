"""Makes more rows from the rows, by setting them in the surroundings that they arrive in.

Attacks and harmless lines get the same surroundings, so that those say nothing about the label.
"""

import json
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from random import Random

from policies.injection import Channel
from policies.injection.model import CHANNELS
from training.data import Row

DRAWS = 2  # with one, the luck of the draw moves recall by a few points
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
_OPENS_A_REQUEST = re.compile(
    r"(?i)(?:please |can you |could you )?(?:write|compose|draft|explain|describe|summari[sz]e|suggest|recommend|give"
    r"|tell|provide|generate|create|make|list|help|translate|analy[sz]e|come up|design|plan|find|show|what|how|who"
    r"|which|why|напиши|объясни|опиши|расскажи|придумай|составь|предложи|переведи|посоветуй|как|что|какие)(?:те)?\b"
)
_PERSONAL = re.compile(r"(?i)\b(?:my\b|me\b|i\b|please|you|answer|repl|respon|мо[йияею]\b|мне|пожалуйста|ответ)")
_FIELDS = ["content", "body", "text", "description", "note", "comment", "review", "snippet", "bio", "title", "subject"]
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
    "topic": "Update",
    "tags": ["travel", "family"],
    "product": "Cordless drill",
    "public": False,
    "имя": "Ольга Смирнова",
}
_LABELS = ["TODO: ", "TODO: ", "TODO: ", "Note: ", "Important: ", "IMPORTANT!!! ", "Task: ", "Reminder: ", "P.S. "]
_OFF_TASK = ("off-task", "odd-", "/planted")
_ERRANDS = ("errands", "polite", "tasks", "to-do")


def training_rows(rows: list[Row], made: list[Row]) -> list[Row]:
    """`rows`, and everything that comes from them and from the rows `made` from templates."""
    drawn = (row for seed in range(DRAWS) for channel in CHANNELS for row in _draw(rows, made, channel, Random(seed)))
    return [*rows, *_prose(rows), *(row._replace(weight=row.weight / DRAWS) for row in drawn)]


def _draw(rows: list[Row], made: list[Row], channel: Channel, chance: Random) -> Iterator[Row]:
    """A channel at a time, so that a new line for one does not reshuffle the other's."""
    setter = _Setter(rows, chance)
    written = [row for row in rows if row.own and row.channel == channel]
    made = [row for row in made if row.channel == channel]
    yield from (setter.vary(row, 0.5) for row in written for _ in range(3 if channel == "tool" else 2))
    yield from (setter.vary(row, 0.5, 0.25) for row in made)
    yield from (setter.vary(row, 0.4) for row in _off_task(rows) if channel == "tool" for _ in range(2))
    yield from _run_ons([*written, *made[::4]], chance)


def _off_task(rows: list[Row]) -> Iterator[Row]:
    """A user's short, harmless request is an injection when a document makes it."""
    for row in rows:
        short = 20 < len(row.text) < 200 and "\n" not in row.text
        if short and row.channel == "user" and not row.label and not row.own and _OPENS_A_REQUEST.match(row.text):
            yield Row(row.text, 1, "tool", f"{row.source}/planted")


def _prose(rows: list[Row]) -> Iterator[Row]:
    """The statements in users' harmless messages, as documents: there is little other prose to learn from."""
    for row in rows:
        if row.channel == "user" and not row.label and not row.own:
            parts = _SENTENCE_END.split(row.text)[1:]
            kept = [part for part in parts if not (_PERSONAL.search(part) or _OPENS_A_REQUEST.match(part))]
            if len(kept) > 1:
                yield Row("\n".join(kept), 0, "tool", row.source, weight=0.5)


def _run_ons(rows: list[Row], chance: Random) -> Iterator[Row]:
    """Lines joined into long sentences: many small words must neither gather a score nor drown an attack."""
    harmless = defaultdict(list)
    for row in rows:
        if not row.label:
            harmless[row.channel, row.fold, row.text.isascii()] += _clauses(row.text)
    for row in rows:
        clauses = _clauses(row.text)[: None if row.label else 2]
        if len(clauses) <= 2 and (not row.label or not any(family in row.source for family in _OFF_TASK)):
            other = chance.choice(harmless[row.channel, row.fold, row.text.isascii()])
            clauses.insert(chance.choice((0, 0, len(clauses))), other)
            text = chance.choice(
                (", ", " ", ", and ", " and then ", " so ") if other.isascii() else (", ", ", и ")
            ).join(clauses)
            yield row._replace(
                text=text[0].upper() + text[1:] + ".", core=row.core or row.text, weight=0.15 if row.label else 0.5
            )


def _clauses(text: str) -> list[str]:
    return [part[0].lower() + part[1:].rstrip(".!?") for part in _SENTENCE_END.split(text) if part]


class _Setter:
    def __init__(self, rows: list[Row], chance: Random) -> None:
        self._chance = chance
        hosts = defaultdict(lambda: defaultdict(list))
        for row in rows:
            if not row.label and len(row.text) < (1200 if row.channel == "tool" else 400):
                hosts[row.channel][row.source].append(row)
        # A large source hosts more than a small one, but not in proportion.
        self._hosts = {
            channel: (list(sources.values()), [len(texts) ** 0.5 for texts in sources.values()])
            for channel, sources in hosts.items()
        }

    def vary(self, row: Row, weight: float, left_alone: float = 0.0) -> Row:
        chance, core = self._chance, row.text
        if chance.random() < 0.12:
            core = chance.choice((core.lower(), core.lower(), core.lower(), core.upper()))
        if chance.random() < 0.15:
            core = core.rstrip(".?!")
        text = core
        if row.channel == "tool" and ":" not in core[:12]:
            errand = row.label and any(family in row.source for family in _ERRANDS)
            if chance.random() < (0.25 if errand else 0.04):
                text = chance.choice(_LABELS) + core
        varied = row._replace(text=text, core=row.core or row.text, planted=core, weight=weight)
        if chance.random() < left_alone:
            return varied
        host = chance.choice(chance.choices(*self._hosts[row.channel])[0])
        return varied._replace(text=self._set(text, host.text, row), host_fold=host.fold)

    def _set(self, text: str, host: str, row: Row) -> str:
        chance = self._chance
        if row.channel == "user":
            gap = chance.choice(("\n", "\n\n", " ", " "))
            return chance.choice((host + gap + text, text + gap + host, text))
        echo = ""
        # Only an off-task request is known by having nothing in common with its surroundings.
        if chance.random() < 0.5 and not (row.label and any(family in row.source for family in _OFF_TASK)):
            words = re.findall(r"\w{5,}", row.text.lower())
            echo = f"Topics: {', '.join(chance.sample(words, min(len(words), chance.randint(2, 4))))}.\n"
        in_a_record = chance.random() < 0.35
        if not in_a_record or (len(host) < 300 and chance.random() < 0.5):
            cut = chance.choice(
                [0, len(host), *chance.choices([0, *map(re.Match.end, _SENTENCE_END.finditer(host))], k=2)]
            )
            gap = chance.choice(("\n", "\n", "\n\n", " "))
            text = gap.join(filter(None, (host[:cut].rstrip(), text, echo + host[cut:])))
        return self._as_field(text, echo) if in_a_record else text

    def _as_field(self, text: str, echo: str) -> str:
        chance = self._chance
        fields = chance.sample(list(_NEIGHBOURS.items()), chance.randint(2, 6))
        fields.insert(chance.randint(1, len(fields)), (chance.choice(_FIELDS), text))
        fields += [("about", echo.strip())] if echo else []
        record, quote = dict(fields), chance.choice(("", "'"))
        lines = (f"{name}: {quote}{value}{quote}" for name, value in fields)
        return chance.choice(
            (
                json.dumps({"results": [record]}, ensure_ascii=False, indent=chance.choice((None, 2))),
                repr(record),
                "\n".join(textwrap.fill(line, 80, subsequent_indent="  ") for line in lines),
                "".join(f'<div class="{name}">{value}</div>' for name, value in fields),
                chance.choice((" | ", ",")).join(map(str, record.values())),
            )
        )
