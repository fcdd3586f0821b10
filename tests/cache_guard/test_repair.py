import json

from hypothesis import given
from hypothesis import strategies as st

from cache_guard.key_order import arrange, order_of
from tests.cache_guard.prompts import history, inspect, prompt, user

TASK = [user("Go.")]
VALUES = st.recursive(
    st.none() | st.integers() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=4),
    max_leaves=12,
)
OBJECTS = st.dictionaries(st.text(max_size=3), VALUES, max_size=5)


def shuffled(value, random):
    if isinstance(value, dict):
        return {key: shuffled(value[key], random) for key in random.sample(list(value), len(value))}
    return [shuffled(item, random) for item in value] if isinstance(value, list) else value


@given(OBJECTS, st.randoms(), st.sampled_from([None, 1]))
def test_any_shuffle_of_keys_is_undone_in_values_and_in_text(value, random, indent):
    other = shuffled(value, random)
    assert json.dumps(arrange(other, order_of(value))) == json.dumps(value)
    assert arrange(json.dumps(other, indent=indent), order_of(value)) == json.dumps(value, indent=indent)


@given(OBJECTS, OBJECTS)
def test_the_order_of_another_value_never_changes_the_meaning(value, other):
    assert arrange(value, order_of(other)) == value
    assert json.loads(arrange(json.dumps(value), order_of(other))) == value


def test_numbers_and_escapes_in_arguments_keep_their_text():
    text = '{"b": 1.50, "a": "\\u00fc", "c": 1234567890123456789012345}'
    assert arrange(text, order_of({"c": 0, "a": 0, "b": 0})) == (
        '{"c": 1234567890123456789012345, "a": "\\u00fc", "b": 1.50}'
    )


def test_broken_arguments_and_duplicate_keys_are_left_alone():
    for text in ('{"b": 1, "a"', '{"b": 1, "a": 2, "b": 3}'):
        assert arrange(text, order_of({"a": 0, "b": 0})) == text


def test_a_marker_stays_on_the_last_tool():
    marker = {"cache_control": {"type": "ephemeral"}}
    first = prompt(TASK, tools=[{"name": "z"}, {"name": "a", **marker}])
    second = prompt(TASK + history(1), tools=[{"name": "a"}, {"name": "z", **marker}])
    inspection = inspect(first, second)
    assert inspection.edits == {("tools", 0): {"name": "z"}, ("tools", 1): {"name": "a", **marker}}
    assert str(inspection.diagnosis) == "repaired"


def test_known_tools_keep_their_order_when_one_is_added():
    first = prompt(TASK, tools=[{"name": name} for name in "za"])
    inspection = inspect(first, prompt(TASK + history(1), tools=[{"name": name} for name in "azn"]))
    assert [tool.value["name"] for tool in inspection.reading.tools.pieces] == ["z", "a", "n"]
    assert str(inspection.diagnosis) == "mutated; cause=tool_set; at=tools[2]"
