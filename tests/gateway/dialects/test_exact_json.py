import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.dialects import exact_json
from gateway.dialects.document import Document

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=20,
)


@given(values)
def test_an_edit_changes_no_other_value_and_no_key_order(value):
    raw = json.dumps({"z": value, "a": 1}).encode()
    document = Document(exact_json.loads(raw), raw)
    document.set(("a",), 2)
    assert json.dumps(json.loads(document.to_bytes())) == json.dumps({"z": value, "a": 2})


@pytest.mark.parametrize("text", ["1.10", "1e2", "1E+400", "-0", "-0.0", "1234567890123456789012345", '"\\ud83d"'])
def test_number_text_and_lone_surrogates_survive_an_edit(text):
    raw = f'{{"keep":[{text}],"edit":1}}'.encode()
    document = Document(exact_json.loads(raw), raw)
    document.set(("edit",), 2)
    assert document.to_bytes() == raw.replace(b'"edit":1', b'"edit":2')


def test_a_fork_does_not_see_its_siblings_edits():
    raw = b'{ "a": {"b": [1]} }'
    original = Document(exact_json.loads(raw), raw)
    original.fork().set(("a", "b", 0), 2)
    assert (original.root, original.to_bytes()) == ({"a": {"b": [1]}}, raw)


@pytest.mark.parametrize("limit", [10, 200, 300])
def test_the_depth_limit_is_exact(limit):
    exact_json.loads(b"[" * limit + b"]" * limit, limit)
    with pytest.raises(exact_json.JsonError, match="nested deeper"):
        exact_json.loads(b"[" * (limit + 1) + b"]" * (limit + 1), limit)


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (b'{"a":1,"\\u0061":2}', "duplicate key"),
        (b'{"a":NaN}', "NaN"),
        (b'{"a":"\xff"}', "UTF-8"),
        (b"{},{}", "not valid JSON"),
        (b"{}],[{}", "not valid JSON"),
        (b"[" * 100_000, "nested deeper"),
    ],
)
def test_what_a_provider_might_read_otherwise_is_an_error(raw, cause):
    with pytest.raises(exact_json.JsonError, match=cause):
        exact_json.loads(raw)


@pytest.mark.parametrize("other", [None, 1, "text", [], [{}]])
def test_an_edit_below_something_that_is_no_object_does_not_fail(other):
    document = Document({"options": other})
    document.delete(("options", "mode"))
    assert not document.edited
    document.set(("options", "mode"), "none")
    assert document.root == {"options": {"mode": "none"}}
