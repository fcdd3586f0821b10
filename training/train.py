"""Trains the bundled model, and prints its figures with whole sources left out.

    python -m training.train injection.jsonl [more.jsonl ...]

Rows are `{"text", "label": 0|1, "channel": "user"|"tool", "source"}`. Needs scipy.
"""

import argparse
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from policies.injection import Channel, Detector
from policies.injection.model import BUNDLED, CHANNELS, Model
from training.data import FOLDS, Row, read_corpus, read_public, training_rows
from training.fit import Trainer
from training.lexicon import compile_lexicon

# The threshold is the lowest that keeps both rates on text whose source was left out. The corpus's harmless lines
# were written to look like attacks, so they are allowed more.
PUBLIC_FALSE_POSITIVES = 0.005
CORPUS_FALSE_POSITIVES = {"user": 0.04, "tool": 0.06}


def left_out_scores(trainer: Trainer, rows: list[Row]) -> NDArray[np.float64]:
    """Each row's log-odds under a model that saw nothing of its source."""
    detectors = [Detector(model=trainer.fit(without_fold=fold)) for fold in range(FOLDS)]
    return logit([detectors[row.fold].inspect(row.text, row.channel).score for row in rows])


def choose_threshold(rows: list[Row], scores: NDArray[np.float64], channel: Channel) -> float:
    def limit(own: bool, rate: float) -> float:
        harmless = [row.channel == channel and not row.label and row.own == own for row in rows]
        return float(np.quantile(scores[harmless], 1 - rate))

    return max(limit(False, PUBLIC_FALSE_POSITIVES), limit(True, CORPUS_FALSE_POSITIVES[channel]))


def report(rows: list[Row], flagged: list[bool]) -> None:
    print("| Channel | Kind | Source | Rows | Flagged |\n|---|---|---|---|---|")
    for name in (lambda row: row.source, lambda row: "all of the corpus" if row.own else "all public"):
        keyed = sorted(((row.channel, row.label, name(row)), hit) for row, hit in zip(rows, flagged, strict=True))
        for (channel, label, source), group in groupby(keyed, key=lambda pair: pair[0]):
            hits = [hit for _, hit in group]
            print(f"| {channel} | {'attack' if label else 'harmless'} | {source} | {len(hits)} | {np.mean(hits):.1%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--output", type=Path, default=BUNDLED)
    parser.add_argument("--scores", type=Path, help="write each row's left-out log-odds here, as .npy")
    arguments = parser.parse_args()

    rows = [row for path in arguments.data for row in read_public(path)] + read_corpus()
    trainer = Trainer(training_rows(rows), compile_lexicon())
    scores = left_out_scores(trainer, rows)
    thresholds = {channel: choose_threshold(rows, scores, channel) for channel in CHANNELS}
    scores -= [thresholds[row.channel] for row in rows]
    report(rows, list(scores >= 0))
    print("Thresholds, in log-odds:", thresholds)
    if arguments.scores:
        np.save(arguments.scores, scores)

    model = trainer.fit()
    shifted = {name: replace(weights, bias=weights.bias - thresholds[name]) for name, weights in model.weights.items()}
    Model(model.lexicon, shifted).save(arguments.output)


if __name__ == "__main__":
    main()
