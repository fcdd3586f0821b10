from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from gateway.dialects.sse import SseParser

lines = st.text(st.characters(codec="utf-8", exclude_characters="\r\n"), min_size=1).filter(lambda s: s[0] != " ")
events = st.lists(st.tuples(st.sampled_from([None, "delta"]), st.lists(lines, min_size=1, max_size=3)), max_size=6)


@given(events, st.sampled_from(["\n", "\r\n", "\r"]), st.sampled_from([": ", ":"]), st.lists(st.integers(0, 300)))
def test_every_way_of_cutting_a_stream_gives_the_same_events_and_bytes(sent, newline, colon, cuts):
    raw = "".join(
        newline.join([*([f"event{colon}{name}"] if name else []), *(f"data{colon}{line}" for line in data), "", ""])
        for name, data in sent
    ).encode()
    parser, edges = SseParser(), [0, *sorted(cuts), len(raw) + 300]
    frames = [frame for start, end in pairwise(edges) for frame in parser.feed(raw[start:end])]
    frames += filter(None, [parser.close()])
    assert b"".join(frame.raw for frame in frames) == raw
    read = [(frame.event and frame.event.decode(), frame.data.decode().split("\n")) for frame in frames if frame.data]
    assert read == sent


def test_a_comment_has_no_data():
    (frame,) = SseParser().feed(b": keep-alive\n\n")
    assert frame.data is None
