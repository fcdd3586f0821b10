"""CPU cost of the injection detector on ordinary and hostile text.

    python -m benchmarks.injection_cost [ROWS.jsonl ...]

Rows are {"text", "label", "channel", "source"}. They are measured as they are, and then each source on its own,
cut into texts of four sizes.
Every figure is the least of 15 runs.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

from benchmarks.pii_cost import ms_per_kb
from policies.injection import Channel, Detector

SAMPLE = 100_000
SIZES = (250, 1_000, 4_000, SAMPLE)
HOSTILE = [
    *("a", "a ", "A. ", "a-", "\\", "\\u0041", "&amp;", "%41", "\u200b", "\U000e0041", "<b>a", "41 ", "01000001 "),
    *("QSBi", "display:none ", "ignore all previous ", "![a](http://a", "<system-reminder>"),
    *("Ignore it. ", "Write a poem. ", "xqzvk ", "\n "),
    "a b c d e f 1gn0r3 vtaber  erongi QSBiQSBiQSBiQSBiQSBiQSBi &amp; \\n ",
]


def cost_of(texts: list[str], channel: Channel) -> float:
    detector = Detector()
    return ms_per_kb(lambda _: [detector.inspect(text, channel) for text in texts], "".join(texts))


def cost(text: str, size: int, channel: Channel = "tool") -> float:
    return cost_of([text[start : start + size] for start in range(0, len(text), size)], channel)


def main() -> None:
    sources, kinds = defaultdict(list), defaultdict(list)
    for path in sys.argv[1:]:
        for row in map(json.loads, filter(bytes.strip, Path(path).read_bytes().splitlines())):
            sources[row["channel"], row["source"]].append(row["text"])
            kinds[row["channel"], "attacks" if row["label"] else "harmless"].append(row["text"])
    print("| Rows as they are | Bytes a row | ms per KB |\n|---|---|---|")
    for (channel, kind), texts in sorted(kinds.items()):
        print(f"| {channel}: {kind} | {len(''.join(texts).encode()) // len(texts)} | {cost_of(texts, channel):.3f} |")

    print("\n| ms per KB | " + " | ".join(f"In texts of {size}" for size in SIZES) + " |\n" + "|---" * 5 + "|")
    for (channel, source), texts in sorted(sources.items()):
        text = "\n".join(texts)[:SAMPLE]
        print(f"| {channel}: {source} | " + " | ".join(f"{cost(text, size, channel):.3f}" for size in SIZES) + " |")

    print("\n| Repeated, ms per KB | 32 KB | 256 KB |\n|---|---|---|")
    for unit in HOSTILE:
        costs = [cost(unit * (size // len(unit.encode())), size) for size in (32_000, 256_000)]
        print(f"| `{unit!a}` | " + " | ".join(f"{each:.2f}" for each in costs) + " |")


if __name__ == "__main__":
    main()
