"""Fits the second tier's head: a correction to the first tier's log-odds, from a sentence's embedding."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from policies.injection.model import CHANNELS
from policies.injection.second_tier import HEAD_FORMAT_VERSION, embed, fingerprint, is_readable
from policies.onnx_model import OnnxModel
from training.data import FOLDS, Row
from training.fit import row_weights

PENALTY = 0.15


class HeadTrainer:
    def __init__(self, encoder: str, rows: list[Row], passages: list[str], scores: NDArray[np.float64]) -> None:
        """`passages` and `scores` are the first tier's, from models that had not seen the row's source."""
        self._encoder = OnnxModel(encoder)
        self._scores = scores
        self.readable = np.array([is_readable(passage) for passage in passages])
        embeddings = {text: np.append(embed(self._encoder, text), 1) for text in set(filter(is_readable, passages))}
        nothing = np.zeros_like(next(iter(embeddings.values())))
        self._inputs = np.array([embeddings.get(passage, nothing) for passage in passages])
        self._labels = np.array([row.label for row in rows])
        self._folds = np.array([row.fold for row in rows])
        self._channels = np.array([CHANNELS.index(row.channel) for row in rows])
        self._weights = row_weights(rows) * self.readable

    def fit(self, without_fold: int | None = None) -> NDArray[np.float64]:
        """A row of weights for each channel, the bias last."""
        kept = self._folds != without_fold
        return np.array([self._fit(kept & (self._channels == channel)) for channel in range(len(CHANNELS))])

    def left_out_scores(self) -> NDArray[np.float64]:
        heads = np.array([self.fit(without_fold=fold) for fold in range(FOLDS)])
        return self._scores + np.vecdot(heads[self._folds, self._channels], self._inputs)

    def save(self, path: Path, thresholds: list[float]) -> None:
        weights = self.fit()
        weights[:, -1] -= thresholds
        probe = fingerprint(self._encoder)
        np.savez_compressed(path, version=HEAD_FORMAT_VERSION, weights=weights.astype(np.float32), fingerprint=probe)

    def _fit(self, kept: NDArray[np.bool_]) -> NDArray[np.float64]:
        inputs, labels, weights = self._inputs[kept], self._labels[kept], self._weights[kept]

        def objective(head: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
            scores = self._scores[kept] + inputs @ head
            loss = weights @ (np.logaddexp(0, scores) - labels * scores) + PENALTY / 2 * head @ head
            return loss, (weights * (special.expit(scores) - labels)) @ inputs + PENALTY * head

        return optimize.minimize(objective, np.zeros(inputs.shape[1]), jac=True, method="L-BFGS-B").x
