"""A body that repeats an earlier one parses exactly as it would alone."""

import json
import random

import pytest

from gateway.dialects import exact_json, resent
from gateway.dialects.entry_ends import find_ends, find_ends_in_python
from gateway.dialects.resent import ResentBodies

STYLES = [{"separators": (",", ":"), "ensure_ascii": False}, {}, {"indent": 2}]
WORDS = ["plain", "ошибка", '"messages":[{}]', "\\", "}]", "\n", "😀", ","]


@pytest.fixture(autouse=True, params=[find_ends, find_ends_in_python], ids=["as_installed", "in_python"])
def small_bodies_too(request, monkeypatch):
    monkeypatch.setattr(resent, "SMALLEST_BODY", 0)
    monkeypatch.setattr(resent, "find_ends", request.param)


def message(dice):
    return {"role": "user", "content": " ".join(dice.choices(WORDS, k=dice.randrange(200))), "n": dice.random()}


def written(body, style=STYLES[0]):
    return json.dumps(body, **style).encode()


def outcome(parse, raw):
    try:
        return exact_json.dumps(parse(raw))
    except exact_json.JsonError as error:
        return str(error)


def damaged(raw, dice):
    at = dice.randrange(len(raw))
    at = dice.choice([at, max(raw.find(b"},", at), 0) + 1, max(raw.find(b"[", at), 0) + 1, raw.rfind(b"}", 0, -2) + 1])
    piece = dice.choice([b"", b",", b"]", b"}", b'"', b"{}", b",1", b",[{}]", b"\xff", b"\x0b", b'],"messages":[{}'])
    return raw[:at] + piece + raw[at + dice.randrange(2) :]


@pytest.mark.parametrize("seed", range(30))
def test_any_series_of_bodies_parses_as_each_would_alone(seed):
    dice, bodies, style = random.Random(seed), ResentBodies(200), STYLES[seed % 3]
    fields = [("messages", history := [message(dice)]), ("tools", [message(dice) for _ in range(6)]), ("model", "m")]
    if seed % 5 == 0:
        fields.append(("metadata", {"messages": history}))
    dice.shuffle(fields)
    for _ in range(40):
        history.append(message(dice))
        if dice.random() < 0.3:
            history[dice.randrange(len(history))] = message(dice)
        if dice.random() < 0.1:
            del history[dice.randrange(len(history)) :]
        raw = written(dict(fields), style)
        for each in (raw, damaged(raw, dice), raw):
            assert outcome(lambda raw: bodies.parse(raw, "t")[0], each) == outcome(exact_json.loads, each)


@pytest.mark.parametrize("style", STYLES)
def test_only_new_and_changed_entries_are_parsed(style):
    dice, bodies = random.Random(1), ResentBodies(200)
    history, tools = [message(dice) for _ in range(20)], [message(dice) for _ in range(5)]
    first, _ = bodies.parse(written({"tools": tools, "messages": history}, style), "t")
    history[-1]["cache_control"] = {}
    second, _ = bodies.parse(written({"tools": tools, "messages": [*history, message(dice)]}, style), "t")
    kept = [now is then for name in first for now, then in zip(second[name], first[name], strict=False)]
    assert kept == [True] * 24 + [False]


def test_conversations_with_one_system_prompt_each_keep_their_own():
    dice, bodies = random.Random(2), ResentBodies(200)
    system = message(dice)
    raws = [written({"messages": [system, *(message(dice) for _ in range(12))]}) for _ in range(5)]
    first, second = ([bodies.parse(raw, "t")[0]["messages"][-1] for raw in raws] for _ in range(2))
    assert list(map(id, first)) == list(map(id, second))


def test_tenants_share_nothing():
    bodies, raw = ResentBodies(200), written({"messages": [{"content": "x" * 2000}]})
    one, other, again = (bodies.parse(raw, tenant)[0]["messages"][0] for tenant in "aba")
    assert one is again and one is not other


def test_the_oldest_are_forgotten(monkeypatch):
    monkeypatch.setattr(resent, "MAX_KEPT_SIZE", 20_000)
    bodies, raws = ResentBodies(200), [written({"messages": [{"content": letter * 2000}]}) for letter in "abcde"]
    first = [bodies.parse(raw, "t")[0]["messages"][0] for raw in raws]
    assert bodies.parse(raws[-1], "t")[0]["messages"][0] is first[-1]
    assert bodies.parse(raws[0], "t")[0]["messages"][0] is not first[0]


def test_a_conversation_that_has_gone_quiet_is_forgotten(monkeypatch):
    bodies, raws = ResentBodies(200), [written({"messages": [{"content": letter * 2000}]}) for letter in "ab"]

    def parsed_at(seconds, raw):
        monkeypatch.setattr(resent, "monotonic", lambda: seconds)
        return bodies.parse(raw, "t")[0]["messages"][0]

    quiet, busy = (parsed_at(0, raw) for raw in raws)
    assert parsed_at(200, raws[1]) is parsed_at(400, raws[1]) is busy
    assert parsed_at(400, raws[0]) is not quiet


def test_known_entries_cannot_be_moved_past_the_depth_limit():
    bodies, entries = ResentBodies(10), [{"content": "x" * 2000, "deep": [[[[[[]]]]]]}]
    bodies.parse(written({"messages": entries}), "t")
    with pytest.raises(exact_json.JsonError, match="nested deeper"):
        bodies.parse(written({"a": {"b": {"c": {"messages": entries}}}}), "t")


@pytest.mark.parametrize("entries", [[{}] * 100_000, [{"image": "A" * 6 * 2**20}]], ids=["many", "large"])
def test_a_list_that_could_never_be_kept_is_read_only_once(monkeypatch, entries):
    monkeypatch.setattr(resent, "find_ends", lambda *_: pytest.fail("its entries were scanned"))
    assert ResentBodies(200).parse(written({"messages": entries}), "t") == ({"messages": entries}, {})


def test_the_known_part_of_a_list_stays_when_the_rest_is_too_large():
    bodies, known, rest = ResentBodies(200), [{"content": "x" * 2000}], [{}] * 100_000
    first, _ = bodies.parse(written({"messages": known}), "t")
    for _ in range(2):
        body, _ = bodies.parse(written({"messages": known + rest}), "t")
        assert body == {"messages": known + rest} and body["messages"][0] is first["messages"][0]


def test_the_search_for_lists_ends_soon(monkeypatch):
    searches, body = [], {"examples": [{"input": [1]}] * 1000}
    monkeypatch.setattr(resent, "_places", lambda size: searches.append(size) or ())
    assert ResentBodies(200).parse(written(body), "t") == (body, {})
    assert len(searches) < 10
