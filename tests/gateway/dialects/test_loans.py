"""Segments that are kept from one request to the next read as fresh ones would."""

import json
import random
import tracemalloc
from pathlib import Path

import pytest

from gateway.dialects import exact_json, resent
from gateway.dialects.document import Document
from gateway.dialects.resent import ResentBodies
from gateway.dialects.view import ShapeError
from gateway.pipeline.inbound import Inbound
from gateway.server.routes import policed_dialect

RECORDINGS = sorted((Path(__file__).parents[2] / "e2e" / "recorded").glob("*.jsonl"))
CHAT = "/v1/chat/completions"


@pytest.fixture(autouse=True)
def small_bodies_too(monkeypatch):
    monkeypatch.setattr(resent, "SMALLEST_BODY", 0)


def view_of(bodies, url, body, escaped=True):
    raw, path = json.dumps(body, ensure_ascii=escaped).encode(), url.partition("?")[0]
    root, loans = bodies.parse(raw, path) if bodies else (exact_json.loads(raw), {})
    view = policed_dialect(Inbound("POST", path, b"", [])).view_of(Document(root, raw), path)
    view.loans = loans
    view.check_shape()
    return view


def described(view):
    def describe(each):
        texts = [(text.channel, text.value, text.path) for text in each.texts]
        return each.role, each.path, each.spelling, each.digest, each.size, exact_json.dumps(each.value), texts

    return [list(map(describe, section)) for section in (view.tools, view.system, view.messages)]


def give_back(view):
    for loan in view.loans.values():
        loan.is_returned = True


def chat(*texts):
    return {"model": "m", "messages": [{"role": "user", "content": text * 400} for text in texts]}


@pytest.mark.parametrize("recording", RECORDINGS, ids=lambda path: path.stem)
def test_real_clients_requests_read_alike_in_any_order(recording):
    dice, bodies = random.Random(0), ResentBodies(200)
    calls = [json.loads(line) for line in recording.read_text("utf-8").splitlines()]
    lent = 0
    for call in calls + dice.choices(calls, k=40):
        view = view_of(bodies, call["url"], call["body"])
        lent += sum(len(loan.segments) for loan in view.loans.values())
        assert described(view) == described(view_of(None, call["url"], call["body"]))
        if dice.random() < 0.7:
            give_back(view)
    assert lent


def test_returned_segments_are_used_again_and_others_are_copied():
    bodies = ResentBodies(200)
    first = view_of(bodies, CHAT, chat("a"))
    [text] = first.messages[0].texts
    give_back(first)
    second = view_of(bodies, CHAT, chat("a", "b"))
    assert second.messages[0].texts[0] is text
    text.value = "rewritten"
    assert view_of(bodies, CHAT, chat("a", "b")).messages[0].texts[0].value == "a" * 400


def test_an_entry_that_was_refused_is_refused_again():
    bodies, body = ResentBodies(200), chat("a", "b")
    give_back(view_of(bodies, CHAT, chat("a")))
    body["messages"][1]["role"] = 7
    for _ in range(3):
        with pytest.raises(ShapeError, match=r"messages\[1\]\.role"):
            view_of(bodies, CHAT, body)


@pytest.mark.parametrize("escaped", [False, True])
@pytest.mark.parametrize("sign", ["-", "—", "🚀"])
def test_what_is_kept_stays_within_its_bound_whatever_the_characters(monkeypatch, sign, escaped):
    monkeypatch.setattr(resent, "MAX_KEPT_SIZE", 2**21)
    bodies = ResentBodies(200)
    tracemalloc.start()
    try:
        for number in range(20):
            call = {"type": "tool_use", "id": "a", "name": "write", "input": {"text": sign + f"{number:8}" * 1000}}
            body = {"model": "m", "messages": [{"role": "assistant", "content": [call]}] * 10}
            view = view_of(bodies, "/v1/messages", body, escaped)
            assert all(message.calls for message in view.messages)
        del view
        assert 2**20 < tracemalloc.get_traced_memory()[0] < 1.1 * 2**21
    finally:
        tracemalloc.stop()


def test_a_list_that_outgrows_its_room_keeps_its_beginning(monkeypatch):
    monkeypatch.setattr(resent, "MAX_LIST_SIZE", 7000)
    bodies, body = ResentBodies(200), chat(*"abcdef")
    for _ in range(3):
        view = view_of(bodies, CHAT, body)
        assert described(view) == described(view_of(None, CHAT, body))
        give_back(view)
    assert [entries.values for entries in bodies._kept.values()] == [body["messages"][:2]]
