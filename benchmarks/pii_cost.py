"""CPU cost of the PII scanner on ordinary and hostile text, whole and streamed.

    python -m benchmarks.pii_cost [ROWS.jsonl ...]

Rows are {"text", "source"}; each source is measured on its own. Every figure is the least of several runs.
"""

import json
import sys
import time
from collections import defaultdict
from pathlib import Path

from policies.pii import Scanner, scan

CHUNK = 4
SAMPLE = 20_000
HOSTILE = [
    *("1", "1 ", "1.", "(1", "+1 ", "a@", "a@a.", "a:", "a.", "\\", "\\n", "de11 ", "sk-", "eyJa.", "://a:"),
    *("password ", "password is ", 'key="', "key=", "token/", "pass", "-----BEGIN ", "a@b.io ", "415-555-2671 "),
    *("curl -u ", ",4155552671"),
]


def seconds(work, text: str, runs: int = 15) -> float:
    times = []
    for _ in range(runs):
        started = time.process_time()
        work(text)
        times.append(time.process_time() - started)
    return min(times)


def stream(text: str) -> None:
    scanner = Scanner()
    for at in range(0, len(text), CHUNK):
        scanner.feed(text[at : at + CHUNK])
    scanner.close()


def ms_per_kb(work, text: str, runs: int = 15) -> float:
    return seconds(work, text, runs) * 1e6 / len(text.encode())


def main() -> None:
    sources = defaultdict(list)
    for path in sys.argv[1:]:
        for row in map(json.loads, filter(bytes.strip, Path(path).read_bytes().splitlines())):
            sources[row["source"]].append(row["text"])
    print(f"| Text | Values per KB | Whole, ms per KB | µs per chunk of {CHUNK} |\n|---|---|---|---|")
    for source, texts in sorted(sources.items()):
        text = "\n".join(texts)[:SAMPLE]
        density, chunk = len(scan(text)) * 1000 / len(text.encode()), seconds(stream, text) * 1e6 * CHUNK / len(text)
        print(f"| {source} | {density:.1f} | {ms_per_kb(scan, text):.3f} | {chunk:.1f} |")

    every = [text[:SAMPLE] for text in map("\n".join, sources.values())]
    if every:
        whole = sum(seconds(scan, text) for text in every) * 1e6 / len("".join(every).encode())
        print(f"| All of these | | {whole:.3f} | |")

    print(
        "\n| Repeated, ms per KB | Whole, 4 KB | Whole, 16 KB | Streamed, 4 KB | Streamed, 16 KB |\n" + "|---" * 5 + "|"
    )
    for unit in HOSTILE:
        costs = [ms_per_kb(work, unit * (size // len(unit)), 2) for work in (scan, stream) for size in (4_000, 16_000)]
        print(f"| `{unit}` | " + " | ".join(f"{cost:.2f}" for cost in costs) + " |")


if __name__ == "__main__":
    main()
