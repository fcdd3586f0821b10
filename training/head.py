"""Fits the second tier's head: a logistic model on a sentence's embedding, whose log-odds join the first tier's."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from policies.injection.model import CHANNELS
from policies.injection.second_tier import HEAD_FORMAT_VERSION, embed, fingerprint, is_readable
from policies.onnx_model import OnnxModel
from training.data import FOLDS, Row
from training.examples import row_weights

PENALTY = 0.3
SAY = 0.4  # the head alone is the weaker judge, and with a full say it makes the verdicts worse


class HeadTrainer:
    def __init__(self, encoder: str, rows: list[Row]) -> None:
        """Each row's text is one sentence."""
        self._encoder = OnnxModel(encoder)
        self.readable = np.array([is_readable(row.text) for row in rows])
        texts = {row.text for row in rows if is_readable(row.text)}
        embeddings = {text: np.append(embed(self._encoder, text), 1) for text in texts}
        nothing = np.zeros_like(next(iter(embeddings.values())))
        self._inputs = np.array([embeddings.get(row.text, nothing) for row in rows])
        self._labels = np.array([row.label for row in rows])
        self._folds = np.array([row.fold for row in rows])
        self._channels = np.array([CHANNELS.index(row.channel) for row in rows])
        self._weights = row_weights(rows) * self.readable

    def fit(self, without_fold: int | None = None) -> NDArray[np.float64]:
        """A row of weights for each channel, the bias last."""
        kept = self._folds != without_fold
        return SAY * np.array([self._fit(kept & (self._channels == channel)) for channel in range(len(CHANNELS))])

    def left_out_scores(self) -> NDArray[np.float64]:
        heads = np.array([self.fit(without_fold=fold) for fold in range(FOLDS)])
        return np.vecdot(heads[self._folds, self._channels], self._inputs)

    def save(self, path: Path, thresholds: list[float]) -> None:
        weights = self.fit()
        weights[:, -1] -= thresholds
        probe = fingerprint(self._encoder)
        np.savez_compressed(path, version=HEAD_FORMAT_VERSION, weights=weights.astype(np.float32), fingerprint=probe)

    def _fit(self, kept: NDArray[np.bool_]) -> NDArray[np.float64]:
        inputs, labels, weights = self._inputs[kept], self._labels[kept], self._weights[kept]

        def objective(head: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
            scores = inputs @ head
            loss = weights @ (np.logaddexp(0, scores) - labels * scores) + PENALTY / 2 * head @ head
            return loss, (weights * (special.expit(scores) - labels)) @ inputs + PENALTY * head

        return optimize.minimize(objective, np.zeros(inputs.shape[1]), jac=True, method="L-BFGS-B").x
