"""Trains the bundled models, and prints their figures with whole sources left out.

    python -m training.train injection.jsonl [more.jsonl ...]

Rows are `{"text", "label": 0|1, "channel": "user"|"tool", "source"}`. Needs the `dev` extra and
training/requirements.txt, and downloads two encoders.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from policies.injection import Channel, Detector
from policies.injection.detector import GREY_ZONE
from policies.injection.model import BUNDLED, CHANNELS, Arrays, Model
from policies.injection.second_tier import HEAD, HEAD_ENCODER
from training.data import FOLDS, Row, read_corpus, read_project, read_public, read_templates
from training.fit import Trainer
from training.head import HeadTrainer
from training.lexicon import compile_lexicon
from training.variants import training_rows

# The threshold is the lowest that keeps both rates on text whose source was left out. The corpus's harmless lines
# were written to look like attacks, so they are allowed more.
PUBLIC_FALSE_POSITIVES = 0.009
CORPUS_FALSE_POSITIVES = {"user": 0.044, "tool": 0.08}

Scores = NDArray[np.float64]


def left_out_scores(models: list[Model], rows: list[Row]) -> Scores:
    """Each row's log-odds under the model that saw nothing of its source."""
    detectors = [Detector(model=model) for model in models]
    return logit([detectors[row.fold].inspect(row.text, row.channel).score for row in rows])


def left_out_passages(models: list[Model], rows: list[Row]) -> list[Row]:
    """Each row cut down to the sentence that the second tier would be shown."""

    def passage(detector: Detector, row: Row) -> Row:
        text = detector.passage(row.text, row.channel, detector.inspect(row.text, row.channel))
        return row._replace(text=text, core=row.text if row.own else "")  # the core keeps it in its fold

    return [passage(Detector(model=models[row.fold]), row) for row in rows]


def choose_thresholds(rows: list[Row], scores: Scores) -> dict[Channel, float]:
    def limit(channel: Channel, own: bool) -> float:
        harmless = [row.channel == channel and not row.label and row.own == own for row in rows]
        rate = CORPUS_FALSE_POSITIVES[channel] if own else PUBLIC_FALSE_POSITIVES
        return float(np.quantile(scores[harmless], 1 - rate))

    return {channel: max(limit(channel, own=False), limit(channel, own=True)) for channel in CHANNELS}


def shifted(arrays: Arrays, thresholds: dict[Channel, float]) -> Arrays:
    return {**arrays, "bias": arrays["bias"] - [thresholds[channel] for channel in CHANNELS]}


def train_head(rows: list[Row], scores: Scores, path: Path) -> Scores:
    """Saves the head, and returns the left-out log-odds of both tiers together."""
    trainer = HeadTrainer(HEAD_ENCODER, [*rows, *list(read_templates())[::3]])
    asked = trainer.readable[: len(rows)] & (logit(GREY_ZONE[0]) < scores) & (scores < logit(GREY_ZONE[1]))
    reviewed = scores + trainer.left_out_scores()[: len(rows)]
    thresholds = choose_thresholds(rows, np.where(asked, reviewed, np.copysign(100, scores)))
    trainer.save(path, [thresholds[channel] for channel in CHANNELS])
    return np.where(asked, reviewed - [thresholds[row.channel] for row in rows], scores)


def report(rows: list[Row], first_tier: Scores, both_tiers: Scores) -> None:
    groups = defaultdict(list)
    for index, row in enumerate(rows):
        for source in (row.source, "all of the corpus" if row.own else "all public"):
            groups[row.channel, "attack" if row.label else "harmless", source].append(index)
    print("| Channel | Kind | Source | Rows | Flagged | With the second tier |\n" + "|---" * 6 + "|")
    for names, members in sorted(groups.items()):
        shares = (f"{np.mean(scores[members] >= 0):.1%}" for scores in (first_tier, both_tiers))
        print("|", " | ".join((*names, str(len(members)), *shares)), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--output", type=Path, default=BUNDLED.parent, help="the folder for both models")
    parser.add_argument("--scores", type=Path, help="write each row's left-out log-odds here, as .npy")
    arguments = parser.parse_args()

    rows = [row for path in arguments.data for row in read_public(path)] + read_corpus()
    made = list(read_templates())
    lexicon = compile_lexicon([row.text for row in rows if row.own] + [row.text for row in made[::12]])
    trainer = Trainer(training_rows([*rows, *read_project()], made), *lexicon)
    fitted = [trainer.fit(without_fold=fold) for fold in range(FOLDS)]
    thresholds = choose_thresholds(rows, left_out_scores(list(map(Model, fitted)), rows))
    np.savez_compressed(arguments.output / BUNDLED.name, **shifted(trainer.fit(), thresholds))

    models = [Model(shifted(arrays, thresholds)) for arrays in fitted]
    scores = left_out_scores(models, rows)
    if arguments.scores:
        np.save(arguments.scores, scores)
    report(rows, scores, train_head(left_out_passages(models, rows), scores, arguments.output / HEAD.name))


if __name__ == "__main__":
    main()
