import re
from random import Random

import pytest
import re2

from budgets.noise import KINDS, without_noise

LABELS = "request req trace span correlation chunk invocation ray took elapsed duration latency wall after timestamp"
PLACES = [
    [*LABELS.split(), "wall   time", "retry-after", "_ms", "_time", "é", "7", "3.5", "2026-03-14"],
    ["", "id", "time", "ms", "s", "seconds", "milliseconds", "t10:11"],
    ["", ":", "=", '":', "#"],
    ["12", "12 s", "3.5", "10:11:12", "ab12cd", "done"],
]
GAPS = ["", "", " ", " " * 12, "_", "-"]


def test_a_clue_is_found_wherever_its_pattern_would_be():
    random, seen = Random(0), set()
    for _ in range(10_000):
        text = "".join(random.choice(words) + random.choice(GAPS) for words in PLACES).encode()
        for kind in KINDS:
            if kind.pattern.search(re.sub(b" +", b" ", text)):
                assert re2.search(kind.clue, text), text
                seen.add(kind)
    assert seen == set(KINDS)


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        (b"busy, request    id   :   ab12", b"busy,request"),
        (b"done, wall    time:          3.5", b"done,"),
        (b"done in 35     ms", b"donein"),
        (b"page   of   ids: 35 36", b"pageofids:3536"),
    ],
)
def test_noise_goes_however_it_is_spaced(text, kept):
    assert without_noise(text, failed=False).replace(b" ", b"") == kept
