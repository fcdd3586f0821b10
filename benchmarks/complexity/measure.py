"""How well `request.complexity` separates easy prompts from hard ones: `python -m benchmarks.complexity.measure`.

Both files are model-written and model-labelled. The estimate was adjusted on tuning.tsv only.
"""

import time
from pathlib import Path

from policies.routing.complexity import estimate

THRESHOLD = 0.4


def read(name: str) -> list[list[str]]:
    return [line.split("\t") for line in Path(__file__).with_name(name).read_text("utf-8").splitlines()]


def area_under_curve(easy: list[float], hard: list[float]) -> float:
    return sum((high > low) + (high == low) / 2 for high in hard for low in easy) / (len(easy) * len(hard))


def main() -> None:
    print(f"| Set | Language | AUC | AUC of length alone | Easy below {THRESHOLD} | Hard at or above | µs a prompt |")
    for name in ("tuning.tsv", "held_out.tsv"):
        for language in ("en", "ru"):
            rows = [(label, text) for label, spoken, text in read(name) if spoken == language]
            texts = [[text for label, text in rows if label == wanted] for wanted in ("easy", "hard")]
            started = time.process_time()
            easy, hard = ([estimate(text) for text in each] for each in texts)
            micros = (time.process_time() - started) / len(rows) * 1e6
            by_length = area_under_curve(*([float(len(text)) for text in each] for each in texts))
            print(
                f"| {name} | {language} | {area_under_curve(easy, hard):.2f} | {by_length:.2f} "
                f"| {sum(score < THRESHOLD for score in easy)}/{len(easy)} "
                f"| {sum(score >= THRESHOLD for score in hard)}/{len(hard)} | {micros:.0f} |"
            )


if __name__ == "__main__":
    main()
