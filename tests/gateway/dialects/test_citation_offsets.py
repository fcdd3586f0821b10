from random import Random

import pytest

from gateway.dialects.citations import Pointer, moved_offsets
from gateway.dialects.reply import Part


@pytest.mark.parametrize("in_bytes", [False, True])
def test_an_offset_moves_to_the_end_of_what_the_client_got_before_it(in_bytes):
    random, size = Random(0), (lambda text: len(text.encode())) if in_bytes else len
    for _ in range(300):
        part = Part("text")
        part.append("".join(random.choices("ab é🌊", k=40)))
        for _ in range(random.randrange(6)):
            start = random.randrange(39)
            part.replace(start, min(start + random.randint(1, 8), 40), random.choice(["", "[ü]", "[REDACTED_EMAIL]"]))
        origin = random.choice([0, random.randrange(39)])
        before = part.text[origin : random.randint(origin + 1, 40)]
        moved = moved_offsets([Pointer(("end",), size(before), part, origin, in_bytes)])
        assert moved.get(("end",), size(before)) == size(part.edited(before, origin))
