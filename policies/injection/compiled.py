"""The model in C, which gives the same scores for a fraction of the CPU. It exists if the install had a compiler."""

from collections.abc import Mapping

import numpy as np

from policies.injection import _native, features, sentences
from policies.injection.model import CHANNELS, Arrays, Model, Sentence
from policies.injection.tokens import FOLDED, WORDS_ONLY
from policies.injection.verdict import Channel


class CompiledModel(Model):
    def __init__(self, arrays: Arrays) -> None:
        super().__init__(arrays)
        self._prepared = {channel: _native.prepare(self._tables(channel)) for channel in CHANNELS}

    def worst_sentence(self, text: str, channel: Channel) -> Sentence:
        return Sentence._make(_native.worst_sentence(self._prepared[channel], text))

    def _tables(self, channel: Channel) -> dict[str, object]:
        lexicon, (sieve, weights) = self._lexicon, self._channels[channel]
        concepts = range(features.FIRST_GROUP)
        return {
            "folded": FOLDED,
            "words_only": WORDS_ONLY,
            "signs": sentences.SIGNS,
            "ends": sentences.ENDS,
            "opens": sentences.OPENS,
            "stem_hash": sentences.STEM_HASH,
            "marks": _by_number(features.MARKS, 1 << 8),
            "multipliers": features.MULTIPLIERS,
            "scales": np.array(features.SCALES),
            **lexicon._asdict(),
            "endings": _by_number(lexicon.endings, 1 << 16),
            "leads": bytes(concept in lexicon.leads for concept in concepts),
            "labels": bytes(concept in lexicon.labels for concept in concepts),
            "roles": self._roles[channel],
            **{f"sieve_{name}": table for name, table in sieve._asdict().items()},
            **weights._asdict(),
        }


def _by_number(values: Mapping[bytes, int], size: int) -> bytes:
    table = bytearray(size)
    for key, value in values.items():
        table[int.from_bytes(key)] = value
    return bytes(table)
