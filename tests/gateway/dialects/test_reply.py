from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from gateway.dialects.reply import Part

TEXT = "abcdefghijklmnopqrstuvwxyz"
offsets = st.integers(0, len(TEXT))


@given(st.lists(st.tuples(offsets, offsets)), st.lists(offsets))
def test_edited_slices_join_to_the_edited_whole_and_hold_nothing_replaced(ranges, cuts):
    part = Part("text")
    part.append(TEXT)
    for start, end in ranges:
        if start < end:
            part.replace(start, end, "*")
    slices = [part.edited(TEXT[start:end], start) for start, end in pairwise([0, *sorted(cuts), len(TEXT)])]
    assert "".join(slices) == part.final_text
    kept = [letter for at, letter in enumerate(TEXT) if not any(start <= at < end for start, end in ranges)]
    assert part.final_text.replace("*", "") == "".join(kept)
