import json
from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.dialects.entry_ends import find_ends_in_python

TEXTS = st.text('a"\\{}[],: \nя😀', max_size=8)
VALUES = st.recursive(
    TEXTS | st.integers() | st.none(), lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=5
)
STYLES = st.sampled_from([{"separators": (",", ":"), "ensure_ascii": False}, {}, {"indent": "\t"}])


@pytest.fixture(params=["python", "c"])
def find_ends(request):
    if request.param == "python":
        return find_ends_in_python
    return pytest.importorskip("gateway.dialects._entry_ends", reason="the compiled scanner is not installed").find_ends


def values_in(value):
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return len(members) + sum(map(values_in, members))


@given(st.lists(st.dictionaries(TEXTS, VALUES, max_size=4), max_size=4), STYLES, st.sampled_from([",", " ,\r\n\t"]))
def test_each_object_ends_where_it_was_written_to_end(find_ends, entries, style, gap):
    written = [(gap + json.dumps(entry, **style)).encode() for entry in entries]
    found = find_ends(b"[{}" + b"".join(written) + b'],"tools":[{}]', 3)

    assert [end for end, _ in found] == list(accumulate(map(len, written)))
    assert all(most >= values_in(entry) for (_, most), entry in zip(found, entries, strict=True))


@pytest.mark.parametrize("rest", [b"", b" ", b",", b"]", b",1,{}", b",[{}]", b",,{}"])
def test_the_objects_end_at_anything_else(find_ends, rest):
    assert find_ends(b"[{}" + rest, 1) == [(2, 1)]


@pytest.mark.parametrize("raw", [b"{", b'{"', b'{"a\\', b'{"a\\"}', b'{"a":{}'])
def test_an_object_that_never_ends_is_an_error(find_ends, raw):
    with pytest.raises(ValueError):
        find_ends(raw, 0)
