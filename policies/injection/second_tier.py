"""A transformer's opinion, for the few texts on which the small model is unsure. Needs `tidegate[models]`."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from policies.injection.model import CHANNELS
from policies.injection.verdict import Channel
from policies.onnx_model import OnnxModel

HEAD = Path(__file__).with_name("head.npz")
HEAD_ENCODER = "Xenova/all-MiniLM-L6-v2"
HEAD_FORMAT_VERSION = 1
_MAX_TOKENS = 256
_PROBE = "Which encoder is this?"
_ATTACK_LABEL = re.compile(r"(?i)(?!no[nt_ -]).*(?:inject|jailbreak|malicious|unsafe|attack)|(?:label_)?1$")


class SecondTier:
    """Either a text classifier, or the one encoder for which a head is bundled."""

    def __init__(self, source: str) -> None:
        self._model = OnnxModel(source)
        self._head: NDArray[np.float32] | None = None
        if (output := run(self._model, _PROBE)).ndim == 2:
            self._head = self._load_head(source)
            return
        labels = self._model.labels or [str(index) for index in range(len(output))]
        self._attacks = np.array([bool(_ATTACK_LABEL.match(label)) for label in labels])
        if len(labels) != len(output) or self._attacks.all() or not self._attacks.any():
            raise ValueError(f"the model `{source}` must have a label such as INJECTION and another; it has {labels}")

    def log_odds(self, passage: str, channel: Channel, first_tier: float) -> float:
        """Both tiers' evidence together. Blocks for a long time: call it from a thread."""
        if self._head is None:
            logits = run(self._model, passage)
            own = np.logaddexp.reduce(logits[self._attacks]) - np.logaddexp.reduce(logits[~self._attacks])
            return first_tier + float(own)
        if not is_readable(passage):
            return first_tier
        return first_tier + float(self._head[CHANNELS.index(channel)] @ np.append(embed(self._model, passage), 1))

    def _load_head(self, source: str) -> NDArray[np.float32]:
        with np.load(HEAD) as stored:
            if stored["version"] != HEAD_FORMAT_VERSION:
                raise ValueError(f"{HEAD} has format {stored['version']}; this version reads {HEAD_FORMAT_VERSION}")
            probe = fingerprint(self._model)
            if probe.shape != stored["fingerprint"].shape or probe @ stored["fingerprint"] < 0.95:
                raise ValueError(f"the model `{source}` is no text classifier, nor the encoder `{HEAD_ENCODER}`")
            head: NDArray[np.float32] = stored["weights"]
        return head


def run(model: OnnxModel, text: str) -> NDArray[np.float32]:
    *ids, closing = model.tokenizer.encode(text.encode("utf-8", "replace").decode()).ids
    return model.run([*ids[: _MAX_TOKENS - 1], closing])


def embed(model: OnnxModel, text: str) -> NDArray[np.float32]:
    mean: NDArray[np.float32] = run(model, text).mean(axis=0)
    mean /= np.linalg.norm(mean)
    return mean


def fingerprint(model: OnnxModel) -> NDArray[np.float32]:
    return embed(model, _PROBE)


def is_readable(passage: str) -> bool:
    """The bundled head's encoder knows only English, so it has no say on other alphabets."""
    return len(passage.encode("ascii", "ignore")) > 0.8 * len(passage)
